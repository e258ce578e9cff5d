"""`icebed check`: every problem of a sheet's inputs, before anything is queued."""

import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from icebed.batch.planning import read_glaciers
from icebed.batch.store import Failure, call_or_capture_failure, log
from icebed.cli.caution_summary import print_cautions
from icebed.cli.run import read_config
from icebed.environment import use_own_proj_data
from icebed.formatting import pluralize
from icebed.geometry.sections import build_layout
from icebed.inputs.outline import read_outline
from icebed.inputs.radar.soundings import read_soundings
from icebed.inputs.rasters import USUAL_NAMES, find_tiles
from icebed.inputs.sheet import Glacier
from icebed.inputs.vectors import parse_crs_cell, read_features
from icebed.settings import Settings, resolve_settings
from icebed.sites.fetching import fetch_rows
from icebed.sites.series import load_series


def find_problems(
    glacier: Glacier, settings: Settings, radar_read: dict[str, None], cautions: dict[str, str]
) -> list[str]:
    """Each file by itself, then all of them together. Nothing but an RGI outline is fetched.

    `radar_read` gains a line on what was read from the radar file, and `cautions` those of the inputs, by kind.
    """
    limits = settings.inputs
    readers: list[Callable[[], object]] = [partial(read_outline, glacier, limits.max_vertices)]
    for column in USUAL_NAMES:
        if isinstance(cell := getattr(glacier, column), str):
            readers += [
                partial(_read_headers, source, column, glacier)
                for source in cell.split("|")
                if source in glacier.list_sources()
            ]
    if glacier.gpr in glacier.list_sources():
        readers.append(lambda: radar_read.setdefault(read_soundings(glacier, limits.max_points).describe()))
    if glacier.sections:
        readers.append(partial(read_features, Path(glacier.sections), dimension=1))

    def check_together() -> None:
        series = load_series(glacier, fetch_rows(glacier, settings), settings)
        site = series.other[0] if series.other else series.first
        cautions.update(site.cautions)
        if glacier.sections:
            build_layout(site, glacier.sections, settings.geometry)

    found = [call_or_capture_failure(glacier.name, reader) for reader in readers]
    if not glacier.needs_fetch and not any(isinstance(outcome, Failure) for outcome in found):
        found = [call_or_capture_failure(glacier.name, check_together)]
    return [f"{glacier.name}: {outcome.message}" for outcome in found if isinstance(outcome, Failure)]


def _read_headers(source: str, column: str, glacier: Glacier) -> None:
    find_tiles(source, column, parse_crs_cell(glacier.dem_crs, "dem_crs"))


def run_command(options: Namespace, _rest: list[str]) -> int:
    settings = resolve_settings(read_config(options))
    glaciers = read_glaciers(options.sheet, settings)
    use_own_proj_data()
    threadpool_limits(1)
    log.disabled = True
    radar_read: dict[str, None] = {}
    progress = tqdm(glaciers, unit=" glaciers", leave=False, disable=None)
    cautions: dict[str, dict[str, str]] = {glacier.name: {} for glacier in glaciers}
    found = [find_problems(glacier, settings, radar_read, cautions[glacier.name]) for glacier in progress]
    for line in radar_read:
        print(line)
    print_cautions({name: list(texts) for name, texts in cautions.items()}, lambda name, kind: cautions[name][kind])
    for messages in filter(None, found):
        print(*messages, sep="\n", file=sys.stderr)
    cautioned = f", {count:,} with cautions" if (count := sum(map(bool, cautions.values()))) else ""
    print(f"{found.count([])} of {len(glaciers)} glaciers are ready{cautioned}.")
    if waiting := sum(glacier.needs_fetch for glacier in glaciers):
        print(
            "Read, but not laid on a DEM until Copernicus GLO-30 or a published source is fetched: "
            f"{pluralize(waiting, 'glacier')}."
        )
    return int(any(found))
