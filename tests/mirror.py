"""A directory with the layouts of the published sources, holding the synthetic glacier."""

import io
import shutil
import zipfile

import geopandas
import numpy as np
import pandas as pd
import shapely
from helpers import (
    VALLEY,
    write_raster,
)

from icebed.records.grid import Grid
from icebed.synthetic import CRS

RGI_6, RGI_7 = "RGI60-14.00007", "RGI2000-v7.0-G-14-00003"
NAMES = ("rgi6", "rgi7", "consensus", "millan", "itslive", "hugonnet", "glathida", "copernicus")
OUTLINE = VALLEY.build_outline()
LARGE_GRID = Grid.from_bounds(CRS, OUTLINE.bounds, 50, 40_000)
ITSLIVE = "itslive/v2/static/cog/ITS_LIVE_velocity_120m_RGI14A_0000_v02_v.tif"


def zip_files(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def zip_shapefile(directory, name, table, more=None):
    table.to_crs(4326).to_file(directory / f"{name}.shp")
    return zip_files({path.name: path.read_bytes() for path in directory.glob(f"{name}.*")} | (more or {}))


def write_mirror(root, work, demo):
    """Thickness is the true one in the consensus, and 1.2 times that in Millan's map."""

    def make_path(relative):
        (root / relative).parent.mkdir(parents=True, exist_ok=True)
        return root / relative

    def build_table(shapes, **columns):
        return geopandas.GeoDataFrame(columns, geometry=shapes, crs=CRS)

    shapes = [OUTLINE, shapely.affinity.translate(OUTLINE.centroid.buffer(200), 1500)]
    region = zip_shapefile(work, "14_rgi60_SouthAsiaWest", build_table(shapes, RGIId=[RGI_6, "RGI60-14.00008"]))
    make_path("rgi6/rgi60.zip").write_bytes(zip_files({"14_rgi60_SouthAsiaWest.zip": region}))
    name = "RGI2000-v7.0-G-14_south_asia_west"
    links = {f"{name}-rgi6_links.csv": f"rgi7_id,rgi6_id,overlap_area_km2\n{RGI_7},{RGI_6},2.6\n"}
    region = zip_shapefile(work, name, build_table([OUTLINE], rgi_id=[RGI_7]), links)
    make_path("rgi7/RGI2000-v7.0-G-global.zip").write_bytes(zip_files({f"{name}.zip": region}))

    tile = VALLEY.build_grid(25, 50)
    truth = VALLEY.compute_thickness(tile.to_points(*np.indices(tile.shape))).astype("f4")
    write_raster(make_path(f"consensus/RGI60-14/{RGI_6}_thickness.tif"), truth, tile.transform)
    truth = VALLEY.compute_thickness(LARGE_GRID.to_points(*np.indices(LARGE_GRID.shape))).astype("f4")
    rasters = {
        "millan/thickness/THICKNESS_RGI-14.tif": 1.2 * truth,
        "millan/thickness/THICKNESS_RGI-14.2.tif": np.where(truth > 50, 1.2 * truth + 9, 0).astype("f4"),
        "millan/velocity/V_RGI-14.tif": truth / 4,
        ITSLIVE: np.where(truth > 0, truth / 8, -32767).astype("f4"),
        "hugonnet/dhdt/N32E076_2000-01-01_2020-01-01_dhdt.tif": np.full_like(truth, -1),
    }
    for relative, values in rasters.items():
        write_raster(make_path(relative), values, LARGE_GRID.transform, unit="m", tiled=True)
    footprint = shapely.box(*LARGE_GRID.bounds)
    cells = ["thickness/THICKNESS_RGI-14.2.tif", "thickness/THICKNESS_RGI-14.tif"]
    indexes = {
        "millan22_thickness_lookup_shp_20220902": build_table([footprint] * 2, file_id=["b", "a"], thickness=cells),
        "millan22_velocity_lookup_shp_20231127": build_table([footprint], file_id=["a"], v=["velocity/V_RGI-14.tif"]),
    }
    for name, table in indexes.items():
        make_path(f"millan/{name}.zip").write_bytes(zip_shapefile(work, name, table))
    make_path("hugonnet/hugonnet_dhdt_lookup_csv_20230129.csv").write_text(
        "file_id,dhdt\nN32E076,dhdt/N32E076_2000-01-01_2020-01-01_dhdt.tif\nS50W074,dhdt/other.tif\n"
    )
    radar = pd.read_csv(demo["gpr"]).set_axis(["longitude", "latitude", "thickness", "elevation"], axis=1)
    radar = radar.assign(date=pd.Timestamp("2003-07-01"), flag=None, rgi_id=RGI_6)
    radar.loc[5, "flag"] = "erroneous"
    for version in ("62", "70G"):
        radar.to_parquet(make_path(f"glathida/glathida_2023-11-16_rgi_{version}_per_id.parquet"))
    name = "Copernicus_DSM_COG_10_N32_00_E076_00_DEM"
    shutil.copy(demo["dem"], make_path(f"copernicus/{name}/{name}.tif"))
    return root


def point_to(base):
    return {"inputs": {f"{name}_url": f"{base}/{name}" for name in NAMES}}
