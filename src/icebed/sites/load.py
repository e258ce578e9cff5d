"""From a row of the sheet to a site."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from icebed.exceptions import InputError, convert_os_errors
from icebed.files import compute_checksum, compute_fingerprint, list_source_files
from icebed.inputs.dem import get_zone_crs
from icebed.inputs.inventory import Inventory
from icebed.inputs.outline import Outline, build_outline, find_touching_glaciers, read_outline
from icebed.inputs.radar.checks import check_coordinate_precision
from icebed.inputs.radar.locate import is_in_degrees, locate_points
from icebed.inputs.radar.soundings import read_soundings
from icebed.inputs.rasters import Tile
from icebed.inputs.sheet import Glacier
from icebed.inputs.vectors import Features, project_geometry, read_features
from icebed.physics.edges import GAP_M
from icebed.records.site import KnownMean, Site
from icebed.settings import Settings
from icebed.sites.cautions import check_dem_heights, collect_input_cautions
from icebed.sites.credits import add_credits
from icebed.sites.drainage import DrainageSearch
from icebed.sites.surfaces import find_dem_tiles, read_site
from icebed.sites.survey import add_radar, compute_max_coordinate_step_m

NEIGHBOURS_KEPT = 128
OWN_COLUMNS = ("id", "sections", "compare", "group", "mean_thickness", "mean_thickness_error", "bed_from", "bed_row")
"""These do not pass from a row to its glacier's neighbours."""
PHYSICS_COLUMNS = ("velocity", "mass_balance", "dhdt", "prior")
MAX_PLANNED_LINES = 100
MEAN_THICKNESS_ERROR = 0.15
LARGEST_CHECKSUMMED = 2**31


@convert_os_errors()
def load_site(glacier: Glacier, dem: list[str], settings: Settings) -> Site:
    """Return the glacier with its radar, and the glaciers that it shares a divide with, each with theirs.

    Where other outlines of its file drain to the same snout, `Site.whole` is their union, which is what is estimated.
    """
    outline = read_outline(glacier, settings.inputs.max_vertices)
    search, group = None, [outline]
    if find_touching_glaciers(outline, zone := get_zone_crs(*outline.centre)):
        tiles = tuple(find_dem_tiles(glacier, dem))
        physics = settings.targets.physics
        search = DrainageSearch(tiles, glacier.dem_unit, tuple(map(compute_fingerprint, dem)), settings.inputs, physics)
        group = search.find_group(outline, zone)
    if len(group) == 1:
        site = _load_whole(outline, glacier, dem, settings, search)
    else:
        united, row = _unite_outlines(group, glacier, settings)
        whole = _load_whole(united, row.model_copy(update={"compare": None}), dem, settings, search)
        site = _load_part(whole, group, glacier, dem, settings)
    return replace(site, known_mean=_get_known_mean(glacier), **_read_survey_plan(glacier, site))


def _unite_outlines(group: list[Outline], row: Glacier, settings: Settings) -> tuple[Outline, Glacier]:
    """Return their union, and the row with the terminus that the inventory gives any of them."""
    rows = tuple(sorted(each for outline in group for each in outline.rows))
    terminus = row.terminus or max(filter(None, (outline.get_terminus() for outline in group)), default=None)
    united = build_outline(group[0].inventory, rows, settings.inputs.max_vertices)
    return united, row.model_copy(update={"terminus": terminus})


def _load_whole(
    outline: Outline, glacier: Glacier, dem: list[str], settings: Settings, search: DrainageSearch | None
) -> Site:
    site, tiles = read_site(outline, glacier, dem, settings)
    cautions = check_dem_heights(site, outline, glacier, tiles, settings.inputs) | site.cautions
    site = replace(site, facts=site.facts | {"checksums": _compute_checksums(glacier, tiles)}, cautions=cautions)
    if glacier.gpr:
        site = _add_radar(site, outline, tiles[0].crs, glacier, settings)
    # The paper's method takes each glacier alone.
    search = search if settings.method == "icebed" else None
    neighbours, errors = _load_neighbours(site, outline, glacier, settings, search) if search else ((), [])
    seas = (other.water_level for other in neighbours if other.water_level and other.water_level.sea)
    unjoined_count = sum(kind == "Neighbour not used" for kind, _ in errors)
    site = replace(
        site,
        touching=neighbours,
        water_level=site.water_level or next(seas, None),
        facts=site.facts | {"neighbours_joined": len(neighbours), "neighbours_not_joined": unjoined_count},
    )
    omissions = {kind: " ".join(text for each, text in errors if each == kind) for kind, _ in errors}
    return add_credits(replace(site, cautions=collect_input_cautions(site, outline, glacier) | omissions))


