"""The centreline tree as traced (`Skeleton`), and in depth-first order from a chosen root (`RootedTree`)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...engine.compiled import kernel
from ..graph import Flags, Floats, norms, reroot

Nodes = NDArray[np.intp]

# An adult's aorta has about this radius. Radii are capped at it, so that an aneurysm cannot outweigh the trunk.
AORTA_RADIUS_MM = 13.0
# Radii are uncertain by this much. It is added to both terms of a ratio, which steadies that for thin vessels.
RADIUS_ERROR_MM = 1.0


@dataclass(frozen=True)
class Skeleton:
    """A forest of nodes on the axes of the vessels. Lengths are in mm.

    Attributes:
        radii: the radius of the largest inscribed ball at each node.
        area_radii: the radius of a circle with the area of the cross-section.
        is_tube: whether the cross-section is compact, unlike that of a ridge or a sheet.
        parents: the next node towards the root, or -1.
        pieces: each node's connected component of the mask, identified by the node at its deepest point.
        owners: for each sample of the lumen, the node that covers it, or -1 for debris.
    """

    points: Floats
    radii: Floats
    area_radii: Floats
    is_tube: Flags
    parents: Nodes
    pieces: Nodes
    owners: Nodes


@dataclass(frozen=True)
class RootedTree:
    """One tree of a skeleton, renumbered depth first from a root, which is node 0.

    A node's main child is the one with the largest `bulk_of` along its path to a tip, and comes first. So a subtree is
    a range of nodes, and so is the main path that follows main children from any node to a tip.

    Attributes:
        numbers: each node's number in the skeleton.
        stops: the subtree of node i is `range(i, stops[i])`.
        tips: the main path from node i runs through i, i + 1, ..., `tips[i]`.
        along: the distance from the root, in mm.
        bulk: the bulk of the main path from each node.
    """

    numbers: Nodes
    points: Floats
    radii: Floats
    area_radii: Floats
    is_tube: Flags
    parents: Nodes
    stops: Nodes
    tips: Nodes
    along: Floats
    bulk: Floats

    @classmethod
    def of(cls, skeleton: Skeleton, root: int) -> RootedTree:
        parents = skeleton.parents.copy()
        reroot(parents, np.array([root]), -1)
        along = np.where(parents < 0, 0.0, norms(skeleton.points - skeleton.points[parents]))
        bulk = bulk_of(along, skeleton.radii)
        children = np.argsort(parents, kind="stable")
        starts = np.searchsorted(parents[children], np.arange(len(parents) + 1))
        work = np.full((5, len(parents)), -1)
        count = _order_nodes(root, parents, children, starts, along, bulk, *work)
        outwards, places, sizes, lengths, _ = work
        order, here = np.empty(count, dtype=np.intp), np.arange(count)
        order[places[outwards[:count]]] = outwards[:count]
        return cls(
            numbers=order,
            points=skeleton.points[order],
            radii=skeleton.radii[order],
            area_radii=skeleton.area_radii[order],
            is_tube=skeleton.is_tube[order],
            parents=np.append(-1, places[parents[order[1:]]]),
            stops=here + sizes[order],
            tips=here + lengths[order],
            along=along[order],
            bulk=bulk[order],
        )

    def path_to(self, node: int) -> Nodes:
        """The nodes from the root to `node`."""
        return np.flatnonzero(self.stops[: node + 1] > node)

    def onward(self, node: int) -> slice:
        """Return the main path from `node` to its tip."""
        return slice(node, int(self.tips[node]) + 1)

    def node_after(self, node: int, distance: float) -> int:
        """Return the node `distance` mm along the main path from `node`, or the tip if that comes first."""
        return node + int(self.along[node : self.tips[node]].searchsorted(self.along[node] + distance))

    def steps(self, nodes: Nodes) -> Floats:
        """The distance of each of `nodes` from its parent."""
        steps: Floats = self.along[nodes] - self.along[np.maximum(self.parents[nodes], 0)]
        return steps

    def side_children(self) -> Nodes:
        """Return the nodes that are not their parent's main child. Each starts a side branch."""
        return np.flatnonzero(self.parents != np.arange(-1, len(self.parents) - 1))

    def in_subtrees(self, nodes: Nodes | Sequence[int]) -> Flags:
        """Flag `nodes` and all their descendants."""
        stops = np.zeros_like(self.stops)
        stops[nodes] = self.stops[nodes]
        is_beyond: Flags = np.maximum.accumulate(stops) > np.arange(len(stops))
        return is_beyond

    def leads_to(self, is_marked: Flags) -> Flags:
        """Flag the marked nodes and all their ancestors."""
        counts = np.append(0, np.cumsum(is_marked))
        leads_there: Flags = counts[self.stops] > counts[:-1]
        return leads_there


def bulk_of(steps: Floats, radii: Floats) -> Floats:
    """Return length × radius³, a measure of size by which a short trunk outweighs a long branch."""
    bulk: Floats = steps * np.minimum(radii, AORTA_RADIUS_MM) ** 3
    return bulk


@kernel
def _order_nodes(
    root: int,
    parents: Nodes,
    children: Nodes,
    starts: Nodes,
    along: Floats,
    bulk: Floats,
    outwards: Nodes,
    places: Nodes,
    sizes: Nodes,
    lengths: Nodes,
    main_children: Nodes,
) -> int:
    """Number the nodes depth first, and return their count.

    `along` is summed from the root outwards and `bulk` from the tips inwards, in place. The last five arrays receive
    the breadth-first order, and each node's new number, subtree size, steps to its tip and main child.
    """
    outwards[0], count, head = root, 1, 0
    while head < count:
        node = outwards[head]
        sizes[node], lengths[node] = 1, 0
        for child in range(starts[node], starts[node + 1]):
            outwards[count] = children[child]
            along[children[child]] += along[node]
            count += 1
        head += 1
    for head in range(count - 1, -1, -1):
        node, parent = outwards[head], parents[outwards[head]]
        if main_children[node] >= 0:
            bulk[node] += bulk[main_children[node]]
            lengths[node] = lengths[main_children[node]] + 1
        if parent >= 0:
            sizes[parent] += sizes[node]
            if main_children[parent] < 0 or bulk[node] > bulk[main_children[parent]]:
                main_children[parent] = node
    places[root] = 0
    for head in range(count):
        node = outwards[head]
        place = places[node] + 1 + (sizes[main_children[node]] if main_children[node] >= 0 else 0)
        for child in range(starts[node], starts[node + 1]):
            if children[child] == main_children[node]:
                places[children[child]] = places[node] + 1
            else:
                places[children[child]] = place
                place += sizes[children[child]]
    return count
