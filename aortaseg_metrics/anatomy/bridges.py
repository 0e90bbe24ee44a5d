"""Join detached pieces to the main tree: a vessel that stops short of the trunk, or the rest of a broken one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .contacts import without_contacts
from .graph import Floats, norms
from .pose import nearest_balls
from .skeleton import AORTA_RADIUS_MM, Skeleton, hang_from

# References often stop a branch short of the trunk, by up to this much or two voxels.
_GAP_MM = 5.0
# A piece goes on from the tip of a vessel across a break of up to its own length, and never more than this.
_LONGEST_BREAK_MM = 30.0
# A piece with this share of the main one's radius is more trunk, as when the scan stops below the arch.
_TRUNK_SHARE = 0.75
# The ascending and descending aorta are at most this many radii apart.
_WIDEST_ARCH_RADII = 8.0


def bridged(skeleton: Skeleton, voxel_mm: Floats) -> tuple[Skeleton, int]:
    """The skeleton with a bridge to each piece in reach, shortest first, and a node of the main piece."""
    points, radii, parents = skeleton.points, skeleton.radii, skeleton.parents.copy()
    pieces = skeleton.pieces
    steps = np.where(parents < 0, 0.0, norms(points - points[parents]))
    widest = np.zeros(pieces.max() + 1)
    np.maximum.at(widest, pieces, np.minimum(radii, AORTA_RADIUS_MM))
    main = int(np.bincount(pieces, (steps + radii * (parents < 0)) * np.minimum(radii, AORTA_RADIUS_MM) ** 3).argmax())
    lengths = np.bincount(pieces, steps) + 2 * widest
    is_trunk = widest >= _TRUNK_SHARE * widest[main]
    longest = np.where(is_trunk, _WIDEST_ARCH_RADII * widest, np.minimum(lengths, _LONGEST_BREAK_MM))
    gap_mm = max(_GAP_MM, 2 * voxel_mm.max()) + voxel_mm.min()

    degrees = np.bincount(parents[parents >= 0], minlength=len(parents)) + (parents >= 0)
    tips = np.flatnonzero(degrees <= 1)
    loose, joined = tips[pieces[tips] != main], main
    # The best bridge so far from each loose tip, with its length as a share of the longest allowed.
    targets, shares = np.full(len(loose), -1), np.full(len(loose), np.inf)
    while len(loose):
        ends = tips[pieces[tips] == joined]
        is_as_wide = ~is_trunk[pieces[loose]]
        for among, limits in ((np.flatnonzero(pieces == joined), gap_mm * is_as_wide), (ends, longest[pieces[loose]])):
            if len(among):
                nearest, heights = nearest_balls(points[loose], points[among], radii[among])
                gaps = heights - radii[loose]
                costs = np.where(gaps <= limits, gaps / (2 if among is ends else 1), np.inf)
                targets, shares = np.where(costs < shares, among[nearest], targets), np.minimum(costs, shares)
        if not np.isfinite(shares[best := int(shares.argmin())]):
            break
        hang_from(parents, int(loose[best]), int(targets[best]))
        joined = int(pieces[loose[best]])
        loose, targets, shares = (each[pieces[loose] != joined] for each in (loose, targets, shares))
    return without_contacts(replace(skeleton, parents=parents), main, gap_mm), main
