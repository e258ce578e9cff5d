"""Work on many points, a square of them at a time."""

from collections.abc import Callable

import numpy as np

from icebed.arrays import Floats, Indices
from icebed.numerics.groups import group_by_square


def map_tiles(function: Callable[[Indices], Floats], points: Floats, side: float, threads: int) -> Floats:
    """`function` of the indices in each tile gives (layers, points); dask runs the tiles and this joins them."""
    import dask.threaded

    tile = group_by_square(points, side)
    order = np.argsort(tile, kind="stable")
    parts = np.split(order, np.cumsum(np.bincount(tile))[:-1])
    graph = {f"tile-{i}": (function, part) for i, part in enumerate(parts)}
    results = dask.threaded.get(graph, list(graph), num_workers=threads)
    joined = np.empty((len(results[0]), len(points)))
    for part, result in zip(parts, results):
        joined[:, part] = result
    return joined
