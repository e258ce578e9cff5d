"""Contradictions within a radar file: depths at a wave speed that ice cannot have, and rounded coordinates."""

import numpy as np

from icebed.arrays import Floats
from icebed.exceptions import InputError
from icebed.inputs.radar.columns import Column
from icebed.numerics.statistics import compute_correlation

NANOSECONDS = {"ns": 1, "nsec": 1, "nanoseconds": 1, "us": 1e3, "μs": 1e3, "usec": 1e3, "microseconds": 1e3, "s": 1e9}
ICE_WAVE_SPEEDS = (0.14, 0.24)
"""In m/ns, from wet ice to dry firn."""
ONE_WAY_SPEEDS = (0.31, 0.4)
"""What the wave speed of ice appears to be if one-way times are taken as two-way."""
SOIL_WAVE_SPEEDS = (0.09, 0.135)
"""The defaults of radar software."""
DEGREE_STEPS = {
    1: "whole degrees",
    0.1: "one decimal",
    1 / 60: "whole minutes",
    0.01: "two decimals",
    0.001: "three decimals",
    1 / 3600: "whole seconds",
    0.0001: "four decimals",
}
METRES_PER_DEGREE = 111_000


def check_wave_speed(values: dict[str, Floats], roles: dict[str, Column], source: str) -> None:
    """Raise if the depths were converted from the table's travel times at a speed that excludes ice and firn."""
    speed = _compute_wave_speed(values, roles)
    if speed is None or any(low <= speed <= high for low, high in (ICE_WAVE_SPEEDS, ONE_WAY_SPEEDS)):
        return
    time = f"`thickness={roles['travel_time'].header}`" if "travel_time" in roles else "the two-way travel time"
    raise InputError(
        f"{source}: `{roles['thickness'].header}` in metres implies a wave speed of {speed:.3g} m/ns, and that of ice "
        f"is 0.168. Convert the depths again, or set `gpr_columns` to {time} and `gpr_unit` to ns. If they are not "
        "metres, set `gpr_unit` to their unit."
    )


def _compute_wave_speed(values: dict[str, Floats], roles: dict[str, Column]) -> float | None:
    """Return it in m/ns. Where the file gives no unit for it, only the default speed of soil is recognised."""
    depth, time = values["thickness"], values["travel_time"]
    known = np.isfinite(depth) & np.isfinite(time) & (depth > 0)
    if known.sum() > 2 and compute_correlation(np.nan_to_num(depth), np.nan_to_num(time), known) > 0.99:
        speed = 2 * float(depth[known].std() / time[known].std())
        if nanoseconds := NANOSECONDS.get(roles["travel_time"].unit):
            return speed / nanoseconds
    elif np.isfinite(stated := values["wave_speed"]).any() and np.nanmin(stated) == np.nanmax(stated) > 0:
        speed = float(np.nanmax(stated))
    else:
        return None
    speed /= 1000 ** round(np.log(speed / 0.1) / np.log(1000))
    return speed if SOIL_WAVE_SPEEDS[0] <= speed <= SOIL_WAVE_SPEEDS[1] else None


def check_coordinate_precision(degrees: Floats, max_step_m: float, path: object) -> None:
    """Raise if all the longitudes and latitudes are multiples of a step that exceeds `max_step_m`."""
    degrees = degrees[np.isfinite(degrees)]
    for step, described in DEGREE_STEPS.items():
        if (
            step * METRES_PER_DEGREE > max_step_m
            and len(degrees)
            and np.abs(degrees - step * np.round(degrees / step)).max() < 1e-8
        ):
            raise InputError(
                f"{path} has coordinates rounded to {described}, or {step * METRES_PER_DEGREE:,.0f} m, which cannot "
                "locate points on this glacier. Export them again with six decimals: a spreadsheet saves what it shows."
            )
