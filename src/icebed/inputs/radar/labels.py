"""The columns of a radar table that mark rows as bad, or as picks of a horizon other than the bed."""

import re
from collections.abc import Collection

import numpy as np

from icebed.arrays import Floats
from icebed.exceptions import InputError, format_list
from icebed.inputs.cells import MISSING, is_number
from icebed.inputs.raw_tables import Cells

_SUFFIX = r"(.?(picks?|points?|horizons?|reflect(or|ion)s?|layers?|depths?|interface))?.?\d*"
BAD_LABEL = re.compile(rf"(bad|err(or|oneous)?|invalid|limited.*|reject(ed)?|suspect|doubt(ful)?|poor){_SUFFIX}", re.I)
BED_LABEL = re.compile(
    rf"((ice|glacier).?)?(bed(.?rock)?|base|basal|bottom|rock|(fels|gletscher)?bett|untergrund){_SUFFIX}", re.I
)
OTHER_HORIZON_LABEL = re.compile(
    rf"(firn|snow|internal|englacial|isochrone?|cts|irh|(ice.?)?surface|water(.?table)?|debris){_SUFFIX}", re.I
)
"""Each pattern must match a whole label."""


def find_flagged_rows(cells: Cells, any_mark_is_bad: bool, column: str) -> Floats:
    """Return 1 for each bad row. GlaThiDa marks only those. Elsewhere 1 may mean good, so only words count."""
    marks = {cell for cell in set(cells) if cell.lower() not in MISSING}
    if not any_mark_is_bad and len(marks) > 1 and all(map(is_number, marks)):
        raise InputError(
            f"{column} holds numbers whose meaning is not stated. If all but 0 mark bad points, add `flag=` and its "
            "name to `gpr_columns`. To use every row, add `flag=none`."
        )
    bad = marks - {"0"} if any_mark_is_bad else set(filter(BAD_LABEL.fullmatch, marks))
    return np.array([cell in bad for cell in cells], float)


def find_other_horizon_rows(cells: Cells, is_named_in_sheet: bool, column: str) -> Floats:
    """Return 1 for each row that is labelled as another horizon, in a column that labels other rows as the bed."""
    labels = {cell for cell in set(cells) if cell.lower() not in MISSING}
    beds, others = (set(filter(pattern.fullmatch, labels)) for pattern in (BED_LABEL, OTHER_HORIZON_LABEL))
    if is_named_in_sheet:
        others = labels - beds if beds else others
    elif (beds or others) and (not beds or labels - beds - others):
        raise InputError(
            f"{column} holds {format_list(sorted(labels), 6)}, which may be horizons or only names. To use only the "
            "bed's rows, add `horizon=` and its name to `gpr_columns`. To use every row, add `horizon=none`."
        )
    return np.array([cell in others for cell in cells], float)


def check_table_titles(titles: Collection[str], path: object) -> None:
    """Raise if one worksheet or layer is named as the bed and another as some other horizon."""
    beds, others = (list(filter(pattern.fullmatch, titles)) for pattern in (BED_LABEL, OTHER_HORIZON_LABEL))
    if beds and others:
        raise InputError(
            f"{path} has `{beds[0]}` and `{others[0]}`, which may be two horizons or two parts of the glacier. Name "
            f"the bed's in the `gpr` cell, as in `{path}:{beds[0]}`, or rename the other to use both."
        )
