"""The `icebed` command. It imports what a subcommand needs only once that is chosen."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from icebed import __version__
from icebed.exceptions import INTERRUPTED, InputError, format_os_error


def build_parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="icebed", description="A glacier's ice thickness, bed and volume, with errors.")
    top.add_argument("--version", action="version", version=f"icebed {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, does: str, more: str | None = None) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=does, description=f"{does.capitalize()}.", epilog=more, allow_abbrev=False
        )

    demo = add_command("demo", "run the built-in glacier in ./icebed-demo")
    run = add_command(
        "run",
        "estimate the glaciers of a sheet, or one glacier",
        "Other arguments go to Snakemake, such as -n for a dry run, or the targets `basins` and `studies`.",
    )
    check = add_command("check", "read every input of a sheet and list all the problems")
    report = add_command("report", "make the reports that a run of over 100 glaciers leaves until they are wanted")
    report.add_argument("out", type=Path, metavar="RESULTS", help="the directory of a finished run")
    report.add_argument("names", nargs="*", metavar="NAME", help="default: every glacier")
    report.add_argument("--no-pages", action="store_true", help="write only the lakes, the next survey and layers.nc")
    report.add_argument("--cores", "-c", type=int, metavar="N", help="default: all")
    add_command("init", "write a Snakefile, a config, a sheet and profiles in this directory")
    run.add_argument("sheet", nargs="?", type=Path, help="a table with a row for each glacier")
    check.add_argument("sheet", type=Path)
    one = run.add_argument_group("one glacier, with no sheet")
    one.add_argument("--outline", metavar="FILE")
    one.add_argument("--rgi", dest="outline", metavar="ID", help="an RGI 6 or 7 id or region, in place of a file")
    one.add_argument("--dem", metavar="FILE", help="default: fetch Copernicus GLO-30")
    one.add_argument("--gpr", metavar="FILE", help="measured thickness, or glathida")
    one.add_argument("--prior", metavar="MAPS", help="thickness rasters, consensus or millan, separated by |")
    one.add_argument("--velocity", metavar="FILE", help="surface speed, or millan or itslive")
    one.add_argument("--dhdt", metavar="FILE", help="rate of height change, or hugonnet")
    one.add_argument("--id", help="which feature of the outline file")
    one.add_argument("--name", help="default: the outline file's")
    for each in (run, check):
        each.add_argument(
            "--configfile", "--configfiles", nargs="+", type=Path, default=[], metavar="FILE", help="settings"
        )
    for each in (run, demo, check):
        each.add_argument("--config", "-C", nargs="+", default=[], metavar="NAME=VALUE", help="single settings")
        each.add_argument("--method", choices=["icebed", "haq2021"], help="default: icebed")
        each.add_argument("--published", action="store_true", help="use every published source that covers a glacier")
    for each in (run, demo):
        each.add_argument("--out", type=Path, metavar="DIR", help="the results directory; default: results")
        each.add_argument("--cores", "-c", metavar="N", help="default: all")
        each.add_argument("--jobs", "-j", metavar="N", help="on a cluster, the most jobs; else the same as --cores")
        each.add_argument("--no-report", action="store_true", help="draw no pages or figures")
        each.add_argument("--products", action="store_true", help="write lakes and layers.nc even with no report")
        each.add_argument("--regional", action="store_true", help="write tiles, and no directory for each glacier")
        each.add_argument("--profile", help="`slurm`, or the directory of a Snakemake profile")
        each.add_argument("--log", action="store_true", help="show Snakemake's own log instead of a progress bar")
    return top


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    options, rest = build_parser().parse_known_args(arguments)
    sheet = options.sheet if options.command == "run" else None
    if sheet and not sheet.suffix and not sheet.exists() and (options.outline or options.configfile or options.config):
        # Not a sheet, but a target or the value of one of Snakemake's options.
        rest, options.sheet = [word for word in arguments if word in rest or word == str(sheet)], None
    if rest and options.command not in ("run", "demo"):
        build_parser().error(f"unrecognized arguments: {' '.join(rest)}")
    starter = {"demo": "run_demo", "init": "init_project"}.get(options.command)
    module, function = ("starters", starter) if starter else (options.command, "run_command")
    try:
        return getattr(import_module(f"icebed.cli.{module}"), function)(options, rest)
    except InputError as error:
        print(error, file=sys.stderr)
        return 1
    except OSError as error:
        print(format_os_error(error, getattr(options, "out", None) or Path.cwd()), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(INTERRUPTED, file=sys.stderr)
        return 130
