"""Figures that are maps."""

from typing import Any

import numpy as np
import shapely
from contourpy import contour_generator
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from icebed.arrays import Floats
from icebed.inputs.vectors import parse_crs
from icebed.numerics.masks import fill_nearest, to_raster
from icebed.output.glacier import Estimate
from icebed.products.lakes import Lake
from icebed.products.survey_plan import Profile
from icebed.report.panels import WIDTH_IN, Box, ColourScale, Panel

MAX_PIXELS = 450
MAX_RADAR_POINTS, MAX_COMPARED = 10_000, 3
MAX_HEIGHT_IN, MAX_STACKED_HEIGHT_IN = 5, 6.5
LABEL_GAP = 0.05
"""Of the map's size."""
CONTOUR_LABEL_IN = 0.13
"""Half the length of the gap that a contour leaves for its label."""
RADAR_COLOUR_COUNT = 24
HALO = [withStroke(linewidth=2.5, foreground="white")]


def compute_hillshade(heights: Floats, spacing_m: float) -> Floats:
    """Return values from 0 in shadow to 1, lit from the north-west at 45°."""
    south, east = np.gradient(fill_nearest(heights), spacing_m)
    lit = (np.sqrt(0.5) + 0.5 * (south + east)) / np.sqrt(1 + south**2 + east**2)
    return np.where(np.isnan(heights), np.nan, lit.clip(0, 1))


