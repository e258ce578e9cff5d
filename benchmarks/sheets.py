"""Sheets to time: of the real glaciers in the data directory, and of larger inputs made by code."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from cases import DATA, PAPER_GLACIER
from rasterio.features import shapes
from scipy.ndimage import distance_transform_edt, gaussian_filter

from icebed.arrays import Floats
from icebed.output.formats import encode_geopackage, encode_raster
from icebed.records.grid import Grid
from icebed.synthetic import CRS, SNOUT

SheetCells = dict[str, object]

SAMPLES = DATA / "samples"
SOUTH_GLACIER: SheetCells = {
    "name": "south",
    "outline": SAMPLES / "south_glacier/SouthGlacier.shp",
    "dem": SAMPLES / "south_glacier/dem_SouthGlacier.tif",
    "gpr": SAMPLES / "south_glacier/IceThick_SouthGlacier.shp",
}
OETZTAL: SheetCells = {
    "name": "oetztal",
    "outline": SAMPLES / "oetztal/rgi7g_hef_complex.shp",
    "dem": SAMPLES / "oetztal/srtm_oetztal.tif",
    "id": "*",
}
INVENTORIES = {
    "rgi5": ("oetztal/rgi_oetztal.shp", "oetztal/srtm_oetztal.tif"),
    "rgi7": ("oetztal/rgi7g_hef_complex.shp", "oetztal/srtm_oetztal.tif"),
    "chhota_shigri": ("chhota_shigri/divides_RGI50-14.15990.shp", "chhota_shigri/dem_chhota_shigri.tif"),
}


PEAKS_APART_M, RADAR_PER_GLACIER = 4000, 2000
RIDGE_CELLS = 680


def write_sheet(path: Path, rows: list[SheetCells]) -> Path:
    pd.DataFrame(rows).to_csv(path, sep="\t", index=False)
    return path


def write_region(directory: Path, copies: int) -> Path:
    """The samples' 45 valley glaciers, without radar. Each copy has files of its own to be read."""
    rows: list[SheetCells] = []
    for copy in range(copies):
        samples = shutil.copytree(SAMPLES, directory / f"samples{copy}")
        for name, (outlines, dem) in INVENTORIES.items():
            rows.append({"name": f"{name}_{copy}", "outline": samples / outlines, "dem": samples / dem, "id": "*"})
    return write_sheet(directory / "region.tsv", rows)


def write_papers_case(directory: Path) -> SheetCells:
    """A synthetic glacier as large as the paper's, at 10 m and with radar."""
    PAPER_GLACIER.write_files(directory, 10)
    return {
        "name": "paper",
        "outline": directory / "outline.gpkg",
        "dem": directory / "dem.tif",
        "gpr": directory / "radar.csv",
    }


def write_icefield(directory: Path, count: int) -> SheetCells:
    """One body of ice on a lattice of peaks, with rock in its hollows, cut into about `count` outlines of 3 km².

    Beside its files lie whole.gpkg, the same as one outline, and radar.csv, with points on all of it.
    """
    directory.mkdir()
    random, side_m = np.random.default_rng(0), round(count**0.5) * PEAKS_APART_M / 2
    box = shapely.box(*SNOUT, *SNOUT + side_m)
    grid = Grid.from_bounds(CRS, box.bounds, 30, 1500)
    east, north = np.moveaxis(grid.to_points(*np.indices(grid.shape)) - SNOUT, -1, 0) * 2 * np.pi / PEAKS_APART_M
    heights = 5000 + 150 * (np.cos(east) + np.cos(north)) + 300 * gaussian_filter(random.normal(size=grid.shape), 8)
    above = (heights > 4840).astype("u1")
    ice = shapely.union_all(
        [shapely.geometry.shape(part) for part, _ in shapes(above, above, transform=grid.transform)]
    )
    ice = (ice & box).simplify(20)
    steps = np.arange(PEAKS_APART_M / 4, side_m, PEAKS_APART_M / 2)
    seeds = SNOUT + np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
    cells = shapely.voronoi_polygons(shapely.multipoints(random.normal(seeds, 100)), extend_to=box)
    outlines = [max(shapely.get_parts(cell & ice), key=shapely.area) for cell in cells.geoms]
    ids = {"rgi_id": [f"{i:04}" for i in range(len(outlines))]}
    (directory / "parts.gpkg").write_bytes(encode_geopackage("parts", CRS, outlines, "Polygon", ids))
    (directory / "whole.gpkg").write_bytes(encode_geopackage("whole", CRS, [ice], "Unknown", {}))
    (directory / "dem.tif").write_bytes(encode_raster(grid, heights, "Surface", None))
    points = SNOUT + random.uniform(0, side_m, (RADAR_PER_GLACIER * len(outlines), 2))
    points[:, 1] = points[:, 1].round(-3) + 300  # Flight lines, a kilometre apart
    depth = (grid.sample(heights, points, clamp=True) - 4840).clip(2, 250) * 0.5
    radar = pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "thickness (m)": depth})
    radar.round(2).to_csv(directory / "radar.csv", index=False)
    return {"name": "ice", "outline": directory / "parts.gpkg", "id": "*", "dem": directory / "dem.tif"}