def _load_part(whole: Site, group: list[Outline], glacier: Glacier, dem: list[str], settings: Settings) -> Site:
    """Return the site of the group's first outline, with the water, the radar and the cautions of the whole."""
    row = glacier.model_copy(update=dict.fromkeys(PHYSICS_COLUMNS) | {"terminus": "land"})
    site, _ = read_site(group[0], row, dem, settings, whole.grid.crs)
    own_facts = {name: site.facts[name] for name in ("centre", "inventory_name", "spacing_m")}
    names = [member.inventory.rows.get_name(member.rows[0]) for member in sorted(group[1:], key=lambda o: o.rows)]
    facts = whole.facts | own_facts | {"estimated_with": names, "level_centre": whole.facts["centre"]}
    return replace(
        site,
        whole=whole,
        water=whole.water[whole.grid.find_cells(site.grid.to_points(*np.indices(site.grid.shape)))] & ~site.ice,
        water_level=whole.water_level,
        radar=whole.radar[site.contains(whole.radar.points)],
        gross_radar={
            kind: part for kind, radar in whole.gross_radar.items() if (part := radar[site.contains(radar.points)])
        },
        facts=facts | {"checksums": whole.facts["checksums"] | _compute_checksums(row, [])},
        cautions=whole.cautions | site.cautions,
    )


def _load_neighbours(
    site: Site, outline: Outline, glacier: Glacier, settings: Settings, search: DrainageSearch
) -> tuple[tuple[Site, ...], list[tuple[str, str]]]:
    """Return the touching glaciers, and the kind and text of a caution for whatever of theirs cannot be used."""
    own = dict.fromkeys(OWN_COLUMNS if glacier.one_of_many else (*OWN_COLUMNS, "terminus"))
    shared = glacier.model_copy(update=own | {"name": "", "one_of_many": True, "date_rows": ()})
    options = (shared, tuple(site.facts["dem"]), site.grid.crs, settings.model_dump_json(), search)
    fingerprints, zone = tuple(map(compute_fingerprint, shared.list_sources())), get_zone_crs(*outline.centre)
    sites, errors, loaded_rows = [], [], set[int]()
    for rows in find_touching_glaciers(outline, zone):
        if rows[0] not in loaded_rows:
            neighbour, group_rows, error = _load_neighbour(outline.inventory, rows, zone, *options, fingerprints)
            loaded_rows.update(group_rows)
            sites += [neighbour] if neighbour else []
            name = outline.inventory.rows.get_name(rows[0])
            if error and neighbour:
                errors.append(
                    (
                        "Radar of a neighbour not used",
                        f"The radar on the touching glacier `{name}` was not used: {error}",
                    )
                )
            elif error:
                text = f"The touching glacier `{name}` was not used, so the thickness may step at their edge: {error}"
                errors.append(("Neighbour not used", text))
    return tuple(sites), errors


@lru_cache(maxsize=NEIGHBOURS_KEPT)
def _load_neighbour(
    inventory: Inventory,
    rows: tuple[int, ...],
    zone: str,
    row: Glacier,
    dem: tuple[str, ...],
    crs: str,
    settings_json: str,
    search: DrainageSearch,
    _fingerprints: object,
) -> tuple[Site | None, tuple[int, ...], str]:
    """Return the site of all that drains with these rows, as far as it can be loaded, its rows, and any error."""
    settings, site = Settings.model_validate_json(settings_json), None
    try:
        group = search.find_group(build_outline(inventory, rows, settings.inputs.max_vertices), zone)
        outline, row = _unite_outlines(group, row, settings)
        rows = outline.rows
        site, tiles = read_site(outline, row, list(dem), settings, crs, coarse=True)
        return _add_radar(site, outline, tiles[0].crs, row, settings) if row.gpr else site, rows, ""
    except InputError as error:
        return site, rows, str(error)


