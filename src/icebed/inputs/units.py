"""Units, as headers and tags spell them."""

import re
from typing import NamedTuple

FOOT_M = 0.3048
METRES = {"m": 1, "masl": 1, "dm": 0.1, "cm": 0.01, "mm": 0.001, "km": 1000, "ft": FOOT_M}
TIMES = {"ns", "us", "μs", "ms", "s", "nsec", "usec", "nanoseconds", "microseconds", "twt", "twtt"}
SPELLINGS = {
    r"met(er|re)s?": "m",
    r"decimet(er|re)s?": "dm",
    r"centimet(er|re)s?": "cm",
    r"millimet(er|re)s?": "mm",
    r"kilomet(er|re)s?": "km",
    r"feet|foot": "ft",
    r"percent|pct|perc": "%",
    r"degrees?|dd": "deg",
}
UNITS = {*METRES, *TIMES, "%", "deg"}
PER_YEAR = {r"a|y|yr|years?|annum": 1, r"months?": 12, r"d|days?": 365.25, r"s|sec|seconds?": 365.25 * 86400}


def normalize_unit(word: str) -> str:
    """The usual spelling of a unit, or nothing for another word."""
    short = next((unit for pattern, unit in SPELLINGS.items() if re.fullmatch(pattern, word)), word)
    return short if short in UNITS else ""


class UnitTag(NamedTuple):
    metres: float | None
    """Of its unit of length, or of water for a mass per area. None where it names neither."""
    per_year: float | None
    """The number of its periods in a year: None where it names no period, and 0 for one that is not known."""
    is_ice: bool
    """Whether it is of ice, as opposed to water."""


def parse_unit_tag(tag: str) -> UnitTag:
    """Parse a raster's unit, such as `US survey foot`, `m d-1` or `mm w.e. / yr`."""
    text = re.sub(r"[\s^*{}()\[\]_.]+", " ", tag.lower().replace("⁻", "-").replace("¹", "1").replace("²", "2"))
    words = re.findall(r"[a-z]+", re.sub(r"we\b|\b(us)(?=f)|(?<=ft)us\b", " ", text))
    lengths = (0.001 if word == "kg" else METRES.get(normalize_unit(word)) for word in words)
    per_year = None
    if period := re.search(r"(?:/|per |^\w+ (?:w e |of water )?a (?!s l))\s*([a-z]+)\s*$|([a-z]+) ?-1\s*$", text):
        per_year = next((count for name, count in PER_YEAR.items() if re.fullmatch(name, period[1] or period[2])), 0)
    return UnitTag(next(filter(None, lengths), None), per_year, bool(re.search(r"\bice\b|\bi ?e\b", text)))
