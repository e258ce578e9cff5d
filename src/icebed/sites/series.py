"""A row's site together with the other dates that share its bed."""

from dataclasses import replace
from typing import NamedTuple

from icebed.exceptions import InputError
from icebed.inputs.sheet import Glacier
from icebed.records.site import Site
from icebed.records.values import ExposedBed
from icebed.settings import Settings
from icebed.sites import exposed_beds
from icebed.sites.fetching import FetchedRow
from icebed.sites.load import load_site


class Series(NamedTuple):
    first: Site
    """Of the row whose bed is estimated."""
    exposed_bed: ExposedBed | None
    """What the other dates show under its ice."""
    other: tuple[Site, ExposedBed] | None
    """For a row with `bed_from`: its own site on the first's datum, and what the first date shows under its ice."""


def load_series(glacier: Glacier, dems: dict[str, FetchedRow | InputError], settings: Settings) -> Series:
    """Load a row. The failure of another row that keeps the same bed is only a caution."""

    def get_fetched(row: Glacier) -> FetchedRow:
        if isinstance(dem := dems[row.name], InputError):
            raise dem
        return dem

    def load_row(row: Glacier) -> Site:
        site = load_site(get_fetched(row).apply_to(row), get_fetched(row).dem, settings)
        return replace(site, cautions=site.cautions | get_fetched(row).cautions)

    if glacier.bed_from and not glacier.bed_row:
        raise InputError(
            f"`bed_from` names `{glacier.bed_from}`, whose outline file has no glacier with this one's id."
        )
    own = load_row(glacier)
    first_row = glacier.dates[-1]
    try:
        first = load_row(first_row) if glacier.bed_row else own
    except InputError as error:
        raise InputError(f"The row `{first_row.name}`, which gives its bed, failed: {error}") from None
    beds, errors, other = [], [], None
    for row in first_row.date_rows:
        is_own = bool(glacier.bed_row) and row.name == glacier.name
        try:
            surface = exposed_beds.read_date_surface(row, get_fetched(row).dem, first, settings.inputs)
            offset = exposed_beds.estimate_datum_offset(first, surface, first_row.name)
        except InputError as error:
            if is_own:
                raise
            errors.append(f"The DEM of `{row.name}` was not used to find exposed bed: {error}")
            continue
        beds.append(exposed_beds.find_exposed_bed(first, surface, offset.metres, offset.scatter_m))
        if is_own:
            own = exposed_beds.remove_datum_offset(own, offset, first_row.name)
            surface = exposed_beds.read_date_surface(first_row, get_fetched(first_row).dem, own, settings.inputs)
            other = own, exposed_beds.find_exposed_bed(own, surface, 0, offset.scatter_m)
    if errors:
        first = replace(first, cautions=first.cautions | {"Another date not used": " ".join(errors)})
    return Series(first, exposed_beds.merge_exposed_beds(beds) if beds else None, other)
