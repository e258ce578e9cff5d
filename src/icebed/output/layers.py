"""A glacier's vector results, for a GeoPackage or a GeoDataFrame."""

from typing import TYPE_CHECKING, NamedTuple

import shapely

from icebed.arrays import Columns
from icebed.output.formats import encode_geopackage
from icebed.records.layout import Layout

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from icebed.products.lakes import Lake
    from icebed.products.survey_plan import Profile


class VectorLayer(NamedTuple):
    name: str
    geometry_type: str
    shapes: list[shapely.Geometry]
    columns: Columns

    def to_geopackage(self, crs: str) -> bytes:
        return encode_geopackage(self.name, crs, self.shapes, self.geometry_type, self.columns)

    def to_geodataframe(self, crs: str) -> GeoDataFrame:
        from geopandas import GeoDataFrame

        return GeoDataFrame(self.columns, geometry=self.shapes, crs=crs)


def build_section_layer(layout: Layout) -> VectorLayer:
    columns = {
        "name": [section.name for section in layout.sections],
        "kind": ["longitudinal" if section.long else "cross" for section in layout.sections],
        "surveyed": [section.surveyed for section in layout.sections],
    }
    lines = [shapely.LineString(s.points if s.long else s.points[[0, -1]]) for s in layout.sections]
    return VectorLayer("sections", "LineString", lines, columns)


def build_lake_layer(lakes: list[Lake]) -> VectorLayer:
    from icebed.products.lakes import tabulate_lakes

    return VectorLayer("overdeepenings", "MultiPolygon", [lake.shape for lake in lakes], tabulate_lakes(lakes))


def build_survey_layer(profiles: list[Profile], volume_error_km3: float) -> VectorLayer:
    columns = {
        "name": [profile.name for profile in profiles],
        "length_m": [profile.length_m for profile in profiles],
        "error_left": [profile.error_left for profile in profiles],
        "volume_error_before_km3": [volume_error_km3, *(profile.volume_error_km3 for profile in profiles)][:-1],
        "volume_error_after_km3": [profile.volume_error_km3 for profile in profiles],
    }
    return VectorLayer("next_survey", "LineString", [each.line for each in profiles], columns)
