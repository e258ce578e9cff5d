"""Totals by an attribute of the outlines, and by catchment polygons."""

import numpy as np
import pandas as pd
import pytest
import rioxarray
import shapely
from helpers import LARGE, QUICK, SMALL, write_sheet, write_vector

import icebed
from icebed.synthetic import SNOUT


def test_a_straddling_glacier_is_split_by_its_cells_and_the_parts_sum_to_the_total(saddle, tmp_path):
    outline = write_vector(tmp_path / "o.gpkg", [LARGE, SMALL], name=["large", "small"], O2Region=["south", "north"])
    cut = SNOUT[1] + 3010
    boxes = [shapely.box(*SNOUT - 2000, SNOUT[0] + 2000, cut), shapely.box(SNOUT[0] - 2000, cut, *SNOUT + (2000, 6600))]
    catchments = write_vector(tmp_path / "c.gpkg", boxes, river=["=low", "<high>"])
    sheet = write_sheet(
        tmp_path / "s.tsv", {"name": "g", "outline": outline, "id": "*", "dem": saddle["dem"], "group": "o2region"}
    )
    settings = QUICK | {"report": True, "region": {"catchments": catchments, "catchment_name": "River"}}
    assert list(icebed.run(sheet, out=tmp_path / "out", settings=settings, cores=2).group) == ["south", "north"]
    total, parts, bands = (
        pd.read_csv(tmp_path / f"out/region/{name}.csv") for name in ("totals", "catchments", "catchments_by_elevation")
    )
    assert list(parts.group) == ["<high>", "'=low", "outside the catchments"] and list(parts.glaciers) == [2, 1, 1]
    for name in ("volume_km3", "area_km2", "sea_level_equivalent_mm"):
        assert parts[name].sum() == pytest.approx(total[name][0], rel=1e-6)
    np.testing.assert_allclose(bands.groupby("group", sort=False).volume_km3.sum(), parts.volume_km3, rtol=1e-5)
    thickness = rioxarray.open_rasterio(tmp_path / "out/g_large/thickness.tif", masked=True)
    assert parts.volume_km3[1] == pytest.approx(float(thickness.where(thickness.y < cut).sum()) * 400 / 1e9, rel=1e-5)
    assert np.linalg.norm(parts.volume_error_km3) < total.volume_error_km3[0] < parts.volume_error_km3.sum()
    assert "&lt;high&gt;" in (tmp_path / "out/index.html").read_text(encoding="utf-8")
    with pytest.raises(icebed.InputError, match="Did you mean `river`"):
        icebed.run(
            sheet, out=tmp_path / "out", settings={"region": {"catchments": catchments, "catchment_name": "rivr"}}
        )
