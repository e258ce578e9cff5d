"""From Python: one glacier in memory, through the same stages as the workflow, or the workflow on a sheet."""

import json
import os
import re
import subprocess
import sys
import tempfile
import warnings
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import shapely
import xarray
from threadpoolctl import threadpool_limits

from icebed.batch.ledger import read_failures
from icebed.batch.plan import Plan
from icebed.environment import use_own_proj_data
from icebed.exceptions import IcebedWarning, InputError
from icebed.inputs.in_memory import write_cells
from icebed.inputs.sheet import Glacier, get_default_name, link_dates, parse_glacier
from icebed.output.dataset import build_change_dataset, build_dataset
from icebed.output.derived import find_estimate_lakes
from icebed.output.glacier import Estimate
from icebed.output.layers import build_lake_layer, build_section_layer, build_survey_layer
from icebed.products.lakes import summarize_lakes
from icebed.products.survey_plan import plan_survey
from icebed.settings import Settings, merge_config, resolve_settings
from icebed.stages import Options, complete_row, compute_value

if TYPE_CHECKING:
    from geopandas import GeoDataFrame, GeoSeries
    from rasterio.io import DatasetReaderBase

type File = str | os.PathLike[str]
type Vector = File | GeoDataFrame | GeoSeries | shapely.Geometry
type Raster = File | xarray.DataArray | DatasetReaderBase


def estimate(
    outline: Vector,
    dem: Raster | None = None,
    gpr: File | pd.DataFrame | None = None,
    *,
    crs: Any = None,
    method: str | None = None,
    published: bool = False,
    settings: Mapping[str, Any] | None = None,
    cores: int = 1,
    bed_from: xarray.Dataset | None = None,
    **columns: Raster | Vector | list[Raster] | float,
) -> xarray.Dataset:
    """Estimate one glacier's thickness, bed and volume.

    Args:
        outline: The glacier, its RGI id, or an inventory from which the argument `id` selects it.
        dem: Surface elevation. By default Copernicus GLO-30 is fetched.
        gpr: Measured thickness, as a table or as points.
        crs: The CRS of any shapely geometry.
        method: `icebed` or `haq2021`.
        published: Whether to use every published source that covers the glacier.
        settings: Nested as in config.yaml.
        cores: Threads for the kriging.
        bed_from: An earlier result, whose bed and settings are kept.
        **columns: Any other column of the sheet, such as `id` or `velocity`.

    Returns:
        The maps in metres, with the figures of summary.json as attributes.

    Raises:
        InputError: If an input cannot be used. Each caution is issued as an `IcebedWarning`.
    """
    given = {**(settings or {}), **({"method": method} if method else {}), **({"published": True} if published else {})}
    name = get_default_name(str(outline)) if isinstance(outline, str | os.PathLike) else "glacier"
    cells: dict[str, Any] = {"outline": outline, "name": name, "dem": dem, "gpr": gpr, **columns}
    first = None if bed_from is None else _read_first_date(bed_from)
    if first:
        given, cells["bed_from"] = merge_config(first["settings"], given), first["name"]
        cells["name"] = f"{cells['name']} (other date)" if cells["name"] == first["name"] else cells["name"]
    chosen = resolve_settings(given)
    if chosen.transfer.from_sheet:
        raise InputError(
            "`transfer.from_sheet` needs a sheet. Use `icebed.run`, or name a file in `transfer.networks`."
        )
    use_own_proj_data()
    directory = tempfile.TemporaryDirectory(prefix="icebed-")
    try:
        cells = write_cells({name: cell for name, cell in cells.items() if cell is not None}, crs, Path(directory.name))
        glacier = complete_row(parse_glacier(cells, Path.cwd()), chosen)
        if first:
            glacier = glacier.model_copy(update={"bed_row": link_dates(Glacier(**first["row"]), [glacier])})
        with threadpool_limits(1):
            found = compute_value("estimate", {"glacier": glacier, "options": Options(threads=cores)}, chosen)
    except InputError as error:
        directory.cleanup()
        raise InputError(re.sub(rf"{re.escape(directory.name)}/(\w+)-\d+/\S+\.\w+", r"`\1`", str(error))) from None
    weakref.finalize(found, directory.cleanup)  # Until then, a later call may need the files for `bed_from`.
    result = build_dataset(found)
    result.encoding["icebed"] = found, chosen
    for caution in result.attrs["cautions"].splitlines():
        warnings.warn(f"{glacier.name}: {caution}", IcebedWarning, stacklevel=2)
    return result