class MapPlotter:
    """One glacier's maps, all on the same hillshade."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate, self.site = estimate, estimate.site
        site = self.site
        self.grid, self.window = site.grid.crop(
            site.ice, round(estimate.settings["geometry"]["sidewall_m"] / site.grid.spacing)
        )
        self.stride = int(np.ceil(max(self.grid.shape) / MAX_PIXELS))
        self.pixels = self.grid.decimate(self.stride)
        self.shade = compute_hillshade(self.decimate_raster(site.surface), self.pixels.spacing)
        self.centres = np.moveaxis(self.pixels.to_points(*np.indices(self.pixels.shape)), -1, 0)
        rings = shapely.get_rings(shapely.get_parts(site.outline.simplify(self.pixels.spacing / 4)))
        self.outline = _join_lines([shapely.get_coordinates(ring) for ring in rings])
        self.radar = site.radar[np.arange(0, len(site.radar), len(site.radar) // MAX_RADAR_POINTS + 1)]
        self.bar_side, self.crs_name = "right", format_crs(self.grid.crs)

    def decimate_raster(self, raster: Floats) -> Floats:
        return raster[self.window][:: self.stride, :: self.stride]

    def create_panels(self, count: int, bounds: tuple[float, ...] | None = None) -> tuple[Figure, list[Panel]]:
        """Panels lie side by side with their colour bars below, or are stacked if the glacier is wide."""
        west, south, east, north = bounds or self.grid.bounds
        aspect = (north - south) / (east - west)
        is_row = count > 1 and aspect > 1 / 1.6
        self.bar_side, gap = "bottom" if is_row else "right", 0.2
        left, right, bottom, top = (0.75, 0.1, 1.2, 0.3) if is_row else (0.75, 1.05, 0.5, 0.3)
        columns, rows = (count, 1) if is_row else (1, count)
        pitch = (WIDTH_IN - left - right + gap) / columns
        height = min((pitch - gap) * aspect, MAX_HEIGHT_IN if rows == 1 else MAX_STACKED_HEIGHT_IN / rows)
        width = height / aspect
        total_width = WIDTH_IN if is_row else max(left + width + right, 4)
        figure, panels = Figure((total_width, max(bottom + rows * (height + gap) - gap + top, 2.6))), []
        for row, column in np.ndindex(rows, columns):
            box = Box(left + column * pitch, bottom + (rows - 1 - row) * (height + gap), width, height)
            panels.append(panel := Panel(figure, box, (west, east), (south, north)))
            is_lowest, is_leftmost = row == rows - 1, column == 0
            panel.draw_frame()
            panel.draw_axis("bottom", min(int(1.6 * width) + 1, 5), "Easting (km)" * is_lowest, 1000, is_lowest)
            panel.draw_axis("left", min(int(2 * height) + 1, 5), "Northing (km)" * is_leftmost, 1000, is_leftmost)
        panels[0].write_title(self.crs_name, size="small")
        return figure, panels

    def draw_base(self, panel: Panel, colours: Floats | None = None, shade: Floats | None = None) -> None:
        """Draw the hillshade, with any colours over it, and the outline."""
        grey = np.nan_to_num(((self.shade if shade is None else shade) + 0.5) / 1.55, nan=1)[..., None]
        image = np.ones((*self.pixels.shape, 4), np.float32)
        image[..., :3] = grey if colours is None else grey + colours[..., 3:] * (colours[..., :3] - grey)
        panel.draw_image(image, self.pixels.bounds)
        panel.draw_line(*self.outline, color="black", linewidth=0.6)

    def draw_layer(
        self, panel: Panel, values: Floats, title: str, scale: ColourScale, shade: Floats | None = None
    ) -> None:
        """Draw a map of the ice cells. With its own `shade`, it is translucent."""
        colours = scale.compute_colours(self.decimate_raster(to_raster(values, self.site.ice)))
        colours[..., 3] *= 1 if shade is None else 0.5
        self.draw_base(panel, colours, shade)
        panel.draw_colour_bar(scale, title, self.bar_side)

    def draw_contours(self, panel: Panel, values: Floats, count: int, colour: str) -> None:
        """Of a map of the ice cells. The longest line of each level is labelled in metres, if it has room."""
        raster = self.decimate_raster(to_raster(values, self.site.ice))
        if min(raster.shape) < 2 or np.isnan(raster).all():
            return
        generator, lines = (
            contour_generator(self.centres[0], self.centres[1], raster, line_type="Separate"),
            list[Any](),
        )
        for level in MaxNLocator(count, steps=[1, 2, 5, 10]).tick_values(*np.nanpercentile(raster, [0, 100]))[1:-1]:
            found: list[Any] = list(generator.lines(level))
            lines += found
            if found:
                longest = max(found, key=len)
                centre = longest[len(longest) // 2].copy()
                offsets = panel.to_inches.transform(longest) - panel.to_inches.transform(centre)
                if (is_near := np.hypot(*offsets.T) < CONTOUR_LABEL_IN).mean() < 0.5:
                    east, north = offsets[is_near][-1] - offsets[is_near][0]
                    angle = (np.degrees(np.arctan2(north, east)) + 90) % 180 - 90
                    panel.write_label(centre, f"{level:g}", color=colour, size=6, rotation=angle)
                    longest[is_near] = np.nan
        if lines:
            panel.draw_line(*_join_lines(lines), color=colour, linewidth=0.4)

    def draw_radar(self, panel: Panel, colour: str, scale: ColourScale | None = None) -> None:
        """With a `scale`, each point is filled by its thickness."""
        if not (radar := self.radar):
            return
        size = (4 if len(radar) < 100 else 1.3) * (2 if scale else 1)
        style: dict[str, Any] = {"marker": ".", "linestyle": "", "markeredgewidth": 0, "rasterized": True}
        panel.draw_line(*radar.points.T, color=colour, markersize=size, **style)
        if scale:
            step = scale.high / RADAR_COLOUR_COUNT
            classes = np.rint(radar.thickness / step)
            for each in np.unique(classes):
                fill = tuple(scale.compute_colours(each * step))
                panel.draw_line(*radar.points[classes == each].T, color=fill, markersize=size / 1.5, **style)

    def plot_thickness(self) -> Figure:
        figure, (panel,) = self.create_panels(1)
        thickness = self.estimate.final.thickness
        self.draw_layer(panel, thickness, "Ice thickness (m)", scale := ColourScale("viridis", 0, thickness.max()))
        self.draw_contours(panel, thickness, 5, "white")
        self.draw_radar(panel, "#333333", scale)
        thickest = self.site.grid.get_centres(self.site.ice)[thickness.argmax()]
        panel.draw_line(*thickest[:, None], marker="o", color="#d7191c", markeredgecolor="white", markersize=5)
        panel.write_label(thickest, f"{thickness.max():.0f} m", (0.07, 0.08), ha="left", path_effects=HALO)
        return figure

    def plot_bed_and_uncertainty(self) -> Figure:
        figure, (first, second) = self.create_panels(2)
        site, result = self.site, self.estimate.final
        shade = compute_hillshade(
            self.decimate_raster(site.surface - to_raster(result.thickness, site.ice, 0)), self.pixels.spacing
        )
        bed, error = site.surface[site.ice] - result.thickness, result.uncertainty
        self.draw_layer(first, bed, "Bed elevation (m)", ColourScale("cividis", bed.min(), bed.max()), shade)
        self.draw_contours(first, bed, 8, "black")
        self.draw_layer(second, error, "Standard deviation (m)", ColourScale("magma_r", 0, error.max()))
        return figure

    def plot_differences(self) -> Figure:
        differences = list(self.estimate.compute_differences().items())[:MAX_COMPARED]
        figure, panels = self.create_panels(len(differences))
        limit = max(float(np.nanpercentile(np.abs(values), 99)) for _, values in differences)
        for panel, (name, values) in zip(panels, differences):
            self.draw_layer(panel, values, f"icebed − {name} (m)", ColourScale("RdBu", -limit, limit))
        return figure

    def plot_change(self) -> Figure:
        change = self.estimate.final.change
        assert change
        both = np.array([change.grid.bounds, self.grid.bounds])
        figure, (panel,) = self.create_panels(1, (*both.min(axis=0)[:2], *both.max(axis=0)[2:]))
        self.draw_base(panel)
        limit, stride = max(float(np.nanmax(np.abs(change.metres))), 1), max(change.grid.shape) // MAX_PIXELS + 1
        scale = ColourScale("RdBu", -limit, limit)
        panel.draw_image(scale.compute_colours(change.metres[::stride, ::stride]), change.grid.decimate(stride).bounds)
        panel.draw_line(*self.outline, color="black", linewidth=0.6)
        panel.draw_colour_bar(scale, "Change of thickness (m)", self.bar_side)
        return figure

    def plot_models(self) -> Figure:
        figure, panels = self.create_panels(3)
        abt, aat = (self.estimate.results[model].thickness for model in ("abt", "aat"))
        scale, limit = ColourScale("viridis", 0, max(abt.max(), aat.max())), np.abs(aat - abt).max()
        self.draw_layer(panels[0], abt, "Without radar (m)", scale)
        self.draw_layer(panels[1], aat, "With radar (m)", scale)
        self.draw_layer(panels[2], aat - abt, "With − without (m)", ColourScale("RdBu", -limit, limit))
        return figure

    def plot_sections(self) -> Figure:
        figure, (panel,) = self.create_panels(1)
        self.draw_base(panel)
        self.draw_radar(panel, "#0072b2")
        labelled, gap_m = np.empty((0, 2)), LABEL_GAP * max(self.grid.shape) * self.grid.spacing
        for section in self.estimate.layout.sections:
            colour = "#6a3d9a" if section.long else "#d55e00" if section.surveyed else "#222222"
            panel.draw_line(*section.points.T, color=colour, linewidth=0.9, linestyle=":")
            panel.draw_line(*section.points[section.on_ice].T, color=colour, linewidth=1.3)
            labelled = np.vstack([labelled, _find_label_position(section.points, labelled, gap_m)])
            panel.write_label(labelled[-1], section.name, color=colour, path_effects=HALO)
        return figure

    def plot_derived_products(self, lakes: list[Lake], profiles: list[Profile]) -> Figure:
        figure, (panel,) = self.create_panels(1)
        probability, scale = np.full(self.shade.shape, np.nan), ColourScale("Blues", 0, 1)
        for number, lake in enumerate(lakes, 1):
            probability[self.pixels.rasterize(lake.shape)] = lake.figures["probability"]
            if number <= 10:
                panel.write_label(lake.shape.centroid.coords[0], str(number), (0.09, 0.07), path_effects=HALO)
        self.draw_base(panel, scale.compute_colours(probability))
        self.draw_radar(panel, "#444444")
        if lakes:
            panel.draw_colour_bar(scale, "Probability of a lake", self.bar_side)
        for profile in profiles:
            panel.draw_line(*profile.line.xy, color="#d55e00", linewidth=2)
            panel.write_label(profile.line.coords[-1], profile.name, (0.1, 0.06), color="#d55e00", path_effects=HALO)
        return figure


def format_crs(crs: str) -> str:
    found = parse_crs(crs)
    named = (
        found.coordinate_operation.method_name if found.name == "unknown" and found.coordinate_operation else found.name
    )
    return named + (f" (EPSG:{code})" if (code := found.to_epsg(100)) else "")


def _find_label_position(points: Floats, labelled: Floats, gap_m: float) -> Floats:
    """Return the point of a line that is nearest to an end and clear of the other labels, or else the clearest."""
    coordinates = points[np.rint((len(points) - 1) * np.array([0.96, 0.04, 0.85, 0.15, 0.7, 0.3, 0.5])).astype(int)]
    room = np.linalg.norm(coordinates[:, None] - labelled, axis=2).min(axis=1, initial=gap_m)
    return coordinates[room.argmax()]


def _join_lines(lines: list[Floats]) -> Floats:
    """Return the eastings and northings of many lines, with NaN between them, to draw as one."""
    return np.vstack([part for line in lines for part in (line, np.full(2, np.nan))]).T
