"""Which parts of the centreline tree outside a trunk are vessels. They are called arms until they have been named."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..graph import Floats
from ..pose import nearest_balls
from .stubs import doubt_about
from .trunk import Trunk

# The funnel at a vessel's opening is at most this many times as wide as the vessel.
FUNNEL_RADII = 2.0
# No name makes up for more doubt than these log odds.
_MOST_DOUBT = 7.5
# A limb is clear of a stem once its middle is this share of its radius outside it. It has an origin of its own if it is
# then within this share of its radius of the wall. The left carotid of a bovine arch is higher.
_CLEAR_SHARE, _LOW_SHARE = 0.3, 0.9
# The stem of a bovine arch is shorter than this, and an innominate longer.
_EARLY_MM = 18.0
# A vessel's radius is taken over this length in an adult, and its direction over this.
_CALIBRE_MM = 40.0
AIM_MM = 70.0


@dataclass(frozen=True)
class Arm:
    """A vessel that leaves the trunk. Lengths are in mm.

    Attributes:
        first: its first node outside the wall. It holds the nodes beyond that, but for those of later arms.
        origin: the place on the trunk's path at which it leaves.
        side: the step from there to its opening.
        aim: the step from there to a point further along it.
        length: from the wall to its tip.
        forks_early: whether a vessel forks from it near the wall, and None if it is too short to tell.
        doubt: the log odds against its being a vessel, or 0 if its shape leaves none.
        sequels: the first nodes of its further parts, such as a second lumen or the edge of a flat one.
    """

    first: int
    origin: int
    radius: float
    side: Floats
    aim: Floats
    length: float
    forks_early: bool | None
    doubt: float
    sequels: tuple[int, ...] = ()


def arms_from(trunk: Trunk, first: int, gap: float) -> list[Arm]:
    """The vessels in what lies beyond a node outside the wall, on a piece that starts `gap` mm short of it."""
    tree, stem, radius = trunk.tree, trunk.tree.onward(first), _radius_of(trunk, first)
    if tree.area_radii[first] > FUNNEL_RADII * radius and not trunk.gap_at(first):
        # This is still the trunk, which is oval here or goes on past the end of its course.
        children = first + np.flatnonzero(tree.parents[first : tree.stops[first]] == first)
        return [arm for child in children.tolist() for arm in arms_from(trunk, child, max(gap, trunk.gap_at(child)))]
    doubt, early = doubt_about(trunk, stem, radius), tree.node_after(first, _EARLY_MM * trunk.scale)
    arms: list[Arm] = []
    opening, forks_early = tree.node_after(first, radius), False if early < tree.tips[first] else None
    for fork in (stem.stop + np.flatnonzero(tree.parents[stem.stop : tree.stops[first]] < stem.stop)).tolist():
        # A vessel can also leave a mere bulge.
        is_own = bool(doubt) or _stands_on_wall(trunk, stem, fork, gap)
        if is_own or tree.parents[fork] < early:
            limbs = [arm for arm in arms_from(trunk, fork, gap) if not arm.doubt]
            if limbs and is_own:
                arms, opening = arms + limbs, max(opening, int(tree.parents[fork]))
            elif any(arm.length > _EARLY_MM * trunk.scale for arm in limbs):
                forks_early = True
    if doubt > _MOST_DOUBT:
        return arms
    # Where two vessels start together, each has its own place only further out.
    origin = int(trunk.places[opening if arms or trunk.heights[tree.parents[first]] > 0 else first])
    side, aim = tree.points[[opening, tree.node_after(first, AIM_MM * trunk.scale)]] - trunk.points[origin]
    length = float(np.ptp(tree.along[stem]) + tree.radii[stem][-1])
    return [*arms, Arm(first, origin, radius, side, aim, length, forks_early, doubt)]


def _radius_of(trunk: Trunk, first: int) -> float:
    """A trimmed mean, which leaves out the funnel at the opening, and an aneurysm."""
    tree, tip = trunk.tree, trunk.tree.tips[first]
    near = slice(first, tree.node_after(first, _CALIBRE_MM * trunk.scale) + 1)
    # At a cut end the path runs out to the rim, where no radius is the vessel's.
    count = np.count_nonzero(2 * (tree.radii[near] - tree.radii[tip]) < tree.along[tip] - tree.along[near])
    area_radii = np.sort(tree.area_radii[near][: max(count, 1)])
    return float(area_radii[len(area_radii) // 5 : len(area_radii) * 7 // 10 + 1].mean())


def _stands_on_wall(trunk: Trunk, stem: slice, fork: int, gap: float) -> bool:
    """Whether a limb is a vessel of its own that touches the stem, and not a fork of it."""
    tree, limb, radius = trunk.tree, trunk.tree.onward(fork), _radius_of(trunk, fork)
    # The gap is that of the piece's nearest point, and the rest of it stops further off.
    is_low = trunk.heights[limb] - tree.radii[limb] <= 2 * gap + _LOW_SHARE * radius
    if not is_low.any():
        return False
    is_clear = (
        nearest_balls(tree.points[limb], tree.points[stem], tree.radii[stem])[1] >= _CLEAR_SHARE * tree.radii[limb]
    )
    clear = int(is_clear.argmax())
    return bool(is_clear[clear] and is_low[clear : tree.node_after(fork + clear, 2 * radius) - fork + 1].any())
