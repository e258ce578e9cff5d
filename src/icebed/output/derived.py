"""The files that come with a report, or without one on request: lakes, the next survey, and the layers as NetCDF."""

from typing import NamedTuple

from icebed.arrays import to_columns
from icebed.inputs.vectors import LONLAT, project_geometry
from icebed.output.dataset import build_dataset, encode_netcdf
from icebed.output.formats import encode_csv, encode_gpx
from icebed.output.glacier import Estimate
from icebed.output.layers import build_lake_layer, build_survey_layer
from icebed.products.lakes import Lake, LakeSearch, find_lakes, summarize_lakes
from icebed.products.survey_plan import Profile, plan_survey
from icebed.settings import Settings


class DerivedProducts(NamedTuple):
    lakes: list[Lake]
    lake_totals: dict[str, float]
    profiles: list[Profile]
    """Where to survey next."""


def find_estimate_lakes(estimate: Estimate, settings: Settings) -> LakeSearch:
    result = estimate.final
    errors = result.uncertainty, result.summary["volume_error_km3"]
    return find_lakes(estimate.site, result.thickness, *errors, settings.lakes, settings.seed)


def compute_derived_products(estimate: Estimate, settings: Settings) -> DerivedProducts:
    profiles = plan_survey(estimate.site, estimate.final.budget, settings.planning)
    search = find_estimate_lakes(estimate, settings)
    return DerivedProducts(search.lakes, summarize_lakes(search), profiles)


def build_product_files(estimate: Estimate, derived: DerivedProducts) -> dict[str, bytes]:
    """Return the files by their paths within the glacier's directory."""
    crs, lakes = estimate.site.grid.crs, build_lake_layer(derived.lakes)
    survey = build_survey_layer(derived.profiles, estimate.final.summary["volume_error_km3"])
    files = {
        "figures/lakes.csv": encode_csv(lakes.columns),
        "figures/lake_totals.csv": encode_csv(to_columns([derived.lake_totals])),
        "figures/next_survey.csv": encode_csv(survey.columns),
        "overdeepenings.gpkg": lakes.to_geopackage(crs),
        "layers.nc": encode_netcdf(build_dataset(estimate)),
    }
    if survey.shapes:
        routes = zip(survey.columns["name"], project_geometry(survey.shapes, crs, LONLAT))
        files |= {"next_survey.gpkg": survey.to_geopackage(crs), "next_survey.gpx": encode_gpx(dict(routes))}
    return files
