"""What lies outside the trunk's wall, and the measures that tell a tube from a bulge."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .graph import Flags, Floats, Graph, Indices, groups

Nodes = NDArray[np.intp]

MIN_REACH_MM = 5.0
MIN_WIDTH_MM = 2.0
# A wall is this rough, so what lies lower says nothing about a vessel's shape.
SKIN_MM = 2.0
# No branch of the aorta is much wider than the innominate artery.
WIDEST_BRANCH_MM = 16.0
_MEASURES = ("numbers", "heights", "depths", "reaches", "steps", "mouths")


@dataclass(frozen=True)
class Outside:
    """Voxels outside the wall. Lengths are in mm.

    Attributes:
        numbers: each voxel's place in the mask that it came from.
        heights: the straight distance from the wall.
        depths: the distance from the background.
        reaches: the distance from the wall through the mask.
        parents: the voxel before this one on that way, or -1 where it is not among these.
        steps: the length of the last step of that way.
        mouths: the depth at which that way leaves the wall.
    """

    graph: Graph
    numbers: Nodes
    heights: Floats
    depths: Floats
    reaches: Floats
    parents: Indices
    steps: Floats
    mouths: Floats
    voxel_mm: Floats

    def part(self, nodes: Nodes) -> Outside:
        places = np.full(len(self.graph) + 1, -1, dtype=np.int32)
        places[nodes] = np.arange(len(nodes))
        per_voxel = {name: getattr(self, name)[nodes] for name in _MEASURES}
        return replace(self, graph=self.graph.part(nodes), parents=places[self.parents[nodes]], **per_voxel)

    def where(self, keep: Flags) -> Outside:
        return self if keep.all() else self.part(np.flatnonzero(keep))

    def tall_pieces(self, level: float) -> list[Outside]:
        """The connected pieces beyond a reach that are tall enough to hold a vessel."""
        labels = self.graph.pieces(self.reaches > level)
        tall = labels[(self.heights >= MIN_REACH_MM) & (self.reaches >= level + MIN_REACH_MM - SKIN_MM)]
        wanted = np.bincount(tall, minlength=labels.max() + 2) > 0
        return [self.part(nodes) for nodes in groups(np.where(wanted[labels], labels, -1))]

    def area(self, among: Flags, low: float, high: float) -> float:
        """The mean cross-section between two reaches, in mm²."""
        ends, steps = self.reaches[among], self.steps[among]
        shares = np.clip(np.minimum(ends, high) - np.maximum(ends - steps, low), 0.0, None) / steps
        return float(shares.sum() * self.voxel_mm.prod() / (high - low))


@dataclass(frozen=True)
class Stem:
    """The first stretch of a piece, from the widest of the patches that it stands on.

    Attributes:
        fed: the voxels whose way to the wall runs through that patch.
        start: the reach at which it begins.
        length: from there to the end of the piece.
        span: the longest diameter of the patch.
        width: the diameter of a circle with the area of the lower part.
        taper: the area of the upper part over that of the lower.
        is_foot: whether it starts with a part of the trunk: a patch of its wall, or a sac.
    """

    fed: Flags
    start: float
    length: float
    span: float
    width: float
    taper: float
    is_foot: bool

    @classmethod
    def of(cls, piece: Outside, level: float) -> Stem:
        start = max(level, float((piece.reaches - piece.steps).min()))
        patches = piece.graph.pieces(piece.reaches <= start + np.maximum(piece.steps, SKIN_MM) + 1e-6)
        patch = patches == patches[np.argmax(np.where(patches >= 0, piece.mouths, 0.0))]
        roots = roots_of(piece.parents)
        # A way that enters from another piece, further up, goes through no patch.
        fed = patch[roots] | (patches[roots] < 0)
        points = piece.graph.points[patch] - piece.graph.points[patch].mean(axis=0)
        span = 4 * float(np.sqrt(np.linalg.eigvalsh(points.T @ points / len(points))[-1]))
        length = max(float(piece.reaches[fed].max()) - start, 0.1)
        half = min(length, WIDEST_BRANCH_MM) / 2
        lower, upper = piece.area(fed, start, start + half), piece.area(fed, start + half, start + 2 * half)
        on = min(2 * SKIN_MM, half)
        flare = piece.area(fed, start, start + on / 2) / max(piece.area(fed, start + on, start + 1.5 * on), 1e-9)
        width = 2 * float(np.sqrt(lower / np.pi))
        is_sac = width > 1.1 * WIDEST_BRANCH_MM and 8 * piece.area(fed, start + 0.7 * length, start + length) < lower
        is_foot = is_sac or span > 2 * WIDEST_BRANCH_MM or flare > 2.5
        return cls(fed, start, float(piece.reaches.max()) - start, span, width, upper / max(lower, 1e-9), is_foot)

    def is_tube(self, piece: Outside) -> bool:
        """A cone, a dome or a ridge is wider than it is long. Only a short vessel keeps its width to the end."""
        # What only stands clear from higher up is on a bulge, whose height is not its own.
        on_bulge = self.start > SKIN_MM
        shortest = np.interp(self.start, (SKIN_MM, MIN_REACH_MM), (MIN_REACH_MM - SKIN_MM, MIN_REACH_MM))
        if piece.heights.max() < MIN_REACH_MM or self.length < shortest:
            return False
        is_one_layer = np.ptp(piece.reaches) < min(self.length / 2, SKIN_MM)
        is_thread = self.width * max(self.taper, 0.5) ** 0.25 < 0.9 * MIN_WIDTH_MM
        is_splinter = on_bulge and self.width < 1.5 * MIN_WIDTH_MM and np.ptp(piece.heights) < 1.5 * MIN_REACH_MM
        rise = min(self.length, 2 * float(np.ptp(piece.heights)))
        is_sheet = self.span > 2.2 * self.width and rise < 1.5 * self.span
        if is_one_layer or is_thread or is_splinter or is_sheet:
            return False
        # How many widths it must rise: more when it tapers, and more when it is as wide as a saccular aneurysm.
        widths = max(
            np.interp(self.taper, (0.25, 0.6, 0.75), (1.2, 0.5, 0.4)),
            np.interp(self.width, (WIDEST_BRANCH_MM, 1.25 * WIDEST_BRANCH_MM), (0.0, 1.5)),
        )
        # The wall's balls bulge into the mouth of a vessel, which takes a millimetre off it.
        return bool(rise + (0.0 if on_bulge else 1.0) >= widths * max(self.width, 0.8 * self.span))


def roots_of(parents: Indices) -> Nodes:
    """The first node of each node's path."""
    roots = np.where(parents < 0, np.arange(len(parents)), parents)
    while not np.array_equal(further := roots[roots], roots):
        roots = further
    return roots
