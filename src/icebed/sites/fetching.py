"""What a row needs from the network, unless it is cached: Copernicus tiles, and the published sources that it names."""

from contextlib import suppress
from typing import NamedTuple

from icebed.exceptions import InputError
from icebed.files import get_cache_directory
from icebed.inputs import copernicus
from icebed.inputs.dem import get_zone_crs
from icebed.inputs.outline import Outline, build_outline, find_touching_glaciers, read_outline
from icebed.inputs.published import FetchedSource
from icebed.inputs.sheet import Glacier
from icebed.settings import Settings
from icebed.sites.surfaces import get_margin_m

NEIGHBOUR_DEPTH = 3
"""Files are fetched for the outlines that can be reached over this many shared edges."""


class FetchedRow(NamedTuple):
    dem: list[str]
    sources: tuple[FetchedSource, ...]
    cautions: dict[str, str]
    """By kind."""

    @property
    def paths(self) -> list[str]:
        return [*self.dem, *(path for source in self.sources for path in source.paths)]

    def apply_to(self, row: Glacier) -> Glacier:
        """Return the row with the files behind its source names."""
        row = row.model_copy(update={"fetched": row.fetched + self.sources})
        radar = row.get_fetched("gpr")
        return row.model_copy(update={"gpr": next(iter(radar.paths), None)}) if radar else row


def fetch_rows(glacier: Glacier, settings: Settings) -> dict[str, FetchedRow | InputError]:
    """Return the files of each row in `glacier.dates` by name, or the error that kept them from being fetched."""
    found: dict[str, FetchedRow | InputError] = {}
    for row in {row.name: row for row in (glacier, *glacier.dates)}.values():
        try:
            found[row.name] = fetch_row(row, settings)
        except InputError as error:
            found[row.name] = error
    return found


def fetch_row(glacier: Glacier, settings: Settings) -> FetchedRow:
    dem, names, cautions = glacier.dem.split("|") if glacier.dem else [], glacier.list_source_names(), {}
    if dem and not names:
        return FetchedRow(dem, (), {})
    outlines = _list_connected_outlines(read_outline(glacier, settings.inputs.max_vertices), settings)
    options = (get_margin_m(settings), settings.inputs.copernicus_url, get_cache_directory())
    for outline in [] if dem else outlines:
        try:
            dem += copernicus.fetch_tiles(outline, *options)
        except InputError as error:
            if outline is outlines[0]:
                raise
            name = outline.inventory.rows.get_name(outline.rows[0])
            cautions["DEM of a neighbour not fetched"] = f"No DEM was fetched for the neighbour `{name}`: {error}"
    sources = tuple(_fetch_source(column, name, outlines, settings) for column, name in dict.fromkeys(names))
    return FetchedRow(list(dict.fromkeys(dem)), sources, cautions)


def _fetch_source(column: str, name: str, outlines: list[Outline], settings: Settings) -> FetchedSource:
    from icebed.sources.providers import PROVIDERS

    try:
        return FetchedSource(column=column, name=name, paths=tuple(PROVIDERS[column, name](outlines, settings.inputs)))
    except InputError as error:
        raise InputError(f"The source `{name}` of `{column}` failed: {error}") from None


def _list_connected_outlines(outline: Outline, settings: Settings) -> list[Outline]:
    """Return the outline and its neighbours. One that cannot be used gets its caution when the site is loaded."""
    found, visited, frontier, crs = [outline], {outline.rows}, [outline], get_zone_crs(*outline.centre)
    for _ in range(NEIGHBOUR_DEPTH):
        reached = sorted({rows for each in frontier for rows in find_touching_glaciers(each, crs)} - visited)
        visited, frontier = visited.union(reached), []
        for rows in reached:
            with suppress(InputError):
                (other := build_outline(outline.inventory, rows, settings.inputs.max_vertices)).project_ice(crs)
                frontier.append(other)
        found += frontier
    return found
