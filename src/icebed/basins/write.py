"""A basin's files, made tile by tile so that its size does not set the memory."""

from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from itertools import product
from pathlib import Path
from threading import Lock
from typing import Any

import dask.threaded
import numpy as np
import shapely
from rasterio.windows import Window as RasterWindow

from icebed.basins.draws import plan_draws
from icebed.basins.fjords import Fjords
from icebed.basins.glaciers import Window, list_failed_outlines, list_mapped_outlines, resample_member
from icebed.basins.lake_search import build_lake_files
from icebed.basins.netcdf import FLAGS, METRES, GridFile
from icebed.basins.terrain import Terrain, fetch_terrain
from icebed.basins.tiles import Basin, Ground
from icebed.exceptions import InputError
from icebed.numerics.intervals import compute_thickness_at_score
from icebed.output.formats import NO_DATA
from icebed.products.mosaic import build_common_grid, collect_credits, compute_width_m, open_large_raster
from icebed.products.record import Record, select_one_date
from icebed.products.totals import compute_totals
from icebed.records.grid import Grid
from icebed.settings import Settings

TILE = 1024
WIDEST_M = 1e6
MAX_CELLS = 625_000_000


def build_basin_files(
    records: list[Record], title: str, output_directory: Path, temporary: Path, settings: Settings, threads: int
) -> tuple[dict[str, bytes | Path], dict[str, Any]]:
    """The files of one group by name, the large ones as paths in `temporary`, and its figures."""
    records, done, grid = _lay_out_basin(records, settings)
    placing = (
        partial(resample_member, record, output_directory, grid, temporary / f"{i}.npy")
        for i, record in enumerate(done)
    )
    members, terrain = _run_in_threads(placing, threads), Terrain(done, grid, settings.inputs)
    basin = Basin(
        grid=grid,
        members=members,
        terrain=terrain,
        fjords=Fjords(members, grid, terrain.sea_level_m or 0),
        failed=shapely.STRtree(list_failed_outlines(records, grid)),
        mapped=shapely.STRtree(list_mapped_outlines(records, grid)),
    )
    files: dict[str, bytes | Path] = {name: temporary / name for name in ("basin.nc", "bed.tif")}
    with closing(GridFile(temporary / "basin.nc", grid, title, " ".join(collect_credits(done)))) as file:
        datum = {"sea_level_m": float(basin.fjords.sea_level_m), "vertical_datum": terrain.vertical_datum}
        file.file.setncatts(datum)
        cells = _write_layers(basin, file, temporary / "bed.tif", threads)
        files |= build_lake_files(basin, file, settings.lakes, settings.seed)
        if settings.basins.draws:
            files["drawn_beds.nc"] = _write_draws(basin, file, temporary / "drawn_beds.nc", settings)
    figures = (
        compute_totals(records, settings.region.shared_error)[0] | {"crs": grid.crs, "spacing_m": grid.spacing} | datum
    )
    return files, figures | {name: count * grid.spacing**2 / 1e6 for name, count in cells.items()}


def fetch_basin_terrain(records: list[Record], settings: Settings) -> None:
    """Fill the cache for a basin's job, which may be offline. That job reports any error."""
    with suppress(InputError):
        fetch_terrain(*_lay_out_basin(records, settings)[1:], settings.inputs)


def _lay_out_basin(records: list[Record], settings: Settings) -> tuple[list[Record], list[Record], Grid]:
    """Return one date of each glacier, those of them that were estimated, and their grid."""
    records = select_one_date(records)
    done = sorted(
        (record for record in records if record.ok), key=lambda record: shapely.bounds(record.outline).tolist()
    )
    return records, done, _choose_grid(done, settings)


def _choose_grid(done: list[Record], settings: Settings) -> Grid:
    if not done:
        raise InputError("None of its glaciers was estimated.")
    if (width := compute_width_m(done)) > WIDEST_M:
        raise InputError(
            f"Its glaciers span {width / 1000:,.0f} km, and one grid spans at most {WIDEST_M / 1000:,.0f} km. "
            "Part them with the column `group`."
        )
    grid = build_common_grid(done, settings.basins.spacing_m, settings.basins.margin_m)
    if np.prod(grid.shape) > MAX_CELLS:
        raise InputError(
            f"Its grid would have {grid.shape[0]:,} × {grid.shape[1]:,} cells, and the limit is {MAX_CELLS:,}. "
            "Set a larger `basins.spacing_m`, or part its glaciers with the column `group`."
        )
    return grid


def _list_tiles(grid: Grid) -> list[Window]:
    """Rows are cut from the south, as the files' chunks are."""
    height, width = grid.shape
    rows = [slice(max(stop - TILE, 0), stop) for stop in range(height, 0, -TILE)]
    return list(product(rows, [slice(start, min(start + TILE, width)) for start in range(0, width, TILE)]))


def _run_in_threads[Value](tasks: Iterable[Callable[[], Value]], threads: int) -> list[Value]:
    graph = {f"task-{number}": (task,) for number, task in enumerate(tasks)}
    return list(dask.threaded.get(graph, list(graph), num_workers=threads))


def _write_layers(basin: Basin, file: GridFile, bed_path: Path, threads: int) -> dict[str, int]:
    """Gives the numbers of cells that a flow model cannot use."""
    for name in (*METRES, *FLAGS):
        file.add_variable(name)
    writing, credits = Lock(), collect_credits([member.record for member in basin.members])

    def write_tile(tile: Window) -> tuple[int, int]:
        layers = basin.compute_layers(tile)
        with writing:
            for name, values in layers.items():
                file.write(name, tile, values)
            bed.write(np.nan_to_num(layers["topg"], nan=NO_DATA), 1, window=RasterWindow.from_slices(*tile))
        return int(np.sum(layers["ground"] > Ground.ESTIMATED)), int(np.isnan(layers["usurf"]).sum())

    with open_large_raster(bed_path, basin.grid, "Elevation with the ice taken away", NO_DATA, credits) as bed:
        counts = np.sum(
            _run_in_threads((partial(write_tile, tile) for tile in _list_tiles(basin.grid)), threads), axis=0
        )
    return {"ice_not_estimated_km2": int(counts[0]), "beyond_dem_km2": int(counts[1])}


def _write_draws(basin: Basin, estimate: GridFile, path: Path, settings: Settings) -> Path:
    count, grid = settings.basins.draws, basin.grid
    draws = plan_draws(basin.members, grid.spacing, count, settings.seed, settings.region.shared_error)
    credit = " ".join(collect_credits([member.record for member in basin.members]))
    with closing(GridFile(path, grid, "Plausible beds", credit, count)) as file:
        for name in ("topg", "thk"):
            file.add_variable(name)
        for tile in _list_tiles(grid):
            bed, thickness, error = (estimate.read(name, tile, 1) for name in ("topg", "thk", "thk_error"))
            for draw in range(count):
                drawn = compute_thickness_at_score(thickness, error, draws.compute_scores(draw, tile))
                file.write("thk", tile, drawn, draw)
                file.write("topg", tile, bed + thickness - drawn, draw)
    return path
