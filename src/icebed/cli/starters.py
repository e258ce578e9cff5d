"""`icebed demo` and `icebed init`."""

from argparse import Namespace
from pathlib import Path

from icebed.environment import use_own_proj_data
from icebed.exceptions import InputError, format_list
from icebed.files import BUNDLE, write_text
from icebed.output.ownership import replace_files

SHEET = """\
# One row a glacier, with paths relative to this file. `icebed check config/glaciers.tsv` tests it.
# `id` picks a feature of the outline file, or * for all. An empty `dem` fetches Copernicus GLO-30. `gpr` is optional.
name\toutline\tid\tdem\tgpr
# mera\t../data/mera.gpkg\t\t../data/dem.tif\t../data/radar.csv
"""
SNAKEFILE = """\
# icebed's workflow, from the installed package. Rules of your own can follow, with its results as their inputs.
import icebed


include: str(icebed.SNAKEFILE)


rule project:
    default_target: True
    input:
        rules.all.input,
"""
COPIED_FILES = ("config/config.yaml", "profiles/default/config.yaml", "profiles/slurm/config.yaml")


def run_demo(options: Namespace, rest: list[str]) -> int:
    from icebed.cli.run import ROW_FLAGS, run_command
    from icebed.synthetic import ValleyGlacier

    use_own_proj_data()
    directory, glacier = Path("icebed-demo"), ValleyGlacier()
    files = glacier.encode_files() | {
        "glaciers.tsv": b"name\toutline\tdem\tgpr\ndemo\toutline.gpkg\tdem.tif\tradar.csv\n"
    }
    if not all((directory / name).exists() for name in files):
        replace_files(directory, files)
    print(f"A synthetic glacier of {glacier.compute_volume_km3():.3f} km³, with its inputs in {directory}.", flush=True)
    unset = dict.fromkeys((*ROW_FLAGS, "id", "name"))
    given: dict[str, object] = {
        "sheet": directory / "glaciers.tsv",
        "out": options.out or directory / "results",
        "configfile": [],
    }
    return run_command(Namespace(**vars(options) | unset | given), rest)


def init_project(_options: Namespace, _rest: list[str]) -> int:
    files = {name: (BUNDLE / name).read_text("utf-8") for name in COPIED_FILES}
    files |= {"config/glaciers.tsv": SHEET, "Snakefile": SNAKEFILE}
    if taken := [name for name in files if Path(name).exists()]:
        raise InputError(f"Nothing was written, since it would replace {format_list(taken)}.")
    for name, text in files.items():
        write_text(Path(name), text)
    print(f"Wrote {format_list(files)}. Add a row to the sheet, then:\n  icebed run --configfile config/config.yaml")
    return 0
