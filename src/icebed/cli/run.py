"""`icebed run`: Snakemake on the bundled Snakefile, with a progress bar and a closing summary."""

import csv
import io
import json
import re
import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from icebed.batch.workers import start_server
from icebed.exceptions import CorruptFileError, FailedResultsError, InputError
from icebed.files import BUNDLE, SNAKEFILE, STATE_DIRECTORY, compute_digest, write_text

if TYPE_CHECKING:
    from icebed.cli.monitor import Monitor

ROW_FLAGS = ("outline", "dem", "gpr", "prior", "velocity", "dhdt")
PASSTHROUGH_FLAGS = {"-n", "--dry-run", "--dryrun", "--unlock"}
"""With these, Snakemake's own output is the answer."""
PARTIAL_RUN_FLAGS = (*PASSTHROUGH_FLAGS, "--until", "-U", "--omit-from", "-O")
OWN_PROCESS_FLAGS = ("--sdm", "--software-deployment", "--deployment", "--use-", "--touch", "-t")
"""These need Snakemake's own local executor."""


def read_config(options: Namespace) -> dict[str, Any]:
    """The settings of the config files, of `--config` and of `--method`, checked."""
    from icebed.settings import merge_config, resolve_settings

    config: dict[str, Any] = {}
    for path in options.configfile:
        try:
            config = merge_config(config, dict(yaml.safe_load(path.read_bytes()) or {}))
        except (OSError, yaml.YAMLError, TypeError, ValueError) as error:
            raise InputError(f"{path} cannot be read as settings: {error}") from None
    for entry in options.config:
        name, _, value = entry.partition("=")
        try:
            config = merge_config(config, {name: yaml.safe_load(value)})
        except yaml.YAMLError as error:
            raise InputError(f"`--config {entry}` cannot be read: {error}") from None
    config |= {"method": options.method} if options.method else {}
    config |= {"published": True} if options.published else {}
    # Snakemake works in another directory.
    settings = resolve_settings(config).resolve_paths()
    mirrors = {name: getattr(settings.inputs, name) for name in config.get("inputs", {}) if name.endswith("_url")}
    paths = {"transfer": {"networks": settings.transfer.networks}, "region": {"catchments": settings.region.catchments}}
    return merge_config(config, paths | {"inputs": mirrors})


def run_command(options: Namespace, rest: list[str]) -> int:
    if not _uses_other_executor(options, rest) and not PASSTHROUGH_FLAGS & set(rest):
        start_server()  # It imports the jobs' libraries while Snakemake starts.
    config = read_config(options)
    output_directory = options.out = Path(options.out or str(config.get("out", "results"))).expanduser().resolve()
    if output_directory.is_file():
        raise InputError(f"{output_directory} is a file. Give `--out` a directory.")
    config |= {"glaciers": str(_resolve_sheet(options, config, output_directory))}
    config |= {"report": False} if options.no_report else {}
    config |= {"products": True} if options.products else {}
    config |= {"regional": True} if options.regional else {}
    monitor = run_workflow(config, options, rest)
    from icebed.cli.closing import print_results

    is_complete = monitor.has_error(FailedResultsError) or not monitor.status
    if not monitor.has_started and not monitor.show_log and monitor.messages[False]:
        print(*monitor.messages[False], sep="\n", file=sys.stderr)
    elif (
        monitor.has_started
        and is_complete
        and (output_directory / "summary.csv").exists()
        and not any(word.startswith(PARTIAL_RUN_FLAGS) for word in rest)
    ):
        print_results(output_directory)
    return monitor.status


