"""What `icebed run` prints at its end."""

import csv
import json
import shlex
import sys
from pathlib import Path

from icebed.batch.ledger import read_failures
from icebed.batch.plan import Plan
from icebed.batch.store import Store
from icebed.cli.caution_summary import print_cautions
from icebed.formatting import describe_overlap, format_with_interval, pluralize

MAX_LISTED = 20


def print_results(output_directory: Path) -> None:
    rows = _read_csv(output_directory / "summary.csv")
    done = [row for row in rows if row["status"] == "ok"]
    lines = sorted(done, key=lambda row: -float(row["volume_km3"]))[:MAX_LISTED]
    if len(done) > 1:
        total = _read_csv(output_directory / "region/totals.csv")[0]
        lines.append(total | {"name": f"All {pluralize(int(total['glaciers']), 'glacier')}"})
    if lines:
        listed = f" The {MAX_LISTED} largest of {len(done):,} are listed." if len(done) > MAX_LISTED else ""
        print(f"Volume of ice, with its 90% interval.{listed}")
    for row in lines:
        print(f"{row['name']:{max(len(line['name']) for line in lines)}}  {format_with_interval(row)}")
    if len(done) > 1 and (
        note := describe_overlap(float(lines[-1]["overlapping_area_km2"]), float(lines[-1]["area_km2"]))
    ):
        print(note)
    _print_cautions(output_directory, done)
    troubled = [row for row in rows if row["message"]]
    for row in troubled[:MAX_LISTED]:
        print(f"{'Incomplete' if row['status'] == 'ok' else 'Failed'}: {row['message']}", file=sys.stderr)
    if len(troubled) > MAX_LISTED:
        print(f"summary.csv has {pluralize(len(troubled) - MAX_LISTED, 'more message')}.", file=sys.stderr)
    if failed := len(rows) - len(done):
        print(f"{failed} of {len(rows)} failed. Correct the inputs and run again.", file=sys.stderr)
    _print_basins(output_directory)
    page = output_directory / rows[0]["folder"] / "report.html"
    page = page if len(rows) == 1 and page.exists() else output_directory / "index.html"
    if page.exists() and not all((output_directory / row["folder"] / "report.html").exists() for row in done):
        print(
            f"For a glacier's own report, lakes and layers.nc: icebed report {shlex.quote(str(output_directory))} NAME"
        )
    print(f"Report: {page}" if page.exists() else f"Results: {output_directory / 'summary.csv'}")


def _print_cautions(output_directory: Path, rows: list[dict[str, str]]) -> None:
    # summary.csv puts an apostrophe before text that starts like a formula, and no directory starts with one.
    directories = {row["name"]: row["folder"].removeprefix("'") for row in rows}
    plan = Plan.load(output_directory)

    def read_text(name: str, kind: str) -> str:
        key = directories[name]
        if plan and plan.settings.regional:
            summary = Store(plan.get_record_paths([key])[0])[key].summary
        else:
            summary = json.loads((output_directory / key / "summary.json").read_bytes())
        return summary["cautions"][kinds[name].index(kind)]

    kinds = {row["name"]: list(filter(None, row["caution_kinds"].split(" | "))) for row in rows}
    print_cautions(kinds, read_text)


def _print_basins(output_directory: Path) -> None:
    if not (plan := Plan.load(output_directory)):
        return
    for name in plan.batches:
        for message in read_failures(plan.get_ledger_path(name, "studies")).values():
            print(f"Incomplete: {message}", file=sys.stderr)
    for name, (directory, _) in plan.basins.items():
        path = output_directory / directory / "basin.json"
        if not plan.get_ledger_path(name).exists():
            continue
        if (basin := json.loads(path.read_bytes()))["status"] != "ok":
            print(basin["message"], file=sys.stderr)
            continue
        print(f"Basin: {path.with_suffix('.nc')}")
        if area := basin["ice_not_estimated_km2"]:
            print(f"  It has no bed under {area:.3g} km² of ice that failed or is not in the group.")
        if area := basin["beyond_dem_km2"]:
            print(f"  It has no terrain on {area:.3g} km² that the DEMs do not reach.")


def _read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))
