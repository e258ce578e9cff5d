"""What in a glacier's inputs lowers trust in its result. Each function returns the texts by their kind."""

import numpy as np
from scipy import ndimage

from icebed.exceptions import InputError, format_list
from icebed.files import get_cache_directory
from icebed.formatting import pluralize
from icebed.inputs.copernicus import sample_cached_tiles
from icebed.inputs.dem import get_stated_unit_m, get_zone_crs
from icebed.inputs.outline import Outline, find_touching_rows
from icebed.inputs.rasters import Tile
from icebed.inputs.sheet import Glacier
from icebed.inputs.units import FOOT_M
from icebed.inputs.vectors import LONLAT, get_transformer
from icebed.inputs.water import FRONT_HEIGHT_M
from icebed.records.site import Site
from icebed.settings.options import Inputs

YEARS_APART = 5
HEIGHT_TOLERANCE_M = 300
"""No datum, and no thinning since an inventory or Copernicus GLO-30 was made, moves a glacier further."""
REFERENCE_POINTS = 30


def check_dem_heights(
    site: Site, outline: Outline, glacier: Glacier, tiles: list[Tile], settings: Inputs
) -> dict[str, str]:
    """Compare the DEM with the inventory or a cached Copernicus tile. Raise if they disagree and no unit is stated."""
    heights, stated = (
        site.surface[site.ice],
        not glacier.dem or all(get_stated_unit_m(t, glacier.dem_unit) for t in tiles),
    )
    low, middle, high = np.percentile(heights, [0, 50, 100])
    source, reference = "the inventory", outline.get_height_range()
    cautions = {}
    if not reference and not stated:
        points = site.grid.get_centres(site.ice)[
            np.argsort(heights)[np.linspace(0, len(heights) - 1, REFERENCE_POINTS, dtype=int)]
        ]
        lon, lat = get_transformer(site.grid.crs, LONLAT).transform(*points.T)
        if (
            len(sampled := sample_cached_tiles(lon, lat, settings.copernicus_url, get_cache_directory()))
            == REFERENCE_POINTS
        ):
            source, reference = "Copernicus GLO-30", (float(sampled.min()), float(sampled.max()))
    if reference and (misfit_m := abs(low - reference[0]) + abs(high - reference[1])) > HEIGHT_TOLERANCE_M:
        text = f"puts the ice at {low:.0f} to {high:.0f} m, and {source} at {reference[0]:.0f} to {reference[1]:.0f} m."
        fits_feet = abs(FOOT_M * low - reference[0]) + abs(FOOT_M * high - reference[1]) < misfit_m / 2
        if not stated and (fits_feet or max(low - reference[1], reference[0] - high) > HEIGHT_TOLERANCE_M):
            raise InputError(
                f"{tiles[0].path} {text} If its heights are feet, set the column `dem_unit` to ft; if they are right, "
                "to m."
            )
        # Inventories' own elevations are often wrong, and parts of a split outline keep those of the whole.
        if abs(middle - np.clip(middle, *reference)) > HEIGHT_TOLERANCE_M:
            cautions["Heights disagree with the inventory"] = f"The DEM {text}"
        reference = None
    if stated:
        return cautions
    confirmed = f", which agrees with {source}" if reference else ""
    text = f"The DEM states no unit, so metres were assumed{confirmed}. The column `dem_unit` states it."
    return cautions | {"Unit of the DEM assumed": text}


def collect_input_cautions(site: Site, outline: Outline, glacier: Glacier) -> dict[str, str]:
    cautions = site.cautions | _describe_front(site) | _describe_radar(site, glacier) | _describe_years(site, outline)
    if filled := site.facts["void_cells_filled"]:
        cells = f"{pluralize(filled, 'cell')} ({filled / site.ice.sum():.1%} of the ice)"
        cautions["Voids in the DEM filled"] = f"The DEM had no height, or a false one, in {cells}: filled."
    if ambiguous := outline.inventory.rows.ambiguous:
        touching = ambiguous.intersection(find_touching_rows(outline, get_zone_crs(*outline.centre)))
        if layers := sorted({outline.inventory.features.layers[row] for row in touching}):
            text = f"It touches outlines in the layer {format_list(layers)}, which were not taken as ice."
            cautions["Touching layer not used"] = f"{text} If they are ice, rename the layer."
    if outline.is_surging():
        text = "The inventory marks this glacier as surging. It may be far from the balance that icebed assumes."
        cautions["Surging glacier"] = text
    if site.facts["dem_cell_m"] ** 2 * 25 > site.outline.area:
        cautions["Few cells of the DEM"] = (
            "The glacier covers fewer than 25 cells of the DEM, too few to show its slope well."
        )
    return cautions


def _describe_front(site: Site) -> dict[str, str]:
    if site.facts["terminus"] == "water":
        text = "The DEM shows water at the front, taken as a calving front. The column `terminus` overrides."
        return {"Calving front assumed": text}
    low_ice = site.ice & (site.surface < FRONT_HEIGHT_M)
    if (
        not site.water.any()
        and low_ice.any()
        and np.isnan(site.surface[ndimage.binary_dilation(low_ice, iterations=5)]).any()
    ):
        text = "The DEM has no heights beside a front near sea level, which was taken as land."
        return {"Front near sea level taken as land": f"{text} If it calves, set the column `terminus` to sea."}
    return {}


def _describe_radar(site: Site, glacier: Glacier) -> dict[str, str]:
    radar = site.facts.get("radar", {})
    left_out = {
        reason: count
        for reason, count in radar.get("left_out", {}).items()
        if not (glacier.shares_radar and reason in ("off the ice", "no position"))
    }
    if left_out and (site.radar or glacier.shares_radar):
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())
        text = f"Left out: {sum(left_out.values()):,} of {pluralize(radar['read'], 'radar point')} ({reasons})."
        return {"Radar points left out": text}
    if radar and not site.radar and not glacier.shares_radar:
        text = "None of the radar lies on this glacier. That on its neighbours counts near the divides only."
        return {"No radar on the glacier": text}
    return {}


def _describe_years(site: Site, outline: Outline) -> dict[str, str]:
    radar, cautions = site.facts.get("radar", {}), {}
    years = {name: [year] for name, year in site.facts["years"].items() if year and name != "radar"}
    if outline.year and years["outline"] != [outline.year]:
        text = f"`outline_year` is {years['outline'][0]:.0f}, but the file's only outline is of {outline.year:.0f}."
        cautions["Outline of another year"] = text
    if "first_year" in radar and "brought_to_dem_year_m" not in radar:
        years["radar"] = sorted({radar["first_year"], radar["last_year"]})
    if years and np.ptp(np.concatenate(list(years.values()))) > YEARS_APART:
        listed = ", ".join(f"{name} {' to '.join(f'{year:.0f}' for year in span)}" for name, span in years.items())
        cautions["Inputs years apart"] = f"The inputs are years apart: {listed}."
    return cautions
