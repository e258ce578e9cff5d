"""The user's own sections."""

import re
from pathlib import Path

import numpy as np
import shapely

from icebed.arrays import Floats
from icebed.exceptions import InputError
from icebed.geometry.lines import compute_distances, resample_line
from icebed.geometry.transects import Margin
from icebed.inputs.vectors import project_geometry, read_features
from icebed.numerics.masks import fill_nearest
from icebed.records.site import Site
from icebed.settings.options import Geometry

LONGITUDINAL_LABEL = re.compile(r"(?<![a-z])(cent(re|er)|long|flow)|(cent(re|er)|flow).?line", re.IGNORECASE)


def read_user_sections(path: Path, site: Site, settings: Geometry) -> tuple[list[Floats], list[Floats]]:
    """The user's long sections, each running uphill, and the ends on the margin of each cross section."""
    features = read_features(path, dimension=1)
    labels = [features.columns[column] for column in features.find_columns("kind", "type", "name", "layer")]
    margin, surface = Margin(site.outline), fill_nearest(site.surface)
    lines, crossings = [], []
    for i, shape in enumerate(project_geometry(features.geometries, features.crs, site.grid.crs)):
        parts = shapely.get_parts(shapely.line_merge(shapely.intersection(shape, site.outline)))
        if shapely.get_dimensions(shape) != 1 or not len(parts):
            continue
        line = resample_line(shapely.get_coordinates(max(parts, key=shapely.length)), settings.step_m)
        if any(LONGITUDINAL_LABEL.search(column[i]) for column in labels):
            heights = site.grid.sample(surface, line[[0, -1]])
            lines.append(line if heights[0] <= heights[1] else line[::-1])
            continue
        middle = line[None, len(line) // 2]
        across = (line[None, -1] - line[0]) / np.hypot(*(line[-1] - line[0]))
        if shapely.LineString(line[[0, -1]]).distance(shapely.Point(middle[0])) > 0.15 * compute_distances(line)[-1]:
            raise InputError(
                f"{path}: line {i + 1} bends too much to be a cross section. Set its `kind` to centreline."
            )
        left, right = margin.measure_spans(middle, across)
        crossings.append(np.vstack([middle - left * across, middle + right * across]))
    if not lines and not crossings:
        raise InputError(f"{path} has no line on the ice. Check its CRS, or empty the `sections` cell.")
    return sorted(lines, key=len, reverse=True), crossings
