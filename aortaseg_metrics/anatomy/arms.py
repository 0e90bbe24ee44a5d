"""Which parts of the centreline tree outside a trunk are vessels. They are called arms until they have been named."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .contacts import AHEAD_COSINE, LIKE_SHARE, NECK_SHARE, PASSING_COSINE
from .graph import Floats, norms, units
from .rooted import Nodes, Rooted

# A vessel reaches this far beyond an adult's wall, and has at least this radius.
_LEAST_REACH_MM = 5.0
_LEAST_RADIUS_MM = 0.75
# A dome is as high as its radius. A vessel is higher, and far higher if it has this share of the trunk's radius, as a
# saccular aneurysm does.
_LEAST_REACH_RADII, _SAC_REACH_RADII = 1.25, 3.0
_SAC_SHARE = 0.7
# What reaches this far and a width more is a vessel whatever its shape. A stub is a tube for this share of its length.
_SURE_REACH_MM = 20.0
_TUBE_SHARE = 0.34
# A stub's waist is at most this share of a cone's. At a cut end, what is under this share of the trunk's radius may be
# the rim, which seems to have a slight waist on a coarse grid. Radii are taken to be uncertain by this much.
_WAIST, _WAIST_AT_RIM = 0.9, 0.6
_RIM_SHARE = 0.4
_RADIUS_ERROR_MM = 1.0
# A rim passes for a tube over no more than this share of the trunk's radius.
_LONGEST_RIM = 0.9
# A thin stub within 57° of straight on from the trunk's end may be a horn of its rim, however long.
# So its waist must be narrower still.
_HORN_COSINE, _WAIST_OF_HORN = 0.55, 0.5
# A long stub with so narrow a waist is a vessel, even where its neighbours hide that it is a tube.
_CLEAR_WAIST = 0.7
# Two vessels that start side by side share a centreline for at most this many of its radii, and a true stem is longer
# than this many.
_LONGEST_STEM_RADII, _SHORTEST_STEM_RADII = 2.0, 0.33
# The wall may lie this far outside the trunk's balls.
_ROUGH_WALL_MM = 2.5
# What is thinner than this share of a stem is a twig of it.
_TWIG_SHARE = 0.35
# A vessel that passes by lies against the trunk for at most this many of its radii.
_CONTACT_RADII = 6.0
# Two vessels that touch lie their two radii apart. Centrelines nearer than this share of that are in one vessel.
_DOUBLE_SHARE = 0.75
# A vessel's radius is taken over this length in an adult, and its direction over this.
_CALIBRE_MM = 40.0
AIM_MM = 70.0


@dataclass(frozen=True)
class Arm:
    """A vessel that leaves the trunk. Lengths are in mm.

    Attributes:
        first: its first node outside the wall. It holds the nodes beyond that, but for those of later arms.
        origin: the place on the trunk's path at which it leaves.
        side: the direction from there to its opening.
        aim: the direction from there to a point further along it.
        length: from the wall to its tip.
        sequels: the first nodes of its further parts, where it touches the trunk again.
    """

    first: int
    origin: int
    radius: float
    side: Floats
    aim: Floats
    length: float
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

    def is_at_end(self, node: int) -> bool:
        place = self.places[node]
        return bool(min(self.along[place], self.along[-1] - self.along[place]) <= self.gauges[place])


def arms_on(trunk: Trunk, firsts: Nodes) -> list[Arm]:
    """The vessels in the parts of the tree that come out of the wall at `firsts`."""
    return _without_passers(trunk, [arm for first in firsts.tolist() for arm in _arms_from(trunk, first)])


def _arms_from(trunk: Trunk, first: int, climbed: float = 0.0) -> list[Arm]:
    """The vessels in what lies beyond a node, which is `climbed` mm from the wall."""
    tree, stem = trunk.tree, trunk.tree.onward(first)
    climbs = tree.along[stem] - tree.along[first] + climbed
    # A low quantile leaves out the funnel at the opening, and an aneurysm.
    near = np.sort(tree.calibres[first : tree.node_after(first, _CALIBRE_MM * trunk.scale) + 1])
    radius = float(near[int(0.4 * len(near))])
    forks = (stem.stop + np.flatnonzero(tree.parents[stem.stop : tree.stops[first]] < stem.stop)).tolist()
    if not _is_vessel(trunk, stem, radius):
        return [arm for fork in forks for arm in _arms_from(trunk, fork)]

    arms: list[Arm] = []
    start = first
    gap = 0.0 if climbed else max(float(trunk.heights[first] - tree.radii[first]), 0.0)
    for fork in forks:
        climb = float(climbs[tree.parents[fork] - first])
        others = _arms_from(trunk, fork, climb) if _has_own_origin(trunk, fork, radius, climb, gap) else []
        if any(arm.radius >= _TWIG_SHARE * radius for arm in others):
            arms, start = arms + others, max(start, int(tree.parents[fork]))
    opening = max(start, tree.node_after(first, radius))
    origin = int(trunk.places[opening if arms or climbed else first])
    ahead = tree.node_after(first, AIM_MM * trunk.scale)
    side, aim = units(tree.points[[opening, ahead]] - tree.points[trunk.path[origin]])
    return [*arms, Arm(first, origin, radius, side, aim, float(climbs[-1] + tree.radii[stem][-1]))]


def _has_own_origin(trunk: Trunk, fork: int, radius: float, climb: float, gap: float) -> bool:
    """Whether a limb that leaves a stem after a climb is a vessel that starts beside it. Both may start after a gap."""
    tree = trunk.tree
    radius = max(radius, tree.radii[tree.parents[fork]])
    if climb <= _SHORTEST_STEM_RADII * radius:
        return True
    if trunk.is_at_end(fork) and _hangs_by_thread(trunk, fork, radius, climb):
        return True
    if climb > _LONGEST_STEM_RADII * radius:
        return climb <= _CONTACT_RADII * radius and _is_reached_backwards(trunk, fork)
    # Where it comes clear of the stem it still stands on the wall, or else the stem is the rest of the trunk.
    clear = tree.node_after(fork, radius / 2)
    start = slice(clear, tree.node_after(clear, radius) + 1)
    heights = trunk.heights[start]
    # A limb that runs along the wall, and does not rise, may be a rough wall's height above it.
    gaps = heights - tree.radii[start] - _ROUGH_WALL_MM * (heights <= trunk.heights[tree.parents[fork]])
    return bool(gaps.min() <= 2 * gap or (trunk.is_at_end(fork) and climb <= tree.radii[tree.parents[fork]]))


def _hangs_by_thread(trunk: Trunk, fork: int, radius: float, climb: float) -> bool:
    """Whether the stem before a fork is a mere bridge, as where two iliacs touch and stop short of the trunk."""
    radii = trunk.tree.radii[trunk.tree.path_to(fork)[:-1]]
    is_wide = radius >= _RIM_SHARE * trunk.gauges[trunk.places[fork]]
    near = radii[trunk.heights[trunk.tree.path_to(fork)[:-1]] > 0]
    return bool(is_wide and climb <= _CONTACT_RADII * radius and near.min(initial=np.inf) < LIKE_SHARE * radius)


def _is_reached_backwards(trunk: Trunk, fork: int) -> bool:
    """Whether a limb leads through a neck straight back to the wall, and only there turns into a vessel."""
    tree, joint = trunk.tree, trunk.tree.parents[fork]
    reach = _CONTACT_RADII * tree.radii[joint]
    near = slice(fork, tree.node_after(fork, reach) + 1)
    lowest = fork + int(trunk.heights[near].argmin())
    radius = np.median(tree.radii[lowest : tree.node_after(lowest, reach) + 1])
    return bool(
        trunk.heights[lowest] <= min(radius + _ROUGH_WALL_MM, trunk.heights[joint] - radius)
        and tree.radii[fork : lowest + 1].min() <= NECK_SHARE * radius
        and tree.along[tree.tips[fork]] - tree.along[lowest] >= _SURE_REACH_MM * trunk.scale
    )


def _is_vessel(trunk: Trunk, stem: slice, radius: float) -> bool:
    """A dome, a sac, a ridge or the rim of a cut end is part of the trunk."""
    tree, place = trunk.tree, trunk.places[stem.start]
    joint, heights = tree.parents[stem.start], trunk.heights[stem]
    if trunk.heights[joint] > 0:
        heights = np.minimum(heights, norms(tree.points[stem] - tree.points[joint]) - tree.radii[joint])
    reach, width = float((heights + tree.radii[stem]).max()), radius / trunk.gauges[place]
    least_radii = _SAC_REACH_RADII if width > _SAC_SHARE and place < len(trunk.path) - 1 else _LEAST_REACH_RADII
    # A child's wall is rougher for its size, since the voxels shrink less than it does.
    if reach < max(_LEAST_REACH_MM * trunk.scale**0.5, least_radii * radius) or radius < _LEAST_RADIUS_MM * trunk.scale:
        return False
    if reach >= max(_SURE_REACH_MM * trunk.scale, tree.radii[trunk.path[place]]) + 2 * radius:
        return True
    if tree.is_tube[stem].mean() < _TUBE_SHARE:
        return reach >= _SURE_REACH_MM * trunk.scale and _waist(trunk, stem) <= _CLEAR_WAIST
    if not trunk.is_at_end(stem.start) or width >= _RIM_SHARE:
        return _waist(trunk, stem) <= _WAIST
    # Where a label stops at a fork it leaves horns, which point straight on.
    inwards = np.copysign(_LONGEST_STEM_RADII * trunk.gauges[place], trunk.along[-1] / 2 - trunk.along[place])
    inner = trunk.path[np.abs(trunk.along - trunk.along[place] - inwards).argmin()]
    onward, own = units(tree.points[[trunk.path[place], stem.stop - 1]] - tree.points[[inner, trunk.path[place]]])
    is_short = tree.steps(np.r_[stem]) @ tree.is_tube[stem] < _LONGEST_RIM * trunk.gauges[place]
    return _waist(trunk, stem) <= (
        _WAIST_OF_HORN if onward @ own >= _HORN_COSINE else _WAIST_AT_RIM if is_short else _WAIST
    )


def _waist(trunk: Trunk, stem: slice) -> float:
    """How narrow the way out gets, as a share of the cone from the trunk's ball to a ball further on.

    A corner or a bulge of the trunk is convex, and holds all of that cone.
    """
    tree, centre = trunk.tree, trunk.path[trunk.places[stem.start]]
    nodes = np.setdiff1d(tree.path_to(stem.stop - 1), trunk.path, assume_unique=True)
    away, radii = norms(tree.points[nodes] - tree.points[centre]), tree.radii[nodes]
    if trunk.heights[nodes[0]] > radii[0] / 2:
        return 0.0  # It hangs on a bridge.
    slopes = np.minimum.accumulate(((tree.radii[centre] - radii) / np.maximum(away, 1e-9))[::-1])[::-1]
    cone = tree.radii[centre] - slopes * away
    return float(((radii + _RADIUS_ERROR_MM) / (cone + _RADIUS_ERROR_MM)).min())


def _without_passers(trunk: Trunk, arms: list[Arm]) -> list[Arm]:
    """Put together a vessel that lies against the trunk, and so seems to leave it several times.

    Either an arm starts just ahead of the vessel's tip, or two leave back to back and one of them meets that tip.
    """
    tree, firsts = trunk.tree, np.array([arm.first for arm in arms], dtype=np.intp)
    radii = np.array([arm.radius for arm in arms])
    starts, ends = tree.points[firsts], tree.points[tree.tips[firsts]]
    ways = units(tree.points[[tree.node_after(arm.first, _CONTACT_RADII * arm.radius) for arm in arms]] - starts)
    is_like = np.minimum.outer(radii, radii) >= LIKE_SHARE * np.maximum.outer(radii, radii)
    reaches = np.add.outer(radii, radii) + _LEAST_REACH_MM
    meets = is_like & (np.linalg.norm(ends[:, None] - ends, axis=2) <= reaches)
    passes = (np.linalg.norm(starts[:, None] - starts, axis=2) <= _CONTACT_RADII * radii) & (
        ways @ ways.T < PASSING_COSINE
    )
    sides = units(starts - trunk.points[trunk.places[firsts]])
    passes &= sides @ sides.T >= AHEAD_COSINE
    points = units(ends - tree.points[tree.parents[tree.parents[tree.tips[firsts]]]])
    meets &= points @ points.T < 0
    leads = is_like & (np.linalg.norm(starts - ends[:, None], axis=2) <= reaches) & (ways @ ways.T >= AHEAD_COSINE)
    leads &= np.einsum("abi,ai->ab", units(starts - ends[:, None]), units(ends - starts)) >= AHEAD_COSINE

    heads = np.arange(len(arms))
    links = [(own, onward) for own, onward in np.argwhere(leads).tolist()]
    for back, onward in np.argwhere(passes).tolist():
        links += [
            (own, part)
            for own in np.flatnonzero(meets[back]).tolist()
            if own not in (back, onward)
            for part in (back, onward)
        ]
    links += _doubles(tree, firsts, starts, radii)
    for own, part in links:
        if heads[part] == part:
            heads[heads == part] = heads[own]
    return [
        replace(arm, sequels=tuple(firsts[(heads == index) & (firsts != arm.first)].tolist()))
        for index, arm in enumerate(arms)
        if heads[index] == index
    ]


def _doubles(tree: Rooted, firsts: Nodes, starts: Floats, radii: Floats) -> list[tuple[int, int]]:
    """The pairs of arms that are two centrelines through one oval vessel, with the bulkier first."""
    is_near = np.linalg.norm(starts[:, None] - starts, axis=2) <= 2 * np.add.outer(radii, radii)
    pairs = []
    for own, part in np.argwhere(is_near & np.greater.outer(tree.bulk[firsts], tree.bulk[firsts])).tolist():
        stem, nodes = (
            tree.onward(firsts[own]),
            slice(firsts[part], tree.node_after(firsts[part], _CONTACT_RADII * radii[part]) + 1),
        )
        apart = np.linalg.norm(tree.points[nodes, None] - tree.points[stem], axis=2)
        if np.median((apart / np.add.outer(tree.radii[nodes], tree.radii[stem])).min(axis=1)) <= _DOUBLE_SHARE:
            pairs.append((own, part))
    return pairs
