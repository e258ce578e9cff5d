"""Do the suggested radar profiles beat random ones of the same length?

Only lines that a glacier's real radar covers can be tried. The radar along the chosen lines is given to the method,
and its volume and map are set against those from all the radar. Random lines come from the same candidates, and the
last is cut so that the length is the same. Plans of one to four profiles are pooled.
"""

from dataclasses import replace

import numpy as np
import shapely
from cases import get_pool, list_glaciers, load_case
from threadpoolctl import threadpool_limits

from icebed.arrays import Floats
from icebed.geometry.lines import resample_line
from icebed.methods.icebed.budget import CorrelatedBudget
from icebed.methods.icebed.targets import PhysicsGlacier
from icebed.products.survey_plan import choose_profiles, find_candidate_lines
from icebed.settings import Settings
from icebed.settings.options import Planning

PROFILES, TRIALS, MIN_COVERED = 4, 8, 0.6


def run_trial(name: str) -> Floats | None:
    """Squared relative errors of the volume and the map: a row for the suggested lines, and one for random ones."""
    threadpool_limits(1)
    settings, bare, full = Settings(), load_case(name, "none"), load_case(name, "all")
    prepared, unsurveyed = bare.run(settings, network=False)
    assert isinstance(prepared, PhysicsGlacier) and isinstance(unsurveyed.budget, CorrelatedBudget)
    reference, radar, reach = full.run(settings, network=False)[1].thickness, full.site.radar, prepared.physics.unit_m
    points = shapely.multipoints(radar.points)
    lines = find_candidate_lines(
        bare.site, unsurveyed.budget.error_model, Planning(candidates=200, steepest_degrees=35)
    )
    lines = [
        line
        for line in lines
        if shapely.dwithin(points, shapely.points(resample_line(line, 10)), reach).mean() > MIN_COVERED
    ]
    if len(lines) < 3 * PROFILES:
        return None

    def compute_errors(chosen: list[Floats]) -> tuple[float, float]:
        near = shapely.intersects_xy(
            shapely.union_all(shapely.buffer(shapely.linestrings(chosen), reach, cap_style="flat")), *radar.points.T
        )
        miss = (
            replace(bare, site=replace(bare.site, radar=radar[near])).run(settings, network=False)[1].thickness
            - reference
        )
        return float(miss.mean() / reference.mean()) ** 2, float(np.mean((miss / reference.mean()) ** 2))

    plan, random, squares = (
        choose_profiles(unsurveyed.budget.error_model, lines, Planning(profiles=PROFILES)),
        np.random.default_rng(0),
        [],
    )
    for count in range(1, PROFILES + 1):
        length = sum(profile.length_m for profile in plan[:count])
        by_chance = np.mean([compute_errors(draw_random_lines(lines, length, random)) for _ in range(TRIALS)], axis=0)
        squares.append([compute_errors([np.array(profile.line.coords) for profile in plan[:count]]), by_chance])
    return np.array(squares).mean(axis=0)


def draw_random_lines(lines: list[Floats], length: float, random: np.random.Generator) -> list[Floats]:
    chosen = []
    for start, end in random.permutation(np.array(lines)):
        if length > 0:
            own = float(np.hypot(*(end - start)))
            chosen.append((start + end) / 2 + np.outer([-0.5, 0.5], end - start) * min(length / own, 1))
            length -= own
    return chosen


def main() -> None:
    table = np.array([squares for squares in get_pool().map(run_trial, list_glaciers()) if squares is not None])
    for label, (volume, cells) in zip(("suggested", "random"), np.sqrt(table.mean(axis=0))):
        print(f"{label:10} RMS error of the volume {volume:.1%}, and of the map {cells:.1%} of the mean thickness")
    print(f"The volume is better on {(table[:, 0, 0] < table[:, 1, 0]).sum()} of {len(table)} glaciers.")


if __name__ == "__main__":
    main()
