"""The lakes of a basin, found for each body of ice, so that one across a divide is one lake."""

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from icebed.arrays import to_columns
from icebed.basins.glaciers import Member
from icebed.basins.netcdf import GridFile
from icebed.basins.tiles import Basin, Ground
from icebed.output.formats import encode_csv, encode_geopackage
from icebed.physics.edges import GAP_M
from icebed.products.lakes import LakeSearch, find_lakes, summarize_lakes, tabulate_lakes
from icebed.products.totals import compute_total_error
from icebed.records.site import Site, WaterLevel
from icebed.settings.options import Lakes

MAX_CELLS = 2_000_000
"""Of the box round one body of ice."""


def build_lake_files(basin: Basin, file: GridFile, settings: Lakes, seed: int) -> dict[str, bytes]:
    outlines = shapely.STRtree([member.outline for member in basin.members])
    pairs = outlines.query(outlines.geometries, "dwithin", GAP_M)
    count, body = connected_components(coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(basin.members),) * 2))
    bodies = ([basin.members[i] for i in np.flatnonzero(body == number)] for number in range(count))
    searches = [_find_body_lakes(members, basin, file, settings, seed) for members in bodies]
    lakes = sorted((lake for search in searches for lake in search.lakes), key=lambda lake: -lake.figures["volume_m3"])
    total = summarize_lakes(LakeSearch(lakes, np.sum([search.drawn_totals for search in searches], axis=0)))
    shapes = np.array([lake.shape for lake in lakes], object)
    names = [[basin.members[i].record.summary["name"] for i in sorted(outlines.query(s, "intersects"))] for s in shapes]
    table = tabulate_lakes(lakes) | {"glaciers": list(map(" | ".join, names))}
    layer = encode_geopackage("lakes", basin.grid.crs, list(shapes), "MultiPolygon", table)
    return {"lakes.gpkg": layer, "lakes.csv": encode_csv(table), "lake_totals.csv": encode_csv(to_columns([total]))}


def _find_body_lakes(members: list[Member], basin: Basin, file: GridFile, settings: Lakes, seed: int) -> LakeSearch:
    rows, columns = (
        slice(min(s.start for s in spans), max(s.stop for s in spans)) for spans in zip(*(m.window for m in members))
    )
    grid, window = basin.grid.slice_window(rows, columns)
    stride = int(np.ceil(np.sqrt(np.prod(grid.shape) / MAX_CELLS)))
    grid = grid.decimate(stride)
    surface, thickness, error, ground = (
        file.read(name, window, stride) for name in ("usurf", "thk", "thk_error", "ground")
    )
    outline = shapely.union_all([member.outline for member in members])
    if not (ice := grid.rasterize(outline) & (ground == Ground.ESTIMATED) & np.isfinite(surface)).any():
        return LakeSearch([], np.zeros((settings.draws, 2)))
    level = basin.terrain.sea_level_m
    site = Site(
        grid=grid,
        surface=surface,
        ice=ice,
        outline=outline,
        neighbours=shapely.GeometryCollection(list(basin.mapped.geometries[basin.mapped.query(outline)])),
        water=np.zeros(grid.shape, bool),
        water_level=None if level is None else WaterLevel(metres=level, sea=True),
    )
    records = [member.record for member in members]
    volume_error = compute_total_error(records, np.array([each.summary["volume_error_km3"] for each in records]), 0)
    return find_lakes(site, thickness[ice], error[ice], volume_error, settings, seed, len(members))
