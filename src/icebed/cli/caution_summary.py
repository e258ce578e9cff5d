"""Printing cautions: each one for a few glaciers, and grouped by kind for many."""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from icebed.exceptions import format_list
from icebed.formatting import pluralize

MAX_UNGROUPED_GLACIERS = 5


def print_cautions(kinds_by_name: Mapping[str, Sequence[str]], get_text: Callable[[str, str], str]) -> None:
    """Print to standard error. `get_text` takes a glacier's name and a kind, and is called only for what is printed."""
    names_by_kind = defaultdict(list)
    for name, kinds in kinds_by_name.items():
        for kind in dict.fromkeys(kinds):
            names_by_kind[kind].append(name)
    if len(kinds_by_name) <= MAX_UNGROUPED_GLACIERS:
        lines = [
            f"{name}: {get_text(name, kind)}" for name, kinds in kinds_by_name.items() for kind in dict.fromkeys(kinds)
        ]
    else:
        lines = [
            f"{kind}, in {pluralize(len(names), 'glacier')} ({format_list(names, 5)}).\n  {names[0]}: "
            f"{get_text(names[0], kind)}"
            for kind, names in sorted(names_by_kind.items(), key=lambda item: len(item[1]))
        ]
    sys.stdout.flush()
    for line in lines:
        print(f"Caution: {line}", file=sys.stderr)
