"""The files of one glacier's results directory."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from icebed import __version__
from icebed.arrays import Floats
from icebed.inputs.sheet import Glacier, sanitize_directory_name
from icebed.numerics.masks import to_raster
from icebed.output.formats import encode_bands, encode_csv, encode_json
from icebed.output.layers import build_section_layer
from icebed.products.map_summary import get_compared_maps
from icebed.products.rates import BAND_M
from icebed.records.grid import Grid
from icebed.records.layout import Layout
from icebed.records.site import Site
from icebed.records.values import PreparedGlacier, Result
from icebed.settings.calibration import CALIBRATION_VERSION

FORMAT_VERSION = 1
LAYERS = {
    "thickness": "Ice thickness",
    "uncertainty": "One standard deviation of the ice thickness",
    "bed": "Bed elevation",
    "thickness_p05": "5th percentile of the ice thickness",
    "thickness_p95": "95th percentile of the ice thickness",
}
CHANGE_LAYER = "Ice thickness minus that at the date of the bed"
RASTERS = {
    "thickness.tif": ["thickness"],
    "uncertainty.tif": ["uncertainty"],
    "bed.tif": ["bed"],
    "interval.tif": ["thickness_p05", "thickness_p95"],
}


@dataclass(frozen=True)
class Estimate:
    """All that is known of one glacier at the end."""

    glacier: Glacier
    site: Site
    layout: Layout
    results: dict[str, Result]
    settings: dict[str, Any]

    def __deepcopy__(self, _memo: object) -> Self:
        """It is immutable, and a Dataset's copy must keep the original's temporary inputs alive."""
        return self

    @classmethod
    def from_results(
        cls, glacier: Glacier, prepared: PreparedGlacier, results: Iterable[Result], settings: dict[str, Any]
    ) -> Self:
        site, layout = prepared.part or (prepared.site, prepared.layout)
        if date := prepared.other_date:
            site, layout = date.site, date.layout
        return cls(glacier, site, layout, {result.summary["model"]: result for result in results}, settings)

    @property
    def final(self) -> Result:
        """AAT where there is radar, else the only one."""
        return [*self.results.values()][-1]

    def compute_differences(self) -> dict[str, Floats]:
        """The thickness less each compared model's, by the name of its file."""
        others = get_compared_maps(self.site).items()
        return {
            sanitize_directory_name(name.removeprefix("compare:")): self.final.thickness - other
            for name, other in others
        }

    def build_maps(self, result: Result) -> tuple[Grid, dict[str, Floats]]:
        """A model's layers on the part of the grid that holds the ice."""
        grid, window = self.site.grid.crop(self.site.ice, 2)
        bed = self.site.surface[self.site.ice] - result.thickness
        values = (result.thickness, result.uncertainty, bed, *result.interval)
        return grid, {name: to_raster(layer, self.site.ice[window]) for name, layer in zip(LAYERS, values)}

    def sum_by_elevation(self) -> dict[str, Floats]:
        """Area and volume by band of surface elevation. A band takes the whole glacier's relative interval."""
        band = (self.site.surface[self.site.ice] // BAND_M).astype(int)
        cells, depth = (np.bincount(band - band.min(), weights) for weights in (None, self.final.thickness))
        low = BAND_M * (band.min() + np.arange(len(cells)))
        area = cells * self.site.outline.area / 1e6 / len(band)
        volume, summary = depth * self.site.grid.spacing**2 / 1e9, self.final.summary
        return {
            "from_m": low,
            "to_m": low + BAND_M,
            "area_km2": area,
            "volume_km3": volume,
            **{name: volume * summary[name] / summary["volume_km3"] for name in ("volume_p05_km3", "volume_p95_km3")},
        }

    def build_summary(self, result: Result) -> dict[str, Any]:
        cautions = self.site.cautions | result.cautions
        return {
            **build_heading(self.glacier, "ok"),
            "method": self.settings["method"],
            "inventory_name": self.site.facts.get("inventory_name", ""),
            **result.summary,
            "cautions": list(cautions.values()),
            "caution_kinds": list(cautions),
            "inputs": self.site.facts,
            "geometry": self.layout.facts,
            "calibration_version": CALIBRATION_VERSION,
            "seed": self.settings["seed"],
            "settings": self.settings,
        }


def build_heading(glacier: Glacier, status: str) -> dict[str, Any]:
    row = glacier.model_dump(exclude_defaults=True, exclude={"bed_row", "date_rows", "fetched"})
    return {
        "name": glacier.name,
        "status": status,
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "row": row,
    }


def _encode_rasters(estimate: Estimate, result: Result, names: Iterable[str]) -> dict[str, bytes]:
    (grid, maps), credit = estimate.build_maps(result), estimate.site.facts["credit"]
    return {name: encode_bands(grid, {LAYERS[each]: maps[each] for each in RASTERS[name]}, credit) for name in names}


def build_archived_files(estimate: Estimate) -> dict[str, bytes]:
    """Return the files that the tiles, the catchments and a basin read, by path within the directory."""
    files = _encode_rasters(estimate, estimate.final, ("thickness.tif", "uncertainty.tif", "bed.tif"))
    return files | ({"aat/radar.csv": encode_csv(aat.tables["radar"])} if (aat := estimate.results.get("aat")) else {})


def build_result_files(estimate: Estimate) -> dict[str, bytes]:
    """Everything but the report and the top summary.json, by path within the directory."""
    site = estimate.site
    files = {"elevation_bands.csv": encode_csv(estimate.sum_by_elevation())}
    for model, result in estimate.results.items():
        for name, raster in _encode_rasters(estimate, result, RASTERS).items():
            files[f"{model}/{name}"] = raster
            if result is estimate.final:
                files[name] = raster
        files |= {f"{model}/{name}.csv": encode_csv(table) for name, table in result.tables.items()}
        files[f"{model}/summary.json"] = encode_json(estimate.build_summary(result))
    grid, window = site.grid.crop(site.ice, 2)
    for name, difference in estimate.compute_differences().items():
        bands = {f"Ice thickness minus that of {name}": to_raster(difference, site.ice[window])}
        files[f"compare/minus_{name}.tif"] = encode_bands(grid, bands, site.facts["credit"])
    if change := estimate.final.change:
        files["thickness_change.tif"] = encode_bands(change.grid, {CHANGE_LAYER: change.metres}, site.facts["credit"])
        files["change_by_elevation.csv"] = encode_csv(change.bands)
    return files | {"sections.gpkg": build_section_layer(estimate.layout).to_geopackage(site.grid.crs)}
