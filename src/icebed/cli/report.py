"""`icebed report`: the last run again, with the reports or products of some glaciers as further targets."""

import json
from argparse import Namespace

from icebed.batch.plan import Plan
from icebed.cli.run import run_workflow
from icebed.exceptions import InputError
from icebed.files import STATE_DIRECTORY
from icebed.formatting import pluralize
from icebed.inputs.sheet import sanitize_directory_name


def run_command(options: Namespace, _rest: list[str]) -> int:
    output_directory = options.out = options.out.expanduser().resolve()
    try:
        saved = json.loads((output_directory / STATE_DIRECTORY / "plan.json").read_bytes())
        config = saved.get("config") or saved["settings"]  # The second is format 2's.
    except OSError, ValueError, KeyError:
        raise InputError(
            f"{output_directory} holds no run of icebed. Give the directory that has summary.csv, or run the sheet "
            "first."
        ) from None
    config |= {"products_for" if options.no_pages else "report_for": options.names or ["*"]}
    monitor = run_workflow(config, Namespace(**vars(options), profile=None, jobs=None, log=False), ["results"])
    if not monitor.status and (plan := Plan.load(output_directory)):
        if options.no_pages:
            print(
                "Wrote the lakes, next survey and layers.nc of "
                f"{pluralize(len(options.names or plan.order), 'glacier')} in {output_directory}."
            )
        else:
            page = (
                f"{sanitize_directory_name(options.names[0].rstrip('/'))}/report.html"
                if len(options.names) == 1
                else "index.html"
            )
            print(f"Report: {output_directory / page}")
    return monitor.status
