"""A map against the radar that it did not see, and along its sections."""

import numpy as np

from icebed.arrays import Columns, Floats, Mask
from icebed.geometry.lines import compute_distances
from icebed.numerics.statistics import compute_correlation
from icebed.records.layout import Layout
from icebed.records.site import Site

SCORES = ("points", "rmse_m", "bias_m", "r", "mean_model_m", "mean_radar_m", "max_model_m", "max_radar_m")


def compute_scores(model: Floats, radar: Floats) -> dict[str, float]:
    """The paper's scores. Bias is model minus radar."""
    known = np.isfinite(model) & np.isfinite(radar)
    model, radar = model[known], radar[known]
    if not len(model):
        return dict.fromkeys(SCORES, np.nan) | {"points": 0}
    error = model - radar
    figures = (np.sqrt(np.mean(error**2)), error.mean(), compute_correlation(model, radar, known[known]))
    return dict(
        zip(SCORES, (len(model), *map(float, (*figures, model.mean(), radar.mean(), model.max(), radar.max()))))
    )


def tabulate_sections(site: Site, layout: Layout, layers: dict[str, Floats], unseen: Mask, within_m: float) -> Columns:
    """A row for each point of each section, with the maps in `layers` and the unseen radar with its gaps filled."""
    sections = layout.sections
    sizes = [len(section.points) for section in sections]
    points, on_ice = np.vstack([s.points for s in sections]), np.concatenate([s.on_ice for s in sections])
    table = {
        "section": np.repeat([s.name for s in sections], sizes),
        "distance_m": np.concatenate([compute_distances(s.points) for s in sections]),
        "x": points[:, 0],
        "y": points[:, 1],
        "on_ice": on_ice,
        "surface_m": site.grid.sample(site.surface, points),
    }
    table |= {name: np.where(on_ice, site.sample(values, points), 0) for name, values in layers.items()}
    table["bed_m"] = table["surface_m"] - table["thickness_m"]
    table["radar_interpolated_m"] = np.full(len(points), np.nan)
    placed = tabulate_radar(site, layout, within_m)
    for section in sections:
        if (own := unseen & (placed["section"] == section.name)).any():
            rows = np.flatnonzero((table["section"] == section.name) & on_ice)
            along = np.r_[placed["distance_m"][own], table["distance_m"][[rows[0] - 1, rows[-1] + 1]]]
            order = np.argsort(along, kind="stable")
            measured = np.r_[site.radar.thickness[own], 0, 0]
            table["radar_interpolated_m"][rows] = np.interp(table["distance_m"][rows], along[order], measured[order])
    return table


def tabulate_radar(site: Site, layout: Layout, within_m: float) -> Columns:
    """A row for each radar point, with its section and how far along that it lies."""
    radar = site.radar
    owner = layout.assign_radar(radar.points, within_m)
    along = np.full(len(radar), np.nan)
    for i in np.unique(owner[owner >= 0]):
        section = layout.sections[i]
        along[owner == i] = (radar.points[owner == i] - section.points[0]) @ section.across[0]
    return {
        "x": radar.points[:, 0],
        "y": radar.points[:, 1],
        "section": np.array([*(section.name for section in layout.sections), ""])[owner],
        "distance_m": along,
        "radar_m": radar.thickness,
        "dem_minus_surveyed_surface_m": site.grid.sample(site.surface, radar.points) - radar.surface,
    }


def append_outliers(radar: Columns, site: Site, thickness: Floats) -> Columns:
    """The radar's table, with the gross points below it, marked in `left_out`, and each point's residual."""
    parts = [radar | {"left_out": np.full(len(site.radar), "")}]
    for kind, gross in site.gross_radar.items():
        known: Columns = {"x": gross.points[:, 0], "y": gross.points[:, 1], "section": "", "radar_m": gross.thickness}
        known |= {"model_m": site.sample(thickness, gross.points), "left_out": kind}
        parts.append({name: np.broadcast_to(known.get(name, np.nan), len(gross)) for name in parts[0]})
    table = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return table | {"residual_m": table["model_m"] - table["radar_m"]}


def tabulate_scores(sections: Columns, radar: Columns, model: str) -> list[dict[str, object]]:
    """Scores on all the radar, on all the sections and on each, with and without the gaps filled.

    `radar[model]` is NaN at points that the model saw. A section with no radar has only the model's depths.
    """
    rows: list[dict[str, object]] = []
    column = "thickness_m" if model == "model_m" else model
    for name in ["all radar", "all sections", *dict.fromkeys(sections["section"].tolist())]:
        every = name.startswith("all ")
        points = (radar["section"] != "") | (name == "all radar") if every else radar["section"] == name
        along = sections["on_ice"] & (every | (sections["section"] == name))
        scores = compute_scores(radar[model][points], radar["radar_m"][points])
        if not scores["points"] and not every and np.isfinite(depths := sections[column][along]).any():
            scores |= {"mean_model_m": float(np.nanmean(depths)), "max_model_m": float(np.nanmax(depths))}
        offsets = radar["dem_minus_surveyed_surface_m"][points]
        heights = compute_scores(offsets, np.zeros(len(offsets)))
        surface = {"dem_bias_m": heights["bias_m"], "dem_rmse_m": heights["rmse_m"]}
        rows.append({"section": name, "gaps": "left", **scores, **surface})
        filled = compute_scores(sections[column][along], sections["radar_interpolated_m"][along])
        if filled["points"] and name != "all radar":
            rows.append({"section": name, "gaps": "interpolated", **filled, **surface})
    return rows
