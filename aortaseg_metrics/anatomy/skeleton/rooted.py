"""The centreline tree, and its order as seen from one root."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...engine.compiled import kernel
from ..graph import Flags, Floats, norms

Nodes = NDArray[np.intp]

# An adult's aorta has about this radius. An aneurysm counts for no more, so that it cannot outweigh the trunk.
AORTA_RADIUS_MM = 13.0
# Radii are uncertain by this much, which a ratio of two thin ones must allow for.
RADIUS_ERROR_MM = 1.0


@dataclass(frozen=True)
class Skeleton:
    """Nodes along the middles of the vessels. Lengths are in mm.

    Attributes:
        radii: of the largest ball that fits at each node.
        calibres: the radius of a circle with the area of the vessel's section.
        is_tube: whether that section is compact, unlike that of a ridge or a sheet.
        parents: the next node towards the root, or -1.
        pieces: the connected piece of the mask that each node lies in, by the node at its deepest point.
        owners: for each sample of the lumen, the node that covers it, or -1 for debris.
    """

    points: Floats
    radii: Floats
    calibres: Floats
    is_tube: Flags
    parents: Nodes
    pieces: Nodes
    owners: Nodes


@dataclass(frozen=True)
class Rooted:
    """The nodes that are joined to one root, in depth-first order with the bulkiest child first.

    So the nodes beyond node i are those before `stops[i]`, and the bulkiest way onward runs from i to `tips[i]`.

    Attributes:
        numbers: each node's number in the skeleton.
        along: the distance from the root.
        bulk: of the way onward.
    """

    numbers: Nodes
    points: Floats
    radii: Floats
    calibres: Floats
    is_tube: Flags
    parents: Nodes
    stops: Nodes
    tips: Nodes
    along: Floats
    bulk: Floats

    @classmethod
    def of(cls, skeleton: Skeleton, root: int) -> Rooted:
        parents = hang_from(skeleton.parents.copy(), root, -1)
        along = np.where(parents < 0, 0.0, norms(skeleton.points - skeleton.points[parents]))
        bulk = bulk_of(along, skeleton.radii)
        children = np.argsort(parents, kind="stable")
        starts = np.searchsorted(parents[children], np.arange(len(parents) + 1))
        outwards, places, sizes, lengths, heirs = np.full((5, len(parents)), -1)
        count = _order_nodes(root, parents, children, starts, along, bulk, outwards, places, sizes, lengths, heirs)
        order, here = np.empty(count, dtype=np.intp), np.arange(count)
        order[places[outwards[:count]]] = outwards[:count]
        return cls(
            numbers=order,
            points=skeleton.points[order],
            radii=skeleton.radii[order],
            calibres=skeleton.calibres[order],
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
        return slice(node, int(self.tips[node]) + 1)

    def node_after(self, node: int, distance: float) -> int:
        """The node that far along the way onward, or its tip."""
        return node + int(self.along[node : self.tips[node]].searchsorted(self.along[node] + distance))

    def steps(self, nodes: Nodes) -> Floats:
        """The distance of each of `nodes` from its parent."""
        steps: Floats = self.along[nodes] - self.along[np.maximum(self.parents[nodes], 0)]
        return steps

    def lesser_children(self) -> Nodes:
        """The first node of each way from a fork, but for the bulkiest."""
        return np.flatnonzero(self.parents != np.arange(-1, len(self.parents) - 1))

    def beyond_any(self, nodes: Nodes | Sequence[int]) -> Flags:
        """Which nodes are among `nodes`, or lie beyond one."""
        stops = np.zeros_like(self.stops)
        stops[nodes] = self.stops[nodes]
        is_beyond: Flags = np.maximum.accumulate(stops) > np.arange(len(stops))
        return is_beyond

    def leads_to(self, is_marked: Flags) -> Flags:
        """Which nodes are marked, or have a marked one beyond them."""
        counts = np.append(0, np.cumsum(is_marked))
        leads_there: Flags = counts[self.stops] > counts[:-1]
        return leads_there


def bulk_of(steps: Floats, radii: Floats) -> Floats:
    """Length × radius³, in which a short trunk outweighs a long branch."""
    bulk: Floats = steps * np.minimum(radii, AORTA_RADIUS_MM) ** 3
    return bulk


def hang_from(parents: Nodes, node: int, parent: int) -> Nodes:
    """Make `node` the root of its tree, and then the child of `parent`. This changes `parents` in place."""
    while node >= 0:
        parents[node], parent, node = parent, node, int(parents[node])
    return parents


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
    heirs: Nodes,
) -> int:
    """Sum `along` outwards and `bulk` inwards, and give each node its place. An heir is a bulkiest child."""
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
        if heirs[node] >= 0:
            bulk[node] += bulk[heirs[node]]
            lengths[node] = lengths[heirs[node]] + 1
        if parent >= 0:
            sizes[parent] += sizes[node]
            if heirs[parent] < 0 or bulk[node] > bulk[heirs[parent]]:
                heirs[parent] = node
    places[root] = 0
    for head in range(count):
        node = outwards[head]
        place = places[node] + 1 + (sizes[heirs[node]] if heirs[node] >= 0 else 0)
        for child in range(starts[node], starts[node + 1]):
            if children[child] == heirs[node]:
                places[children[child]] = places[node] + 1
            else:
                places[children[child]] = place
                place += sizes[children[child]]
    return count
