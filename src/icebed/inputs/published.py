"""The public data that a cell of the sheet can name in place of a file."""

import re
from typing import NamedTuple

from icebed.settings.base import Strict

RGI_NAME = re.compile(r"(?P<prefix>RGI60|RGI2000-v7\.0-[GC])-(?P<region>0[1-9]|1\d)(?:[.-](?P<number>\d{5}))?", re.I)
"""The id of a glacier, or of its region."""
NAMES_BY_COLUMN = {
    "prior": ("consensus", "millan"),
    "velocity": ("millan", "itslive"),
    "dhdt": ("hugonnet",),
    "gpr": ("glathida",),
}


class Credit(NamedTuple):
    citation: str
    licence: str


CREDITS = {
    "consensus": Credit("Farinotti and others (2019), doi:10.3929/ethz-b-000315707", "CC BY-NC-SA 4.0"),
    "millan": Credit("Millan and others (2022), doi:10.6096/1007", "freely open, with no licence named"),
    "itslive": Credit("ITS_LIVE velocity mosaics, version 2, https://its-live.jpl.nasa.gov/#how-to-cite", "CC0 1.0"),
    "hugonnet": Credit("Hugonnet and others (2021), doi:10.6096/13", "no licence named"),
    "glathida": Credit(
        "GlaThiDa Consortium, Glacier Thickness Database, doi:10.5904/wgms-glathida-2019-03",
        "open for science and education, with citation",
    ),
    "rgi6": Credit("RGI Consortium (2017), Randolph Glacier Inventory 6.0, doi:10.7265/N5-RGI-60", "CC BY 4.0"),
    "rgi7": Credit("RGI 7.0 Consortium (2023), Randolph Glacier Inventory 7.0, doi:10.5067/f6jmovy5navz", "CC BY 4.0"),
}


class FetchedSource(Strict):
    column: str
    name: str
    paths: tuple[str, ...]
    """In the cache. There are none where the source does not cover the glacier."""


def is_source_name(column: str, text: str) -> bool:
    return bool(RGI_NAME.fullmatch(text)) if column == "outline" else text.lower() in NAMES_BY_COLUMN.get(column, ())


def format_credit(name: str) -> str:
    return "{} ({}).".format(*CREDITS[name])
