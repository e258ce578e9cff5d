"""Numbers as they are shown to people."""

from collections.abc import Mapping, Sequence
from math import floor, isfinite, log10
from typing import Any


def format_number(value: Any, digits: int = 3) -> str:
    """A number to a few significant digits with no exponent; a dash for none."""
    if not isinstance(value, float):
        return "–" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
    if not isfinite(value):
        return "–"
    return f"{value:,.{max(digits - 1 - floor(log10(abs(value))), 0) if abs(value) > 1e-9 else 0}f}".replace("-", "−")


def format_with_error(value: float, error: float) -> str:
    """Both to the second significant digit of the error."""
    decimals = _count_decimal_decimals(error)
    return f"{value:,.{decimals}f} ± {error:,.{decimals}f}".replace("-", "−")


def format_with_interval(figures: Mapping[str, Any], name: str = "volume") -> str:
    """A volume with its 90% interval, all to the second significant digit of its error."""
    value, error, low, high = (float(figures[f"{name}{part}_km3"]) for part in ("", "_error", "_p05", "_p95"))
    decimals = _count_decimal_decimals(error)
    return f"{value:,.{decimals}f} km³ ({low:,.{decimals}f} to {high:,.{decimals}f})"


def _count_decimal_decimals(error: float) -> int:
    return max(1 - floor(log10(error)), 0) if error > 0 else 2


def describe_overlap(overlapping_km2: float, area_km2: float) -> str:
    """What to say beside a total, if its outlines overlap by more than slivers."""
    if overlapping_km2 <= 1e-3 * area_km2:
        return ""
    return (
        f"The outlines overlap: {format_number(overlapping_km2)} km² lies in more than one and is counted again. "
        "If two rows are dates of one glacier, give one the other's name in `bed_from`."
    )


def pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def format_degrees(place: Sequence[float]) -> str:
    """A longitude and a latitude, as on a map."""
    lon, lat = place
    return f"{abs(lat):.4f}° {'NS'[lat < 0]}, {abs(lon):.4f}° {'EW'[lon < 0]}"
