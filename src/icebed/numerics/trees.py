"""The cheapest paths from one cell of a mask to all the others, and sums along them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from icebed.arrays import Floats, Indices, Mask
from icebed.numerics.stencils import CORNERS, SIDES, find_neighbours


@dataclass(frozen=True)
class PathTree:
    root: int
    parent: Indices
    """The cell before each on its path. The root's is itself."""

    def trace_path(self, cell: int) -> Indices:
        path = [cell]
        while path[-1] != self.root:
            path.append(self.parent[path[-1]])
        return np.array(path[::-1])

    def sum_from_root(self, values: Floats) -> Floats:
        """Over each cell's path, without the root."""
        total = np.where(np.arange(len(values)) == self.root, 0, values)
        for ancestor in self._ancestors:
            total = total + total[ancestor]
        return total

    def sum_from_leaves(self, values: Floats) -> Floats:
        """Over the cells whose paths pass through each cell."""
        total = values
        for ancestor in self._ancestors:
            total = total + np.bincount(ancestor, total * (ancestor != self.root), len(values))
        return np.where(np.arange(len(values)) == self.root, values.sum(), total)

    @cached_property
    def _ancestors(self) -> list[Indices]:
        """Each cell's ancestor 1, 2, 4 and so on steps back, so that a sum takes a few passes over whole arrays."""
        found = [self.parent]
        while (found[-1] != self.root).any():
            found.append(found[-1][found[-1]])
        return found


def find_cheapest_paths(mask: Mask, root: int, cost: Callable[[Indices, Indices, Floats], Floats]) -> PathTree:
    """Over a connected mask. `cost` is of steps, from their first and last cells and their lengths in cells."""
    linked = find_neighbours(mask, SIDES + CORNERS)
    way, start = np.nonzero(linked >= 0)
    end = linked[way, start]
    costs = cost(start, end, np.where(way < len(SIDES), 1, np.sqrt(2)))
    graph = sparse.csr_array((costs, (start.astype(np.int32), end.astype(np.int32))), (linked.shape[1],) * 2)
    parent = dijkstra(graph, indices=root, return_predecessors=True)[1]
    return PathTree(root=root, parent=np.where(parent < 0, root, parent))
