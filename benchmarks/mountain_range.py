"""A synthetic range with `--regional`, through the Slurm profile, with a job of each rule cancelled on the way.

Run it on a cluster, or as root through tests/slurm/with-slurm. Its arguments are the numbers of glaciers.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from threading import Event, Thread

import pandas as pd
from commands import measure_disk_use, time_command
from playwright.sync_api import sync_playwright
from sheets import write_range

RULES = ("prepare", "train", "publish", "assemble_tiles", "summary")
POLLING = ("--slurm-init-seconds-before-status-checks", "5")
"""The profile's 60 s would hide the work behind waiting."""


def cancel_jobs(directory: Path, cancelled: set[str], finished: Event) -> None:
    """Cancel the first running job of each rule, among those that were submitted from within `directory`."""
    while not finished.wait(3):
        command = ["squeue", "--me", "--noheader", "--states=R", "--format=%i %k %Z"]
        for job, rule, origin in re.findall(r"(\d+) rule_(\S+) (.*)", subprocess.check_output(command, text=True)):
            if (rule := rule.partition("_wildcards")[0]) not in cancelled and Path(origin).is_relative_to(directory):
                subprocess.run(["scancel", job], check=False)
                cancelled.add(rule)


def time_index(path: Path) -> float:
    """Return the seconds until the table is filled and the map is drawn."""
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        began = time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_function("glacierMap.visible.length > 0")
        return time.perf_counter() - began


def run_range(directory: Path, count: int) -> None:
    sheet, out, cancelled, finished = write_range(directory, count), directory / "results", set[str](), Event()
    Thread(target=cancel_jobs, args=[directory, cancelled, finished], daemon=True).start()
    usage = time_command("icebed", "run", sheet, "--regional", "--profile", "slurm", *POLLING, directory=directory)
    finished.set()
    table, (megabytes, file_count) = pd.read_csv(out / "summary.csv"), measure_disk_use(out)
    print(f"{(table.status == 'ok').sum()} of {count} glaciers, {table.area_km2.sum():.0f} km², submitted in {usage}")
    print(f"Cancelled once: {sorted(cancelled)}")
    print(f"{megabytes:.0f} MB in {file_count} files, of which region/ has {measure_disk_use(out / 'region')}")
    for rule in RULES:
        logs = "".join(path.read_text() for path in out.glob(f".icebed/logs/**/{rule}*.log"))
        jobs = pd.DataFrame(re.findall(r"Done in (\S+) core-s and (\d+) MB", logs), dtype=float)
        print(
            f"{rule:15} {len(jobs):3} jobs, {jobs[0].sum():5.0f} core-s, longest {jobs[0].max():3.0f}, {jobs[1].max()} "
            "MB"
        )
    print(
        f"index.html has {(out / 'index.html').stat().st_size / 1e6:.1f} MB, and opens in "
        f"{time_index(out / 'index.html'):.1f} s"
    )


if __name__ == "__main__":
    for argument in sys.argv[1:] or ["1000", "10000"]:
        with tempfile.TemporaryDirectory(dir=Path.cwd()) as name:
            run_range(Path(name), int(argument))
