"""A possible trunk, and where the rest of the centreline tree lies relative to it."""

from __future__ import annotations

from dataclasses import dataclass

from ..graph import Floats
from ..skeleton.rooted import Nodes, RootedTree


@dataclass(frozen=True)
class Trunk:
    """A possible trunk, along a path of the tree.

    Attributes:
        path: its nodes.
        along: the distance to each of them.
        gauges: its radius at each of them, without aneurysms and narrowings.
        scale: the patient's size, where an adult is 1.
        places: for every node of the tree, the nearest place on the path.
        heights: for every node of the tree, the distance outside the wall.
    """

    tree: RootedTree
    path: Nodes
    along: Floats
    smoothed_radii: Floats
    scale: float
    places: Nodes
    heights: Floats

    @property
    def points(self) -> Floats:
        return self.tree.points[self.path]

    def gap_at(self, node: int) -> float:
        """How far a node's ball stands clear of the wall."""
        return max(float(self.heights[node] - self.tree.radii[node]), 0.0)

    def is_at_end(self, node: int) -> bool:
        place = self.places[node]
        return bool(min(self.along[place], self.along[-1] - self.along[place]) <= self.smoothed_radii[place])
