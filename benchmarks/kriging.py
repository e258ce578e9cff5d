"""The ordinary kriging of `haq2021` beside each of PyKrige's backends, on one core.

1,449 points on sections of a 15.5 km² glacier go onto its 155,000 cells of 10 m, estimate and variance, with one
variogram. Every backend is timed on all the cells, which takes some minutes.
"""

import time

import numpy as np
import shapely
from cases import PAPER_GLACIER
from pykrige.ok import OrdinaryKriging
from threadpoolctl import threadpool_limits

from icebed.kriging.ordinary import fit_variogram, krige_cells
from icebed.settings.calibration import Kriging
from icebed.synthetic import SNOUT

POINTS, CELLS, CHUNK, SPACING = 1449, 155_000, 20_000, 10


def main() -> None:
    threadpool_limits(1)
    glacier, grid = PAPER_GLACIER, PAPER_GLACIER.build_grid(SPACING, 0)
    cells = grid.get_centres(grid.rasterize(glacier.build_outline()))[:CELLS]
    up, east = np.arange(5, glacier.length, SPACING), np.arange(-1500, 1500, SPACING)
    across = [np.column_stack([east, np.full(len(east), y)]) for y in np.linspace(0.07, 0.93, 10) * glacier.length]
    points = np.vstack([np.column_stack([glacier.compute_axis(up), up]), *across]) + SNOUT + 1.7
    points = points[shapely.contains_xy(glacier.build_outline(), *points.T)]
    points = points[np.linspace(0, len(points) - 1, POINTS).astype(int)]
    values = glacier.compute_thickness(points) + np.random.default_rng(0).normal(0, 2, POINTS)
    variogram = fit_variogram(points, values, Kriging())
    assert len(cells) == CELLS

    times = []
    for _ in range(3):
        began = time.perf_counter()
        estimate, variance = krige_cells(points, values, variogram, cells, SPACING)
        times.append(time.perf_counter() - began)
    print(f"icebed             {min(times):6.2f} s")

    model = OrdinaryKriging(
        *points.T, values, variogram.model, dict(zip(("psill", "range", "nugget"), variogram.parameters))
    )
    seconds = {}
    for backend in ("C", "loop", "vectorized"):
        # Each call inverts the system again. Only the last backend needs chunks, for its memory.
        chunks = np.array_split(cells, CELLS // CHUNK + 1) if backend == "vectorized" else [cells]
        began = time.perf_counter()
        theirs = np.hstack([model.execute("points", *chunk.T, backend=backend) for chunk in chunks])
        seconds[backend] = time.perf_counter() - began
        print(f"PyKrige {backend:10} {seconds[backend]:6.2f} s", flush=True)
    worst = np.abs([estimate - theirs[0], np.sqrt(variance) - np.sqrt(theirs[1])]).max(axis=1) / theirs[0].mean()
    print(
        f"Worst cell, as a fraction of the mean thickness: estimate {worst[0]:.3%}, standard deviation {worst[1]:.3%}"
    )
    if worst.max() > 0.01:
        raise SystemExit("The maps differ by over 1%.")
    print(f"speed-up: {min(seconds.values()) / min(times):.1f}")


if __name__ == "__main__":
    main()
