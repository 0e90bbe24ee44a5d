"""Which parts of the centreline tree outside a trunk are vessels. They are called arms until they have been named."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .graph import Floats, norms, units
from .pose import nearest_balls
from .rooted import Nodes, Rooted

# A vessel reaches this far beyond an adult's wall, and has at least this radius.
LEAST_REACH_MM = 5.0
_LEAST_RADIUS_MM = 0.75
# A dome is as high as its radius. A vessel is higher, and far higher if it has this share of the trunk's radius, as a
# saccular aneurysm does.
_LEAST_REACH_RADII, _SAC_REACH_RADII = 1.25, 3.0
_SAC_SHARE = 0.7
# The log odds that a stub is a vessel, from a logistic fit to the stubs, ridges and rims of the test masks. They rise
# with its reach and with how much more of it is a tube than its waist is wide. They fall at an end of the trunk, most
# for what points straight on, as do the horns that a label leaves where it stops at a fork.
_STUB_ODDS, _ODDS_PER_MM, _TUBE_ODDS = -3.1, 0.73, 11.0
_RIM_ODDS, _HORN_ODDS = -3.0, -11.0
# What is no vessel by its shape still is one if it fits a name by these log odds more than its shape lacks.
_DOUBT, _MOST_DOUBT = 3.0, 7.5
# Radii are uncertain by this much.
RADIUS_ERROR_MM = 1.0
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
        forks_early: whether more than a twig leaves it near the wall, and None if it is too short to tell.
        doubt: the log odds against its being a vessel, or 0 if its shape leaves none.
        sequels: the first nodes of its further parts, where it touches the trunk again.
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

    tree: Rooted
    path: Nodes
    along: Floats
    gauges: Floats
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
        return bool(min(self.along[place], self.along[-1] - self.along[place]) <= self.gauges[place])


def arms_from(trunk: Trunk, first: int, gap: float) -> list[Arm]:
    """The vessels in what lies beyond a node outside the wall, on a piece that starts `gap` mm short of it."""
    tree, stem, radius = trunk.tree, trunk.tree.onward(first), _radius_of(trunk, first)
    doubt, early = _doubt(trunk, stem, radius), tree.node_after(first, _EARLY_MM * trunk.scale)
    arms, opening, forks_early = [], tree.node_after(first, radius), False if early < tree.tips[first] else None
    for fork in (stem.stop + np.flatnonzero(tree.parents[stem.stop : tree.stops[first]] < stem.stop)).tolist():
        is_own = bool(doubt) or _stands_on_wall(trunk, stem, fork, gap)
        if is_own or tree.parents[fork] < early:
            limbs = [arm for arm in arms_from(trunk, fork, gap) if not arm.doubt]
            if limbs and is_own:
                arms, opening = arms + limbs, max(opening, int(tree.parents[fork]))
            elif limbs:
                forks_early = True
    if doubt > _MOST_DOUBT:
        return arms
    # Where two vessels start together, each has its own place only further out.
    origin = int(trunk.places[opening if arms or trunk.heights[tree.parents[first]] > 0 else first])
    side, aim = tree.points[[opening, tree.node_after(first, AIM_MM * trunk.scale)]] - trunk.points[origin]
    length = float(np.ptp(tree.along[stem]) + tree.radii[stem][-1])
    return [*arms, Arm(first, origin, radius, side, aim, length, forks_early, doubt)]


def _radius_of(trunk: Trunk, first: int) -> float:
    """A low quantile leaves out the funnel at the opening, and an aneurysm."""
    tree, tip = trunk.tree, trunk.tree.tips[first]
    near = slice(first, tree.node_after(first, _CALIBRE_MM * trunk.scale) + 1)
    # At a cut end the path runs out to the rim, where no radius is the vessel's.
    count = np.count_nonzero(2 * (tree.radii[near] - tree.radii[tip]) <= tree.along[tip] - tree.along[near] - 1e-6)
    calibres = np.sort(tree.calibres[near][: max(count, 1)])
    return float(calibres[len(calibres) // 5 : len(calibres) * 7 // 10 + 1].mean())


def _stands_on_wall(trunk: Trunk, stem: slice, fork: int, gap: float) -> bool:
    """Whether a limb is a vessel of its own: where it comes clear of the stem, it is within its radius of the wall."""
    tree, limb, radius = trunk.tree, trunk.tree.onward(fork), _radius_of(trunk, fork)
    is_low = trunk.heights[limb] - tree.radii[limb] <= 2 * gap + 0.9 * radius
    if not is_low.any():
        return False
    is_clear = nearest_balls(tree.points[limb], tree.points[stem], tree.radii[stem])[1] >= 0.3 * tree.radii[limb]
    clear = int(is_clear.argmax())
    return bool(is_clear[clear] and is_low[clear : tree.node_after(fork + clear, 2 * radius) - fork + 1].any())


def _doubt(trunk: Trunk, stem: slice, radius: float) -> float:
    """The log odds against a vessel. A dome, a sac, a ridge or the rim of a cut end is part of the trunk."""
    tree, place = trunk.tree, trunk.places[stem.start]
    joint = tree.parents[stem.start]
    heights = trunk.heights[stem] - max(trunk.gap_at(joint), trunk.gap_at(stem.start))
    if trunk.heights[joint] > 0:
        heights = np.minimum(heights, norms(tree.points[stem] - tree.points[joint]) - tree.radii[joint])
    reach = float((heights + tree.radii[stem]).max())
    # A child's wall is rougher for its size, since the voxels shrink less than it does.
    adult_reach = reach / trunk.scale**0.5
    if adult_reach < LEAST_REACH_MM or radius < _LEAST_RADIUS_MM * trunk.scale:
        return np.inf
    odds = _STUB_ODDS + _ODDS_PER_MM * adult_reach + _TUBE_ODDS * (tree.is_tube[stem].mean() - _waist(trunk, stem))
    if trunk.is_at_end(stem.start):
        inwards = np.copysign(2 * trunk.gauges[place], trunk.along[-1] / 2 - trunk.along[place])
        inner = trunk.path[np.abs(trunk.along - trunk.along[place] - inwards).argmin()]
        onward, own = units(tree.points[[trunk.path[place], stem.stop - 1]] - tree.points[[inner, trunk.path[place]]])
        odds += _RIM_ODDS + _HORN_ODDS * max(onward @ own, 0.0)
    is_sac = radius > _SAC_SHARE * trunk.gauges[place] and place < len(trunk.path) - 1
    if reach < radius * (_SAC_REACH_RADII if is_sac else _LEAST_REACH_RADII):
        odds = min(odds, 0.0)
    return 0.0 if odds > 0 else float(_DOUBT - odds)


def _waist(trunk: Trunk, stem: slice) -> float:
    """How narrow the way out gets, as a share of the cone from the trunk's ball to a ball further on.

    A corner or a bulge of the trunk is convex, and holds all of that cone.
    """
    tree, centre = trunk.tree, trunk.path[trunk.places[stem.start]]
    nodes = np.setdiff1d(tree.path_to(stem.stop - 1), trunk.path, assume_unique=True)
    away, radii = norms(tree.points[nodes] - tree.points[centre]), tree.radii[nodes]
    if trunk.heights[nodes[0]] > radii[0] / 2:
        return 0.7  # It hangs on a bridge.
    slopes = np.minimum.accumulate(((tree.radii[centre] - radii) / np.maximum(away, 1e-9))[::-1])[::-1]
    cone = tree.radii[centre] - slopes * away
    return float(((radii + RADIUS_ERROR_MM) / (cone + RADIUS_ERROR_MM)).min())
