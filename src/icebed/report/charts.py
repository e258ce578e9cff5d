"""Figures that are charts."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from icebed.arrays import Columns, Floats
from icebed.numerics.statistics import compute_correlation
from icebed.output.glacier import Estimate
from icebed.products.map_summary import get_compared_maps
from icebed.report.panels import WIDTH_IN, Box, Limits, Panel, draw_legend, write_text
from icebed.training.folds import PARTS

COLOURS = {
    "kept": "#0072b2",
    "abt": "#d55e00",
    "aat": "#0072b2",
    "training": "#0072b2",
    "validation": "#009e73",
    "test": "#d55e00",
}
HISTOGRAM_BINS = 20
MAX_PANELS = 12
MAX_DOTS = 20_000
MODELS = {"abt": "Without radar", "aat": "With radar", "kept": "With the kept bed"}


def get_model_names(estimate: Estimate) -> dict[str, str]:
    return MODELS | {name: name.removeprefix("compare:") for name in get_compared_maps(estimate.site)}


def compute_point_stride(points: int) -> int:
    return points // MAX_DOTS + 1


def _create_panels(
    limits: list[tuple[Limits, Limits]], columns: int, height: float, x: str, y: str, share_y: bool = False
) -> tuple[Figure, list[Panel]]:
    """Return a panel for each pair of limits, in rows of `height` inches, with the axes' titles `x` and `y`."""
    columns = min(len(limits), columns)
    rows, left, bottom, gap = -(-len(limits) // columns), 0.75, 0.55, 0.2 if share_y else 0.5
    pitch, figure, panels = (WIDTH_IN - left - 0.15 + gap) / columns, Figure((WIDTH_IN, rows * height + 0.35)), []
    for (row, column), each in zip(np.ndindex(rows, columns), limits):
        box = Box(left + column * pitch, bottom + (rows - 1 - row) * height, pitch - gap, height - 0.55)
        panels.append(Panel(figure, box, *each))
        panels[-1].draw_axis("bottom", 4 if columns > 1 else 8)
        panels[-1].draw_axis("left", 4 if len(limits) > 2 else 6, has_labels=not (share_y and column))
    write_text(figure, (WIDTH_IN + left) / 2, 0.15, x)
    write_text(figure, 0.13, bottom + (rows * height - 0.55) / 2, y, rotation=90)
    return figure, panels


def _pad_limits(*values: Floats) -> Limits:
    low, high = (float(compute(np.concatenate(values))) for compute in (np.nanmin, np.nanmax))
    return low - 0.04 * (high - low), high + 0.04 * (high - low)


def plot_sections(estimate: Estimate, long: bool) -> Figure:
    names = [section.name for section in estimate.layout.sections if section.long == long][:MAX_PANELS]
    table, radar = estimate.final.tables["sections"], estimate.final.tables.get("radar")
    along, surface, bed, error = (table[name] for name in ("distance_m", "surface_m", "bed_m", "uncertainty_m"))
    lines: list[tuple[str, Floats, dict[str, Any]]] = []
    for model, result in estimate.results.items():
        label = "Bed" if model == "kept" else f"Bed {MODELS[model].lower()}"
        lines.append((label, result.tables["sections"]["bed_m"], {"color": COLOURS[model]}))
    for i, other in enumerate(column for column in table if column.startswith("compare:")):
        style = {"color": f"C{(2, 4, 5, 6, 8)[i % 5]}", "linestyle": "--"}
        lines.append((other.removeprefix("compare:"), surface - table[other], style))
    lines.append(("Surface", surface, {"color": "black"}))
    selections = [table["section"] == name for name in names]
    measured = []
    for name, rows in zip(names, selections):
        own = radar["section"] == name if radar else []
        distance, depth = (radar[column][own] if radar else np.empty(0) for column in ("distance_m", "radar_m"))
        measured.append((distance, np.interp(distance, along[rows], surface[rows]) - depth))
    limits = [
        (_pad_limits(along[rows]), _pad_limits((bed - error)[rows], points[1], *(line[1][rows] for line in lines)))
        for rows, points in zip(selections, measured)
    ]
    title = "Distance up the glacier (m)" if long else "Distance from the left bank (m)"
    figure, panels = _create_panels(limits, 1 if long else 3, 2.4 if long else 1.55, title, "Elevation (m)")
    band: dict[str, Any] = {"color": "#999999", "alpha": 0.35}
    dots: dict[str, Any] = {"color": "black", "marker": ".", "linestyle": "", "markersize": 2}
    for name, rows, points, panel in zip(names, selections, measured, panels):
        panel.fill_between(along[rows], bed[rows], surface[rows], color="#dcecf5")
        panel.fill_between(along[rows], (bed - error)[rows], np.minimum(bed + error, surface)[rows], **band)
        for _, values, style in lines:
            panel.draw_line(along[rows], values[rows], **style)
        if len(points[0]):
            panel.draw_line(*points, **dots)
        panel.write_title(name)
    entries = [("± 1 standard deviation", band | {"linewidth": 6}), *((label, style) for label, _, style in lines)]
    draw_legend(figure, entries + [("Radar", dots | {"markersize": 5})] * any(len(x) for x, _ in measured))
    return figure


def _draw_scatter(panel: Panel, x: Floats, y: Floats, colour: str) -> None:
    every, is_dense = compute_point_stride(len(x)), len(x) > 1000
    style = {"marker": ".", "linestyle": "", "markersize": 1.5 if is_dense else 3, "markeredgewidth": 0, "alpha": 0.6}
    panel.draw_line(x[::every], y[::every], color=colour, rasterized=is_dense, **style)
    panel.draw_line(*panel.limits, color="black", linewidth=0.5)


def plot_training(estimate: Estimate) -> Figure:
    cases = [
        (model, part, result.tables["scatter"])
        for model, result in estimate.results.items()
        for part in (*PARTS, "all")
    ]
    limits = [(span := (0.0, 1.05 * table["target_m"].max()), span) for _, _, table in cases]
    figure, panels = _create_panels(limits, 4, 1.8, "Target thickness (m)", "Network (m)", share_y=True)
    for (model, part, table), panel in zip(cases, panels):
        rows = (table["part"] == part) | (part == "all")
        _draw_scatter(panel, table["target_m"][rows], table["output_m"][rows], COLOURS.get(part, "#555555"))
        r = compute_correlation(table["target_m"], table["output_m"], rows)
        panel.write_title(f"{MODELS[model]}\n{part}, R {r:.3f}", size="small")
    return figure


def tabulate_histogram(scatter: Columns) -> Columns:
    errors = scatter["target_m"] - scatter["output_m"]
    edges = np.histogram_bin_edges(errors, HISTOGRAM_BINS)
    counts = {part: np.histogram(errors[scatter["part"] == part], edges)[0] for part in PARTS}
    return {"from_m": edges[:-1], "to_m": edges[1:]} | counts


def plot_histogram(table: Columns) -> Figure:
    edges = np.column_stack([table["from_m"], table["to_m"]]).ravel()
    tops = np.cumsum([np.zeros(len(edges)), *(np.repeat(table[part], 2) for part in PARTS)], axis=0)
    figure, (panel,) = _create_panels(
        [(_pad_limits(edges), (0, 1.05 * tops.max()))], 1, 2.1, "Target − network (m)", "Rows"
    )
    for part, lower, upper in zip(PARTS, tops, tops[1:]):
        panel.fill_between(edges, lower, upper, color=COLOURS[part])
    draw_legend(figure, [(part, {"color": COLOURS[part], "linewidth": 6}) for part in PARTS])
    return figure


def plot_against_radar(estimate: Estimate) -> Figure:
    radar = estimate.final.tables["radar"]
    names = ["All radar", *[s.name for s in estimate.layout.sections if s.surveyed][: MAX_PANELS - 1]]
    models = {model: result.tables["radar"]["model_m"] for model, result in estimate.results.items()}
    used = radar["left_out"] == ""
    span = (0, 1.05 * float(np.nanmax(np.array([radar["radar_m"], *models.values()])[:, used])))
    figure, panels = _create_panels(
        [(span, span)] * len(names), 3, 2.2, "Radar thickness (m)", "Estimate, without that point (m)", share_y=True
    )
    for name, panel in zip(names, panels):
        rows = used & ((radar["section"] == name) | (name == names[0]))
        for model, values in models.items():
            _draw_scatter(panel, radar["radar_m"][rows], values[rows], COLOURS[model])
        panel.write_title(name if name == names[0] else f"Section {name}")
    draw_legend(
        figure, [(MODELS[model], {"color": COLOURS[model], "marker": ".", "linestyle": ""}) for model in models]
    )
    return figure


def plot_by_elevation(bands: Columns) -> Figure:
    edges = np.column_stack([bands["from_m"], bands["to_m"]]).ravel()
    volumes = np.repeat(1000 * bands["volume_km3"], 2)
    limits = ((0, 1.05 * volumes.max()), _pad_limits(edges))
    figure, (panel,) = _create_panels([limits], 1, 2.6, "Volume in each band (million m³)", "Surface elevation (m)")
    panel.fill_between(
        np.r_[0, volumes, 0], np.full(len(edges) + 2, edges[0]), np.r_[edges[0], edges, edges[-1]], color=COLOURS["aat"]
    )
    return figure


def plot_studies(tables: dict[str, Columns]) -> Figure:
    figure = Figure((WIDTH_IN, 2.8), layout="constrained")
    growing, sizes = figure.subplots(1, 2)
    growing.barh(list(tables["networks"]["network"]), tables["networks"]["rmse_test_m"], color=COLOURS["aat"])
    growing.set(xlabel="RMSE on test rows (m)", xscale="log")
    # The usual labels of a logarithmic axis are mathematical text, which is off so that users' names stay text.
    growing.xaxis.set_major_formatter("{x:g}")
    growing.xaxis.set_minor_formatter(NullFormatter())
    growing.invert_yaxis()
    sizes.plot(tables["training_size"]["rows"], tables["training_size"]["rmse_test_m"], "o-", color=COLOURS["aat"])
    sizes.set(xlabel="Rows", ylabel="RMSE on test rows (m)", ylim=(0, None))
    return figure
