"""Join detached pieces to the main tree: a vessel that stops short of the trunk, or the rest of a broken one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..graph import Floats, norms
from ..pose import nearest_balls
from .contacts import without_contacts
from .lumen import Lumen
from .rooted import AORTA_RADIUS_MM, RADIUS_ERROR_MM, Nodes, Skeleton, bulk_of, hang_from

# References often stop a branch short of the trunk, by up to this much or two voxels. A shorter piece is a speck.
_GAP_MM = 5.0
# A piece goes on from the tip of a vessel across a break of up to its own length, and never more than this.
_LONGEST_BREAK_MM = 30.0
# A break from tip to tip is as likely as a gap to the side of a vessel that is this share as long.
_BREAK_WEIGHT = 0.5
# A piece with this share of the main one's radius is more trunk, as when the scan stops below the arch.
_TRUNK_SHARE = 0.75
# The ascending and descending aorta are at most this many radii apart.
_WIDEST_ARCH_RADII = 8.0
# Two vessels touch where the way between them narrows to this share of either.
_NECK_SHARE = 0.7


def bridged(skeleton: Skeleton, lumen: Lumen) -> tuple[Skeleton, int]:
    """The skeleton with a bridge from a tip of each piece in reach, shortest first, and the root of the main piece."""
    main = int(np.bincount(skeleton.pieces, bulk_of(_steps_of(skeleton), skeleton.radii)).argmax())
    gap_mm = max(_GAP_MM, 2 * lumen.voxel_mm.max()) + lumen.voxel_mm.min()
    skeleton = without_contacts(skeleton, main, lumen, gap_mm)
    points, radii, pieces, parents = skeleton.points, skeleton.radii, skeleton.pieces.copy(), skeleton.parents.copy()
    steps = _steps_of(skeleton)
    widest = np.minimum(_cut_at_necks(radii, parents, pieces, main)[pieces], AORTA_RADIUS_MM)
    lengths = np.bincount(pieces, steps)[pieces]
    is_trunk = widest >= _TRUNK_SHARE * widest[main]
    longest_breaks = np.where(is_trunk, _WIDEST_ARCH_RADII * widest, np.minimum(lengths, _LONGEST_BREAK_MM))
    longest_gaps = np.where(lengths >= _GAP_MM, gap_mm, -np.inf)

    is_tip = np.bincount(parents[parents >= 0], minlength=len(parents)) + (parents >= 0) <= 1
    loose, joined = np.flatnonzero(is_tip & (pieces != main)), main
    # The best bridge so far from each loose tip.
    targets, costs = np.full(len(loose), -1), np.full(len(loose), np.inf)
    while len(loose):
        for among, limits, weight in ((True, longest_gaps, 1.0), (is_tip, longest_breaks, _BREAK_WEIGHT)):
            nodes = np.flatnonzero((pieces == joined) & among)
            nearest, heights = nearest_balls(points[loose], points[nodes], np.maximum(radii, skeleton.calibres)[nodes])
            gaps = heights - radii[loose]
            # Neighbours that stop short of the main piece are nearer to each other than to it.
            own = weight * gaps + 2 * gap_mm * (joined != main)
            is_better = (gaps <= limits[loose]) & (own < costs)
            targets[is_better], costs[is_better] = nodes[nearest[is_better]], own[is_better]
        if np.isinf(costs[best := int(costs.argmin())]):
            break
        hang_from(parents, int(loose[best]), int(targets[best]))
        joined = int(pieces[loose[best]])
        loose, targets, costs = (each[pieces[loose] != joined] for each in (loose, targets, costs))
    return replace(skeleton, parents=parents), main


def _steps_of(skeleton: Skeleton) -> Floats:
    """The length that each node stands for."""
    points, parents = skeleton.points, skeleton.parents
    return np.where(parents < 0, 2 * skeleton.radii, norms(points - points[parents]))


def _cut_at_necks(radii: Floats, parents: Nodes, pieces: Nodes, main: int) -> Floats:
    """Part the vessels that touch in a detached piece, in place. Returns the widest radius from each node onward."""
    widest, widths = radii.copy(), radii + RADIUS_ERROR_MM
    # A node comes after its parent, and a piece bears the number of its first node.
    nodes = np.flatnonzero((pieces != main) & (parents >= 0)).tolist()
    for node in reversed(nodes):
        parent = parents[node]
        if radii[node] < radii[parent] and widths[node] <= _NECK_SHARE * (widest[node] + RADIUS_ERROR_MM):
            parents[node] = -1
        else:
            widest[parent] = max(widest[parent], widest[node])
    for node in nodes:
        pieces[node] = node if parents[node] < 0 else pieces[parents[node]]
    return widest