def run_workflow(config: dict[str, Any], options: Namespace, rest: list[str]) -> Monitor:
    """Run Snakemake, and print any error. It works in the results directory, so that its metadata stays with them."""
    from icebed.cli.monitor import Monitor

    config_path = _write_request(options.out, json.dumps(config | {"out": str(options.out)}), ".json")
    arguments: list[Any] = [
        *rest,
        "--snakefile",
        SNAKEFILE,
        "--directory",
        options.out / STATE_DIRECTORY,
        "--configfile",
        config_path,
    ]
    if options.profile:
        arguments += ["--profile", BUNDLE / "profiles/slurm" if options.profile == "slurm" else options.profile]
    if _uses_other_executor(options, rest):
        arguments += ["--jobs", options.jobs] if options.jobs else []
        arguments += ["--cores", options.cores] if options.cores else []
    else:
        arguments += ["--cores", options.cores or options.jobs or "all"]
        arguments += [] if any(word.startswith(OWN_PROCESS_FLAGS) for word in rest) else ["--executor", "icebed"]
    while True:
        monitor = Monitor(show_log=options.log or bool(PASSTHROUGH_FLAGS & set(rest)))
        monitor.run_snakemake(list(map(str, arguments)))
        if not monitor.has_error(CorruptFileError):  # Otherwise the job has removed the file, so it is made again.
            break
    if monitor.status and not monitor.has_error(FailedResultsError):
        print(monitor.describe_errors(), file=sys.stderr)
    return monitor


def _uses_other_executor(options: Namespace, rest: list[str]) -> bool:
    return bool(options.profile) or any(word.startswith(("--executor", "-e")) for word in rest)


def _write_request(output_directory: Path, text: str, suffix: str) -> Path:
    """A file for Snakemake that is named by its content, so that no other command can change it under a run."""
    path = output_directory / STATE_DIRECTORY / "requests" / f"{compute_digest(text)}{suffix}"
    write_text(path, text)
    return path


def _resolve_sheet(options: Namespace, config: dict[str, Any], output_directory: Path) -> Path:
    from icebed.inputs.sheet import get_default_name, resolve_source

    files = {name: getattr(options, name) for name in ROW_FLAGS}
    if not any([*files.values(), options.id, options.name]):
        if not (sheet := options.sheet or config.get("glaciers")):
            raise InputError("Give a sheet, or one glacier with `--outline` or `--rgi`. `icebed run --help` says more.")
        return Path(sheet).expanduser().absolute()
    if options.sheet or not options.outline:
        raise InputError("Give either a sheet, or `--outline` or `--rgi` with the other flags of one glacier.")
    row = {"name": options.name or get_default_name(options.outline), "id": options.id}
    for name, cell in files.items():
        is_literal = not cell or (name == "dhdt" and re.fullmatch(r"[-+−\d.,]+", cell))
        row[name] = cell if is_literal else "|".join(resolve_source(Path.cwd(), name, part) for part in cell.split("|"))
    if not options.name and Path(row["outline"]).is_absolute():
        _check_default_name(row, output_directory)
    table = io.StringIO()
    csv.writer(table, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows([row, row.values()])
    return _write_request(output_directory, table.getvalue(), ".csv")


def _check_default_name(row: dict[str, Any], output_directory: Path) -> None:
    """A name that the user did not choose must not replace the results of another file, or of another of its rows."""
    from icebed.inputs.sheet import sanitize_directory_name

    directory = sanitize_directory_name(row["name"])
    summaries = (
        output_directory.glob(f"{directory}_*/summary.json")
        if row["id"] == "*"
        else [output_directory / directory / "summary.json"]
    )
    for path in summaries:
        try:
            earlier = json.loads(path.read_bytes())
            status, outline, picked = earlier["status"], earlier["row"]["outline"], earlier["row"].get("id")
        except OSError, ValueError, KeyError, TypeError:
            continue
        same = Path(outline).resolve() == Path(row["outline"]).resolve() and row["id"] in (picked, "*")
        if status == "ok" and not same:
            raise InputError(
                f"{path.parent} holds the results of {outline}{f' ({picked})' if picked else ''}. Give this glacier "
                f"another `--name`, or replace them with `--name {row['name']}`."
            )