def _read_survey_plan(glacier: Glacier, site: Site) -> dict[str, Any]:
    """Return the site's `planned_lines`, split where they leave the ice, and `accessible`.

    Files for a whole inventory may hold nothing for it."""
    found: dict[str, Any] = {}
    for column, dimension in (("planned_lines", 1), ("accessible", 2)):
        if path := getattr(glacier, column):
            features = read_features(Path(path), dimension=dimension)
            if (shapely.get_dimensions(features.geometries) != dimension).any():
                raise InputError(f"{path} must hold only {'lines' if dimension == 1 else 'polygons'}, as `{column}`.")
            shapes = shapely.make_valid(project_geometry(features.geometries, features.crs, site.grid.crs))
            parts = shapely.get_parts(shapely.intersection(shapes, site.outline))
            on_ice = [part for part in parts if shapely.get_dimensions(part) == dimension and part.length]
            if not on_ice and not glacier.one_of_many:
                raise InputError(f"{path} does not reach the ice. Check its CRS, or empty the cell `{column}`.")
            found[column] = tuple(on_ice) if dimension == 1 else shapely.union_all(on_ice)
    if len(found.get("planned_lines", ())) > MAX_PLANNED_LINES:
        raise InputError(f"{glacier.planned_lines} has over {MAX_PLANNED_LINES} lines on the ice, which is the limit.")
    return found


def _get_known_mean(glacier: Glacier) -> KnownMean | None:
    if not (metres := glacier.mean_thickness):
        return None
    return KnownMean(metres=metres, error_m=glacier.mean_thickness_error or MEAN_THICKNESS_ERROR * metres)


def _add_radar(site: Site, outline: Outline, dem_crs: str, glacier: Glacier, settings: Settings) -> Site:
    soundings, crs = read_soundings(glacier, settings.inputs.max_points), site.grid.crs
    likely = tuple(dict.fromkeys([dem_crs, outline.crs, get_zone_crs(*outline.centre)]))
    region = site.outline
    if glacier.shares_radar:
        region = _get_file_extent(outline.inventory.features, crs)
    elif settings.method == "icebed":
        touching = shapely.get_parts(site.neighbours)
        region = shapely.union_all([region, *touching[shapely.dwithin(touching, region, GAP_M)]])
    if not glacier.shares_radar and is_in_degrees(soundings):  # Rounding may have moved every point off the ice.
        degrees = np.r_[soundings.values["x"], soundings.values["y"]]
        check_coordinate_precision(degrees, compute_max_coordinate_step_m(site), soundings.path)
    return add_radar(site, soundings, locate_points(soundings, crs, likely, region), glacier, settings.inputs)


@lru_cache(maxsize=8)
def _get_file_extent(features: Features, crs: str) -> shapely.Geometry:
    """Return the box around all of a file's outlines."""
    box = shapely.box(*shapely.total_bounds(features.geometries))
    return shapely.make_valid(project_geometry(box.segmentize(box.length / 40), features.crs, crs)).buffer(GAP_M)


def _compute_checksums(glacier: Glacier, dem: list[Tile]) -> dict[str, str]:
    """SHA-256 of each input. A huge mosaic, read only by window, is known by its size and time instead."""
    sources = [s for s in glacier.list_sources() if s not in (glacier.dem or "").split("|")] + [
        str(t.path) for t in dem
    ]
    found: dict[str, str] = {}
    for source in [*sources, *(path for each in glacier.fetched for path in each.paths)]:
        if sum(path.stat().st_size for path in list_source_files(source)) < LARGEST_CHECKSUMMED:
            found |= {str(path): compute_checksum(path) for path in list_source_files(source)}
        else:
            found[source] = f"sizes and times {compute_fingerprint(source)}"
    return found