def find_lakes(result: xarray.Dataset) -> GeoDataFrame:
    """Find the hollows in the bed, where lakes may form.

    Args:
        result: A Dataset as `estimate` returned it.

    Returns:
        A GeoDataFrame with the columns of overdeepenings.gpkg. Its `attrs` hold the totals and their intervals.
    """
    found, settings = _get_estimate(result)
    search = find_estimate_lakes(found, settings)
    lakes = build_lake_layer(search.lakes).to_geodataframe(found.site.grid.crs)
    lakes.attrs = dict(summarize_lakes(search))
    return lakes


def get_sections(result: xarray.Dataset) -> GeoDataFrame:
    """Get the lines of the cross sections and the long sections.

    Args:
        result: A Dataset as `estimate` returned it.

    Returns:
        A GeoDataFrame with the columns of sections.gpkg.
    """
    found, _ = _get_estimate(result)
    return build_section_layer(found.layout).to_geodataframe(found.site.grid.crs)


def suggest_profiles(result: xarray.Dataset) -> GeoDataFrame:
    """Score any planned radar lines, and suggest the profiles to survey next.

    Args:
        result: A Dataset as `estimate` returned it.

    Returns:
        A GeoDataFrame with the columns of next_survey.gpkg.
    """
    found, settings = _get_estimate(result)
    profiles = plan_survey(found.site, found.final.budget, settings.planning)
    return build_survey_layer(profiles, found.final.summary["volume_error_km3"]).to_geodataframe(found.site.grid.crs)


def get_change(result: xarray.Dataset) -> xarray.Dataset:
    """Get the change in thickness since the date that gave the bed.

    Args:
        result: A Dataset as `estimate` returned it, with `bed_from`.

    Returns:
        A Dataset with the map `thickness_change`, and the columns of change_by_elevation.csv along `band`.

    Raises:
        InputError: If the result was made without `bed_from`.
    """
    found, _ = _get_estimate(result)
    if not found.final.change:
        raise InputError("Only a result with `bed_from` has a change.")
    return build_change_dataset(found.final.change)


def _get_estimate(result: xarray.Dataset) -> tuple[Estimate, Settings]:
    if "icebed" not in getattr(result, "encoding", {}):
        raise InputError("Give the Dataset as `icebed.estimate` returned it. A saved or derived one lacks the terrain.")
    return result.encoding["icebed"]


def _read_first_date(result: xarray.Dataset) -> dict[str, Any]:
    if "summary_json" not in getattr(result, "attrs", {}) or "bed_from" in result.attrs:
        raise InputError("`bed_from` must be what `icebed.estimate` gave for a glacier with a bed of its own.")
    return json.loads(result.attrs["summary_json"])


def run(
    sheet: File, *targets: str, out: File = "results", settings: Mapping[str, Any] | None = None, cores: int = 1
) -> pd.DataFrame:
    """Run the workflow on a sheet, as `icebed run` does.

    Args:
        sheet: A table with a row for each glacier.
        *targets: Further targets, such as `basins` or `studies`.
        out: The results directory.
        settings: Nested as in config.yaml.
        cores: The number of cores to use.

    Returns:
        The table summary.csv, which includes any glaciers that failed.

    Raises:
        InputError: If the sheet, the settings or a basin is refused.
    """
    with tempfile.TemporaryDirectory() as directory:
        (config := Path(directory) / "settings.json").write_text(json.dumps(settings or {}, default=str))
        options = ["--out", str(out), "--cores", str(cores), "--configfile", str(config)]
        command = [sys.executable, "-m", "icebed", "run", str(Path(sheet).absolute()), *targets, *options]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if not done.stdout.strip():
        raise InputError(done.stderr.strip())
    plan = Plan.load(Path(out).expanduser())
    if plan and (
        refusals := [text for name in plan.basins for text in read_failures(plan.get_ledger_path(name)).values()]
    ):
        raise InputError("\n".join(refusals))
    return pd.read_csv(Path(out).expanduser() / "summary.csv", keep_default_na=False, na_values="")
