"""OGGM's thickness maps of a sheet's glaciers, for release.py to time. Run it with a Python that has OGGM 1.6.3.

It does the least that gives a map: centrelines, a linear mass balance, the inversion and its distribution, with OGGM's
own grid spacing, a border of 10 cells, no climate, and every core.
"""

import sys
from collections import defaultdict
from multiprocessing import get_context
from types import SimpleNamespace

import geopandas
import pandas as pd
from oggm import cfg, tasks
from oggm.utils import _workflow

CHAIN = (
    *("glacier_masks", "compute_centerlines", "initialize_flowlines", "catchment_area", "catchment_width_geom"),
    *("catchment_width_correction", "apparent_mb_from_linear_mb", "prepare_for_inversion"),
    *("mass_conservation_inversion", "distribute_thickness_per_altitude"),
)
RGI_RECORD = {
    "GLIMSId": "",
    "Name": "",
    "O1Region": "11",
    "O2Region": "1",
    "BgnDate": "20000101",
    "EndDate": "20000101",
}
RGI_RECORD |= dict.fromkeys(("Form", "TermType", "Status", "Connect", "Surging"), "0")


def build_inventory(sheet: str) -> geopandas.GeoDataFrame:
    """Each outline's largest part, as a land-terminating glacier of RGI 6."""
    rows = pd.read_csv(sheet, sep="\t")
    files = (
        geopandas.read_file(row.outline)[["geometry"]].to_crs(4326).assign(dem=row.dem) for row in rows.itertuples()
    )
    glaciers = pd.concat(files, ignore_index=True)
    largest = (
        glaciers.force_2d().buffer(0).map(lambda shape: max(getattr(shape, "geoms", [shape]), key=lambda p: p.area))
    )
    glaciers = glaciers.set_geometry(largest, crs=4326)
    return glaciers.assign(
        RGIId=[f"RGI60-11.{i:05}" for i in glaciers.index],
        Area=glaciers.to_crs(6933).area / 1e6,
        CenLon=[shape.centroid.x for shape in glaciers.geometry],
        CenLat=[shape.centroid.y for shape in glaciers.geometry],
        **RGI_RECORD,
    )


def map_glacier(record: tuple[int, pd.Series]) -> bool:
    cfg.PATHS["dem_file"] = record[1].dem
    directory = _workflow.GlacierDirectory(record[1].drop("dem"))
    tasks.define_glacier_region(directory, source="USER")
    for name in CHAIN:
        getattr(tasks, name)(directory)
    return not directory.get_error_log()


def main(sheet: str, directory: str) -> None:
    cfg.initialize_minimal(logging_level="CRITICAL")
    cfg.PATHS["working_dir"] = directory
    cfg.PARAMS.update(border=10, use_intersects=False, continue_on_error=True)
    # The regions' names are all that OGGM would download.
    names = SimpleNamespace(loc=defaultdict(str))
    _workflow.parse_rgi_meta = lambda version: (names, names)
    with get_context("fork").Pool() as pool:  # The workers need the settings above.
        done = pool.map(map_glacier, build_inventory(sheet).iterrows(), chunksize=1)
    print(f"OGGM mapped {sum(done)} of {len(done)} glaciers.")


if __name__ == "__main__":
    main(*sys.argv[1:])