def write_range(directory: Path, count: int, with_dems: bool = True) -> Path:
    """Write an inventory like High Mountain Asia's on a tiled DEM, and return its sheet.

    Areas are log-normal, with a median of 0.25 km² and a mean near 1 km². Glaciers cluster along ridges, where they
    share divides, and a tile of 61 km has about 190 of them.
    """
    random, outlines, side = np.random.default_rng(0), list[shapely.Geometry](), 3 * RIDGE_CELLS
    (directory / "dem").mkdir(parents=True)
    for tile in itertools.count():
        west, north = 250_000 + tile % 8 * side * 30, 3_900_000 - tile // 8 * side * 30
        grid, heights = Grid(CRS, west, north, 30, (side, side)), np.full((side, side), 3000, np.float32)
        for window in itertools.product([slice(i * RIDGE_CELLS, (i + 1) * RIDGE_CELLS) for i in range(3)], repeat=2):
            part = grid.slice_window(*window)[0]
            shapes, angle = _draw_ridge(part, random)
            outlines += (shapes := shapes[: count - len(outlines)])
            if with_dems and shapes:
                heights[window] = _compute_ridge_heights(part, shapes, angle, random)
        if with_dems:
            (directory / f"dem/{tile}.tif").write_bytes(encode_raster(grid, heights, "Surface", None))
        if len(outlines) == count:
            break
    names = {"rgi_id": [f"{i:05}" for i in range(count)]}
    (directory / "inventory.gpkg").write_bytes(encode_geopackage("glaciers", CRS, outlines, "Polygon", names))
    return write_sheet(directory / "sheet.tsv", [{"name": "g", "outline": "inventory.gpkg", "id": "*", "dem": "dem"}])


def _draw_ridge(grid: Grid, random: np.random.Generator) -> tuple[list[shapely.Geometry], float]:
    """Return tongues on both sides of a ridge through the grid's centre, and the ridge's direction in radians."""
    shapes, half_length, angle = [], min(random.lognormal(np.log(3600), 0.5), 6500), random.uniform(0, np.pi)
    along, centre = np.linspace(0, 1, 40), np.reshape(grid.bounds, (2, 2)).mean(axis=0)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    for side in (-1, 1):
        position = -half_length
        while position < half_length:
            area_m2 = float(np.clip(random.lognormal(np.log(0.25e6), 1.6), 1e4, 2.5e7))
            length = min(np.sqrt(area_m2 * random.uniform(2, 6)), 6000)
            width, start = area_m2 / length / 0.62, random.choice([0, random.uniform(60, 600)])
            half_widths = width / 2 * (1 - 0.7 * along) * (1 - along**12) ** 0.5 * random.uniform(0.92, 1, (2, 40))
            across = position + width / 2 + np.r_[-half_widths[0], half_widths[1, ::-1]]
            ring = np.column_stack([across, side * (start + length * np.r_[along, along[::-1]])])
            position += width + random.uniform(60, 250)
            if np.abs(ring @ rotation).max() < RIDGE_CELLS * 15 - 500:
                shapes.append(shapely.Polygon(centre + ring @ rotation))
    return shapes, angle


def _compute_ridge_heights(
    grid: Grid, shapes: list[shapely.Geometry], angle: float, random: np.random.Generator
) -> Floats:
    """The ground falls away from the ridge, ever less steeply, and rises beside the ice."""
    offsets = grid.to_points(*np.indices(grid.shape)) - np.reshape(grid.bounds, (2, 2)).mean(axis=0)
    distance = np.hypot(offsets @ np.array([-np.sin(angle), np.cos(angle)]), 100)
    walls = 120 * np.tanh(distance_transform_edt(~grid.rasterize(shapely.multipolygons(shapes))) / 7)
    noise = 40 * gaussian_filter(random.normal(size=grid.shape), 3)
    return random.uniform(5200, 6200) - 900 * np.log1p(distance / 1800) + walls + noise
