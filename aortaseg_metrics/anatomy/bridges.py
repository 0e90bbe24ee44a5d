"""Join detached pieces to the main tree: a vessel that stops short of the trunk, or the rest of a broken one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .contacts import without_contacts
from .graph import Floats, norms
from .pose import nearest_balls
from .rooted import AORTA_RADIUS_MM, Skeleton, bulk_of, hang_from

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


def bridged(skeleton: Skeleton, voxel_mm: Floats) -> tuple[Skeleton, int]:
    """The skeleton with a bridge from a tip of each piece in reach, shortest first, and the root of the main piece."""
    points, radii, pieces, parents = skeleton.points, skeleton.radii, skeleton.pieces, skeleton.parents.copy()
    steps = np.where(parents < 0, 2 * radii, norms(points - points[parents]))
    main = int(np.bincount(pieces, bulk_of(steps, radii)).argmax())
    # A piece bears the number of its deepest node.
    widest, lengths = np.minimum(radii[pieces], AORTA_RADIUS_MM), np.bincount(pieces, steps)[pieces]
    is_trunk = widest >= _TRUNK_SHARE * widest[main]
    longest_breaks = np.where(is_trunk, _WIDEST_ARCH_RADII * widest, np.minimum(lengths, _LONGEST_BREAK_MM))
    gap_mm = max(_GAP_MM, 2 * voxel_mm.max()) + voxel_mm.min()
    longest_gaps = np.where(lengths >= _GAP_MM, gap_mm, -np.inf)

    is_tip = np.bincount(parents[parents >= 0], minlength=len(parents)) + (parents >= 0) <= 1
    loose, joined = np.flatnonzero(is_tip & (pieces != main)), main
    # The best bridge so far from each loose tip.
    targets, costs = np.full(len(loose), -1), np.full(len(loose), np.inf)
    while len(loose):
        for among, limits, weight in ((True, longest_gaps, 1.0), (is_tip, longest_breaks, _BREAK_WEIGHT)):
            nodes = np.flatnonzero((pieces == joined) & among)
            nearest, heights = nearest_balls(points[loose], points[nodes], radii[nodes])
            gaps = heights - radii[loose]
            is_better = (gaps <= limits[loose]) & (weight * gaps < costs)
            targets[is_better], costs[is_better] = nodes[nearest[is_better]], weight * gaps[is_better]
        if np.isinf(costs[best := int(costs.argmin())]):
            break
        hang_from(parents, int(loose[best]), int(targets[best]))
        joined = int(pieces[loose[best]])
        loose, targets, costs = (each[pieces[loose] != joined] for each in (loose, targets, costs))
    return without_contacts(replace(skeleton, parents=parents), main, gap_mm), main
