"""Removing detail from polygons that a grid cannot resolve."""

import numpy as np
import shapely


def fill_narrow_holes(shape: shapely.Geometry, width: float) -> shapely.Geometry:
    """Return the polygons without the holes whose width, as 4 × area / perimeter, is under `width`."""
    parts = shapely.get_parts(shape)
    if not shapely.get_num_interior_rings(parts).any():
        return shape
    rings, part_indices = shapely.get_rings(parts, return_index=True)
    is_shell = np.diff(part_indices, prepend=-1) > 0
    keep = is_shell | (4 * shapely.area(shapely.polygons(rings)) >= width * shapely.length(rings))
    return shape if keep.all() else shapely.union_all(shapely.polygons(rings[keep], indices=part_indices[keep]))


def close_gaps(shape: shapely.Geometry, width: float) -> shapely.Geometry:
    """Return the polygons with the gaps and cracks under `width` closed, and their corners kept."""
    radius = 0.55 * width
    dilated = shape.simplify(width / 10).buffer(radius, join_style="mitre", mitre_limit=2)
    return dilated.buffer(-radius, join_style="mitre", mitre_limit=2) | shape
