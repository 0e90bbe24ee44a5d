"""Join detached pieces to the main tree: a vessel that stops short of the trunk, or the rest of a broken one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..graph import Flags, Floats, norms, reroot
from ..pose import nearest_balls
from .lumen import Lumen
from .rooted import AORTA_RADIUS_MM, RADIUS_ERROR_MM, Nodes, Skeleton, bulk_of

# References often stop a branch short of the trunk, by up to this gap or two voxels. A shorter piece is a speck.
_MAX_GAP_MM = 5.0
# A piece continues a vessel's tip across a break that is no longer than the piece, and no longer than this.
_MAX_BREAK_MM = 30.0
# A break from tip to tip costs this share of a gap of the same length to the side of a vessel.
_BREAK_WEIGHT = 0.5
# A piece with this share of the main one's radius is more trunk, as when the scan stops below the arch.
_MIN_TRUNK_RADIUS_SHARE = 0.75
# The trunk ends where its radius falls under this share of the main piece's. Its path may run on, out to the rim.
_MIN_END_RADIUS_SHARE = 0.55
# A piece is a blob if it holds under this many times the volume of its largest ball. A tube as long as wide has 1.5.
_MIN_TUBE_VOLUME_BALLS = 1.45
# The ascending and descending aorta are at most this many radii apart.
_MAX_ARCH_SPAN_RADII = 8.0
# A detached piece is cut in two where it narrows to this share of its width further on: two vessels touch there.
_MAX_CUT_NECK_SHARE = 0.7


def main_root(skeleton: Skeleton) -> int:
    """Return the root of the piece with the largest bulk, which holds the trunk. A ball has no length, so none."""
    steps = np.where(skeleton.parents < 0, 1e-3, _steps_of(skeleton))
    return int(np.bincount(skeleton.pieces, bulk_of(steps, skeleton.radii)).argmax())


def max_gap_mm(lumen: Lumen) -> float:
    """Return how far a vessel may stop short of the trunk on this grid, and still be a branch."""
    return float(max(_MAX_GAP_MM, 2 * lumen.voxel_mm.max()) + lumen.voxel_mm.min())


def bridge_gaps(skeleton: Skeleton, main: int, lumen: Lumen) -> Skeleton:
    """Attach each detached piece within reach to the tree at `main`, by one of its tips, shortest bridge first."""
    gap_mm = max_gap_mm(lumen)
    points, radii, pieces, parents = skeleton.points, skeleton.radii, skeleton.pieces.copy(), skeleton.parents.copy()
    steps = _steps_of(skeleton)
    balls = _cut_at_necks(radii, parents, pieces, main)[pieces]
    widest, lengths = np.minimum(balls, AORTA_RADIUS_MM), np.bincount(pieces, steps)[pieces]
    samples = np.bincount(pieces[skeleton.owners[skeleton.owners >= 0]], minlength=len(pieces))[pieces]
    in_balls = samples * (lumen.block * lumen.voxel_mm).prod() / (4 / 3 * np.pi * np.maximum(balls, widest[main]) ** 3)
    is_wide = widest >= _MIN_TRUNK_RADIUS_SHARE * widest[main]
    is_trunk = is_wide & (in_balls >= _MIN_TUBE_VOLUME_BALLS)
    longest_breaks = np.where(is_trunk, _MAX_ARCH_SPAN_RADII * widest, np.minimum(lengths, _MAX_BREAK_MM))
    longest_gaps = np.where(lengths >= _MAX_GAP_MM, gap_mm, -np.inf)

    # A wide piece joins the end of the trunk, and never a thin vessel. A blob does so only across a break, as a sac.
    is_tip = _tips_among(np.ones(len(radii), dtype=np.bool_), parents)
    is_end = _tips_among(radii >= _MIN_END_RADIUS_SHARE * widest[main], parents)
    kinds = (
        (np.ones_like(is_tip), np.where(is_tip & (is_trunk | ~is_wide), longest_gaps, -np.inf), 1.0),
        (is_tip, np.where(is_wide, -np.inf, longest_breaks), _BREAK_WEIGHT),
        (is_end, np.where(is_end & is_wide, longest_breaks, -np.inf), _BREAK_WEIGHT),
    )
    loose, joined = np.flatnonzero((is_tip | (is_end & is_wide)) & (pieces != main)), main
    # The best bridge so far from each loose tip.
    targets, costs = np.full(len(loose), -1), np.full(len(loose), np.inf)
    while len(loose):
        for among, limits, weight in kinds:
            nodes = np.flatnonzero((pieces == joined) & among)
            nearest, heights = nearest_balls(
                points[loose], points[nodes], np.maximum(radii, skeleton.area_radii)[nodes]
            )
            gaps = heights - radii[loose]
            # Prefer the main piece: two vessels that both stop short of it may be nearer to each other than to it.
            own = weight * gaps + 2 * gap_mm * (joined != main)
            is_better = (gaps <= limits[loose]) & (own < costs)
            targets[is_better], costs[is_better] = nodes[nearest[is_better]], own[is_better]
        if np.isinf(costs[best := int(costs.argmin())]):
            break
        reroot(parents, loose[best : best + 1], int(targets[best]))
        joined = int(pieces[loose[best]])
        loose, targets, costs = (each[pieces[loose] != joined] for each in (loose, targets, costs))
    return replace(skeleton, parents=parents)


def _tips_among(chosen: Flags, parents: Nodes) -> Flags:
    """Flag the chosen nodes that have at most one chosen neighbour."""
    is_linked = chosen & (parents >= 0) & chosen[parents]
    return chosen & (np.bincount(parents[is_linked], minlength=len(parents)) + is_linked <= 1)


def _steps_of(skeleton: Skeleton) -> Floats:
    """The length that each node stands for."""
    points, parents = skeleton.points, skeleton.parents
    return np.where(parents < 0, 2 * skeleton.radii, norms(points - points[parents]))


def _cut_at_necks(radii: Floats, parents: Nodes, pieces: Nodes, main: int) -> Floats:
    """Separate the vessels that touch in a detached piece, in place. Returns the widest radius in each subtree."""
    widest, widths = radii.copy(), radii + RADIUS_ERROR_MM
    # A node comes after its parent, and a piece is identified by its first node.
    nodes = np.flatnonzero((pieces != main) & (parents >= 0)).tolist()
    for node in reversed(nodes):
        parent = parents[node]
        if radii[node] < radii[parent] and widths[node] <= _MAX_CUT_NECK_SHARE * (widest[node] + RADIUS_ERROR_MM):
            parents[node] = -1
        else:
            widest[parent] = max(widest[parent], widest[node])
    for node in nodes:
        pieces[node] = node if parents[node] < 0 else pieces[parents[node]]
    return widest
