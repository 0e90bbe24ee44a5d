"""A possible trunk, and where the rest of the centreline tree lies relative to it."""

from __future__ import annotations

from dataclasses import dataclass

from ..graph import Floats, points_at
from ..skeleton.rooted import Nodes, RootedTree


@dataclass(frozen=True)
class Trunk:
    """A possible trunk: a path through the tree, and the position of every node relative to it.

    Attributes:
        path: its nodes.
        along: the arc length at each of them, in mm.
        smoothed_radii: its radius at each of them, with aneurysms and narrowings smoothed away.
        scale: the patient's size, where an adult is 1.
        places: for every node of the tree, the index of the nearest ball on the path.
        heights: for every node of the tree, the signed distance outside the wall.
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

    def at(self, distances: Floats) -> Floats:
        """Interpolate the path at these arc lengths."""
        return points_at(distances, self.along, self.points)

    def gap_at(self, node: int) -> float:
        """Return the gap between a node's ball and the wall, or 0 if they overlap."""
        return max(float(self.heights[node] - self.tree.radii[node]), 0.0)

    def is_at_end(self, node: int) -> bool:
        """Return whether a node lies beside the first or last radius of the trunk's length."""
        place = self.places[node]
        return bool(min(self.along[place], self.along[-1] - self.along[place]) <= self.smoothed_radii[place])
