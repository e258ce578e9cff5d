"""Each feature on a small and a large input, through Snakemake, the command line and Python, then the largest inputs.

All have their default settings, and compiled code in the cache. Words given choose the rows.
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import rioxarray  # noqa: F401 (it adds `.rio`)
from cases import PAPER_GLACIER
from commands import time_command
from sheets import (
    OETZTAL,
    SAMPLES,
    SOUTH_GLACIER,
    SheetCells,
    write_icefield,
    write_papers_case,
    write_range,
    write_sheet,
)

import icebed
from icebed.files import SNAKEFILE

BALTORO: SheetCells = {
    "name": "baltoro",
    "outline": SAMPLES / "baltoro/baltoro_wgs84.shp",
    "dem": SAMPLES / "baltoro/baltoro_srtm_clip.tif",
}
CHHOTA_SHIGRI: SheetCells = {
    "name": "chhota",
    "outline": SAMPLES / "chhota_shigri_50m/outline.gpkg",
    "dem": SAMPLES / "chhota_shigri_50m/dem.tif",
    "velocity": SAMPLES / "chhota_shigri_50m/velocity.tif",
    "prior": "|".join(str(SAMPLES / f"chhota_shigri_50m/{name}.tif") for name in ("consensus", "millan")),
}
ICEFIELD_OUTLINES, DENSE_POINTS = 121, 100_000
IN_MEMORY = """import icebed, json, sys
rows, settings, result = *map(json.loads, sys.argv[1:]), None
for row in rows:
    result = icebed.estimate(**row | {"bed_from": row.get("bed_from") and result}, settings=settings, cores=2)"""
AS_PER_SHEET = "import icebed, json, sys; icebed.run(*sys.argv[2:], settings=json.loads(sys.argv[1]), cores=2)"


class Feature(NamedTuple):
    label: str
    small: list[SheetCells]
    large: list[SheetCells]
    settings: dict[str, Any] = {}  # noqa: RUF012
    targets: tuple[str, ...] = ()


def list_features(directory: Path) -> list[Feature]:
    bare, icefield = SOUTH_GLACIER | {"gpr": None}, write_icefield(directory / "icefield", ICEFIELD_OUTLINES)
    dense = write_papers_case(directory / "paper") | {"gpr": write_dense_radar(directory / "dense.csv")}

    def build_date_rows(row: SheetCells) -> list[SheetCells]:
        return [row, row | {"name": "later", "bed_from": row["name"]}]

    def build_known_mean_rows(row: SheetCells, metres: float) -> list[SheetCells]:
        return [row | {"mean_thickness": metres}]

    return [
        Feature("No radar", [bare], [BALTORO]),
        Feature("Radar", [SOUTH_GLACIER], [dense]),
        Feature("`haq2021`", [SOUTH_GLACIER], [BALTORO], {"method": "haq2021"}),
        Feature("`mean_thickness`", build_known_mean_rows(bare, 70), build_known_mean_rows(BALTORO, 200)),
        Feature("Priors and speed", [CHHOTA_SHIGRI], [BALTORO | {"prior": write_prior(directory / "prior.tif")}]),
        Feature("`bed_from`", build_date_rows(bare), build_date_rows(BALTORO)),
        Feature("`studies`", [bare], [BALTORO], targets=("studies",)),
        Feature("Touching outlines", [OETZTAL], [icefield]),
        Feature("`regional`", [OETZTAL], [icefield], {"regional": True}),
        Feature("`basins`, with 5 draws", [bare], [icefield], {"basins": {"draws": 5}}, ("basins",)),
        Feature(
            "Transfer", [SOUTH_GLACIER, bare | {"name": "bare"}], [dense, icefield], {"transfer": {"from_sheet": True}}
        ),
    ]


def write_prior(path: Path) -> Path:
    """Write a thickness map of Baltoro."""
    icebed.estimate(str(BALTORO["outline"]), str(BALTORO["dem"])).thickness.rio.to_raster(path)
    return path


def write_dense_radar(path: Path) -> Path:
    grid, random = PAPER_GLACIER.build_grid(10, 0), np.random.default_rng(0)
    cells = grid.get_centres(grid.rasterize(PAPER_GLACIER.build_outline()))
    points = random.permutation(cells)[:DENSE_POINTS] + random.uniform(-4, 4, (DENSE_POINTS, 2))
    thickness = PAPER_GLACIER.compute_thickness(points) + random.random(DENSE_POINTS)
    pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "thickness": thickness}).to_csv(path, index=False)
    return path


def list_interfaces(feature: Feature, rows: list[SheetCells], directory: Path) -> Iterator[list[Any]]:
    """Python is `icebed.estimate`, which writes no files, wherever that can do the work."""
    sheet, config = write_sheet(directory / "sheet.tsv", rows), directory / "config.json"
    config.write_text(json.dumps(feature.settings | {"glaciers": str(sheet)}))
    yield [
        "snakemake",
        *feature.targets,
        "--snakefile",
        SNAKEFILE,
        "--executor",
        "icebed",
        "-c",
        "all",
        "--configfile",
        config,
    ]
    yield ["icebed", "run", sheet, *feature.targets, "--configfile", config]
    if feature.targets or "transfer" in feature.settings or any("id" in row for row in rows):
        yield ["python", "-c", AS_PER_SHEET, json.dumps(feature.settings), sheet, *feature.targets]
    else:
        yield ["python", "-c", IN_MEMORY, json.dumps(rows, default=str), json.dumps(feature.settings)]


def list_other_commands(directory: Path) -> Iterator[tuple[str, list[Any]]]:
    """Inputs are made just before the rows that need them."""
    south, baltoro = (write_sheet(directory / f"{row['name']}.tsv", [row]) for row in (SOUTH_GLACIER, BALTORO))
    yield "`icebed check`, South Glacier", ["check", south]
    yield "South Glacier, `--no-report`", (run := ["run", south, "--no-report", "--out", "south"])
    yield "The same, with nothing to do", run
    yield "Baltoro at 10 m", ["run", baltoro, "--config", "inputs={spacing_m: 10}", "--out", "fine"]
    icefield = write_sheet(directory / "icefield.tsv", [write_icefield(directory / "on_demand", ICEFIELD_OUTLINES)])
    yield "On demand: the icefield's run", ["run", icefield, "--out", "ice"]
    yield "On demand: one report", ["report", "ice", "ice_0060"]
    yield "On demand: all its lakes and layers.nc", ["report", "ice", "--no-pages"]
    for count in (2000, 20_000):
        sheet = write_range(directory / str(count), count, with_dems=False)
        yield f"A dry run of {count:,} glaciers on Slurm's profile", ["run", sheet, "-n", "--profile", "slurm"]


def main(words: list[str]) -> None:
    def is_selected(label: str) -> bool:
        return not words or any(word in label for word in words)

    def format_seconds(command: list[Any]) -> str:
        shutil.rmtree(directory / "results", ignore_errors=True)
        return f"{time_command(*command, directory=directory).wall_s:.1f}"

    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        print("| Seconds: Snakemake / command line / Python | Small | Large |\n|---|---|---|")
        for feature in list_features(directory):
            if is_selected(feature.label):
                format_seconds(next(list_interfaces(feature, feature.small, directory)))  # This fills the cache.
                sizes = (
                    map(format_seconds, list_interfaces(feature, rows, directory))
                    for rows in (feature.small, feature.large)
                )
                print(f"| {feature.label} | {' | '.join(map(' / '.join, sizes))} |", flush=True)
        for label, command in list_other_commands(directory):
            if is_selected(label):
                print(f"{label:52} {time_command('icebed', *command, directory=directory)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
