"""A glacier's layers as the pages' map takes them: its own cells, and a polynomial that locates them."""

import base64
import json
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import shapely

from icebed.arrays import Floats
from icebed.inputs.vectors import LONLAT, get_transformer
from icebed.numerics.masks import to_raster
from icebed.output.glacier import Estimate
from icebed.physics.priors import PRIOR_PREFIX
from icebed.records.grid import Grid

if TYPE_CHECKING:
    from icebed.products.lakes import Lake

MAX_LATITUDE = 84.5
"""Web Mercator ends at 85°."""
BORDER_M = 300
MIN_PIXELS = 100
STEP_M, STEP_COUNT = 0.1, 65_000
POWERS = [(i, j) for i in range(4) for j in range(4 - i)]
"""Of the cubic's terms, in the order that raster.js evaluates them."""


class Detail(NamedTuple):
    min_pixel_m: float
    max_pixels: int
    max_radar_points: int


REPORT_DETAIL, INDEX_DETAIL = Detail(0, 800, 20_000), Detail(25, 400, 2000)


def _collect_layers(estimate: Estimate) -> dict[str, Floats]:
    """Return each layer's value for each ice cell."""
    site, result = estimate.site, estimate.final
    priors = {name: values for name, values in site.layers.items() if name.startswith(PRIOR_PREFIX)}
    return {"thickness": result.thickness, "error": result.uncertainty} | priors


def _tabulate_radar(estimate: Estimate) -> Floats:
    """Return the easting, northing, thickness and residual of each point that was used, smallest residual first."""
    if not (table := estimate.final.tables.get("radar")):
        return np.empty((0, 4))
    rows = np.column_stack([table[name] for name in ("x", "y", "radar_m", "residual_m")])[table["left_out"] == ""]
    return rows[np.argsort(np.nan_to_num(np.abs(rows[:, 3])), kind="stable")]


def summarize_layers(estimate: Estimate) -> dict[str, list[float]]:
    """Return each layer's minimum, mean and maximum at full resolution, for the legend and for a distant glacier."""
    site, thickness = estimate.site, estimate.final.thickness
    layers = {"thickness": thickness, "bed": site.surface[site.ice] - thickness} | _collect_layers(estimate)
    layers["residual"] = _tabulate_radar(estimate)[:, 3]
    return {
        name: [round(float(compute(values)), 1) for compute in (np.nanmin, np.nanmean, np.nanmax)]
        for name, values in layers.items()
        if np.isfinite(values).any()
    }


def build_index_script(estimate: Estimate, lakes: Sequence[Lake] | None) -> bytes:
    """Return the map.js that index.html loads when it is zoomed in on this glacier."""
    packed = json.dumps(pack_glacier(estimate, lakes, INDEX_DETAIL), separators=(",", ":"))
    return f"receiveLayers({json.dumps(estimate.glacier.directory)},{packed})".encode()


def pack_glacier(estimate: Estimate, lakes: Sequence[Lake] | None, detail: Detail) -> dict[str, Any] | None:
    """Return what `GlacierRaster` reads, or None near a pole. `lakes` is None if they were not searched for."""
    site, result = estimate.site, estimate.final
    if abs(site.facts["centre"]["latitude"]) > MAX_LATITUDE:
        return None
    grid, window = site.grid.crop(site.ice, round(BORDER_M / site.grid.spacing))
    cell_count = max(grid.shape)
    stride = max(
        int(min(detail.min_pixel_m / grid.spacing, cell_count / MIN_PIXELS)), -(-cell_count // detail.max_pixels)
    )
    grid, cells = grid.decimate(stride), tuple(slice(part.start, part.stop, stride) for part in window)
    on_ice = _collect_layers(estimate) | dict(zip(("p05", "p95"), result.interval))
    rasters = {"surface": site.surface[cells]} | {name: to_raster(v, site.ice)[cells] for name, v in on_ice.items()}
    if lakes is not None:
        rasters["lakes"] = np.full(grid.shape, np.nan)
        for lake in lakes:
            rasters["lakes"][grid.rasterize(lake.shape)] = 100 * lake.figures["probability"]
    radar = _tabulate_radar(estimate)
    # Counted from the end, so that the largest residual is among those that are kept.
    radar = radar[:: -(len(radar) // detail.max_radar_points + 1)][::-1]
    positions, thickest = (
        convert_to_page_degrees(estimate, points)[:, ::-1].round(5)
        for points in (radar[:, :2], site.grid.get_centres(site.ice)[[result.thickness.argmax()]])
    )
    values = np.column_stack([positions, radar[:, 2:].round(1)])
    return {
        **_fit_positions(estimate, grid),
        "shape": grid.shape,
        "spacing": grid.spacing,
        "layers": {name: _pack_raster(raster) for name, raster in rasters.items()},
        "radar": np.where(np.isnan(values), np.array(None), values).tolist(),
        "thickest": thickest[0].tolist(),
    }


def convert_to_page_degrees(estimate: Estimate, points: Floats) -> Floats:
    """Return longitudes and latitudes. Longitudes run on past 180°, so that a glacier there is in one piece."""
    centre = estimate.site.facts["centre"]["longitude"]
    lon, lat = get_transformer(estimate.site.grid.crs, LONLAT).transform(*points.T)
    return np.column_stack([centre + (lon - centre + 180) % 360 - 180, lat])


def _fit_positions(estimate: Estimate, grid: Grid) -> dict[str, Any]:
    """Return the grid's bounds, and the cubics that give its row and column from Web Mercator scaled to those."""
    positions = np.reshape(np.meshgrid(*(np.linspace(-0.5, count - 0.5, 7) for count in grid.shape)), (2, -1))
    lon, lat = convert_to_page_degrees(estimate, grid.to_points(*positions)).T
    northing = np.arcsinh(np.tan(np.radians(lat)))
    across, down = (lon - lon.min()) / np.ptp(lon), (northing.max() - northing) / np.ptp(northing)
    terms = np.column_stack([across**i * down**j for i, j in POWERS])
    return {
        "bounds": [[lat.min(), lon.min()], [lat.max(), lon.max()]],
        "cubics": np.linalg.lstsq(terms, positions.T)[0].T.round(4).tolist(),
    }


def _pack_raster(raster: Floats) -> dict[str, Any]:
    """Return 16-bit counts of `step` above `offset`, with 0 for no data, as deflated differences in base 64."""
    known = raster[np.isfinite(raster)]
    offset = float(np.floor(known.min())) - 1 if len(known) else 0
    step = STEP_M * np.ceil((known.max(initial=offset + 1) - offset) / STEP_M / STEP_COUNT)
    counts = np.nan_to_num(np.rint((raster.astype(float) - offset) / step)).astype("<u2").ravel()
    deflated = zlib.compress(np.diff(counts, prepend=np.uint16(0)).tobytes(), 1)
    return {"offset": offset, "step": float(step), "data": base64.b64encode(deflated).decode()}


def simplify_rings(outline: shapely.Geometry, detail: float) -> list[list[list[float]]]:
    """Return the latitudes and longitudes of an outline in degrees, simplified to about one part in `detail`."""
    simple = outline.simplify(np.sqrt(outline.area) / detail)
    return [
        shapely.get_coordinates(ring)[:, ::-1].round(5).tolist()
        for ring in shapely.get_rings(shapely.get_parts(simple))
    ]
