"""A possible trunk, and the vessels that would leave it. They are called arms until they have been named."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .contacts import PASSING_COSINE
from .graph import Flags, Floats, arc_lengths_of, norms, units
from .pose import nearest_balls
from .skeleton import AORTA_RADIUS_MM, Nodes, Rooted

# The median radius along an adult's aorta is at least this. Lengths shrink with a smaller one, as in a child.
_ADULT_CALIBRE_MM = 10.0
# Balls this share of the radius off the axis fill an oval trunk, yet hardly bulge into a branch.
_OFF_AXIS = 0.6
# A mesenteric artery can also follow the trunk, but is thinner. The origins of the arch vessels span less.
_THINNEST_LUMEN_MM = 10.0
_SHORTEST_LUMEN_MM = 55.0
_THICKEST_FLAP_MM = 6.0
# A vessel reaches this far beyond an adult's wall, and has at least this radius.
_LEAST_REACH_MM = 5.0
_LEAST_RADIUS_MM = 0.75
# A stub is shaped like a tube for this share of its length. What reaches this far is a vessel whatever its shape.
_TUBE_SHARE = 0.34
# Its waist is at most this share of a cone's. The rim of a cut end is thin, and on a coarse grid seems to have one.
_WAIST, _WAIST_AT_RIM = 0.9, 0.65
_RIM_SHARE = 0.4
_DEPTH_ERROR_MM = 1.0
_SURE_REACH_MM = 20.0
# A dome is as high as its radius. A vessel is higher, and one as wide as a saccular aneurysm far higher.
_LEAST_REACH_RADII = 1.25
_SAC_SHARE = 0.7
_SAC_REACH_RADII = 3.0
# Two vessels that start side by side share a centreline for at most this many of its radii.
_LONGEST_STEM = 2.0
# The funnel at a vessel's opening is at most this many times as wide as the vessel, and no longer than it is wide.
_FOOT_RADII = 2.0
# A vessel that passes by lies against the trunk for at most this many of its radii.
_CONTACT_RADII = 6.0
# No branch keeps this share of the trunk's radius for long.
_TRUNK_LIKE = 0.9
# What is thinner than this share of a stem is a twig of it.
_TWIG_SHARE = 0.35
# A vessel's radius is taken over this length in an adult, and its direction over this.
_CALIBRE_MM = 40.0
AIM_MM = 70.0


@dataclass(frozen=True)
class Arm:
    """A vessel that leaves the trunk. Lengths are in mm.

    Attributes:
        first: its first node outside the wall. It holds the nodes beyond that, but for those of later arms.
        tip: the skeleton's number of its far end, which tells the same vessel on another trunk.
        origin: the point of the trunk at which it leaves.
        side: the direction from there to its opening.
        aim: the direction from there to a point further along it.
        length: from the wall to its tip.
        wide_length: the length over which it is about as wide as the trunk, in radii of that.
        sequels: the first nodes of its further parts, where it touches the trunk again.
    """

    first: int
    tip: int
    origin: int
    radius: float
    side: Floats
    aim: Floats
    length: float
    wide_length: float
    sequels: tuple[int, ...] = ()


@dataclass(frozen=True)
class Layout:
    """A trunk along a path of the tree, with its arms.

    Attributes:
        path: the trunk's nodes.
        along: the distance along it.
        gauges: the trunk's radius at each of them, without aneurysms and narrowings.
        scale: the patient's size, where an adult is 1.
        wall: the nodes whose balls make up the trunk.
        stray: the bulk that lies neither within the wall nor in an arm.
    """

    tree: Rooted
    path: Nodes
    along: Floats
    gauges: Floats
    scale: float
    wall: Nodes
    arms: list[Arm]
    stray: float

    @property
    def points(self) -> Floats:
        return self.tree.points[self.path]

    def owners(self) -> Nodes:
        """The arm of each node, and -1 for the trunk."""
        tree, owners = self.tree, np.full(len(self.tree.radii), -1)
        firsts = np.array([arm.first for arm in self.arms], dtype=np.intp)
        tips = tree.tips[firsts]
        # Within the wall an arm's path is its own too, as far back as it is about as narrow and leads to no other.
        is_free = np.ones(len(owners), dtype=np.bool_)
        is_free[self.wall] = False
        for index in np.argsort(firsts):
            arm = self.arms[index]
            foot = tree.path_to(arm.first)[:-1]
            is_own = is_free[foot] & (((foot[:, None] <= tips) & (tips < tree.stops[foot, None])).sum(axis=1) == 1)
            is_own &= tree.radii[foot] <= _FOOT_RADII * arm.radius
            is_own &= tree.along[arm.first] - tree.along[foot] <= 2 * _FOOT_RADII * arm.radius
            first = foot[-count] if (count := int(is_own[::-1].argmin())) else arm.first
            for node in (first, *arm.sequels):
                owners[node : tree.stops[node]] = index
        return owners


def running_quantile(along: Floats, radii: Floats, start: float, stop: float, quantile: float) -> Floats:
    """At each point, a quantile of the radii from `start` to `stop` mm further along, as far as they go."""
    places = np.clip(along[:, None] + start, 0, along[-1]), np.clip(along[:, None] + stop, 0, along[-1])
    window = np.interp(places[0] + (places[1] - places[0]) * np.linspace(0, 1, 11), along, radii)
    return np.sort(window, axis=1)[:, round(10 * quantile)]


def layout_along(tree: Rooted, path: Nodes, heights: Floats | None = None) -> Layout:
    """The arms of the trunk that runs along `path`. `heights` above the wall are given where the trunk is known."""
    points, radii = tree.points[path], tree.radii[path]
    along = arc_lengths_of(points)
    calibre = min(float(np.median(radii)), AORTA_RADIUS_MM)
    scale = min(calibre / _ADULT_CALIBRE_MM, 1.0)
    gauges = np.minimum(running_quantile(along, radii, -5 * calibre, 5 * calibre, 0.4), 1.2 * AORTA_RADIUS_MM)

    on_path = np.zeros(len(tree.radii), dtype=np.bool_)
    on_path[path] = True
    aside = np.flatnonzero(~on_path)
    places, above = np.zeros(len(on_path), dtype=np.int32), np.full(len(on_path), -np.inf)
    places[aside], above[aside] = nearest_balls(tree.points[aside], points, radii)
    wall = np.flatnonzero(
        (above <= (_OFF_AXIS - 1) * radii[places]) | _second_lumens(tree, above, along[places], on_path)
    )
    if heights is None:
        heights, off_axis = above, wall[~on_path[wall]]
        heights[aside] = np.minimum(
            above[aside], nearest_balls(tree.points[aside], tree.points[off_axis], tree.radii[off_axis])[1]
        )

    finder = _ArmFinder(tree, heights, places, points, along, gauges, scale, path)
    outside = tree.beyond_any((heights > 0) & ~on_path)
    arms = [arm for first in np.flatnonzero(outside & ~outside[tree.parents]) for arm in finder.arms_from(int(first))]
    in_arm = np.zeros(len(outside), dtype=np.bool_)
    in_arm[[arm.first for arm in arms]] = True
    strays = np.flatnonzero(outside & ~tree.beyond_any(in_arm))
    stray = float((tree.along[strays] - tree.along[tree.parents[strays]]) @ tree.radii[strays] ** 3)
    return Layout(tree, path, along, gauges, scale, wall, _without_passers(tree, arms), stray)


def _without_passers(tree: Rooted, arms: list[Arm]) -> list[Arm]:
    """Where a vessel lies against the trunk, two arms seem to leave back to back, and one meets its tip."""
    firsts = np.array([arm.first for arm in arms], dtype=np.intp)
    radii = np.array([arm.radius for arm in arms])
    starts, ends = tree.points[firsts], tree.points[tree.tips[firsts]]
    ways = units(tree.points[[tree.node_after(arm.first, _CONTACT_RADII * arm.radius) for arm in arms]] - starts)
    meets = np.linalg.norm(ends[:, None] - ends, axis=2) <= radii[:, None] + radii + _LEAST_REACH_MM
    passes = (np.linalg.norm(starts[:, None] - starts, axis=2) <= _CONTACT_RADII * radii) & (
        ways @ ways.T < PASSING_COSINE
    )
    kept = dict(enumerate(arms))
    for back, onward in np.argwhere(passes).tolist():
        for own in np.flatnonzero(meets[back]).tolist():
            if len({own, back, onward} & kept.keys()) == 3:
                sequels = (*kept[own].sequels, kept.pop(back).first, kept.pop(onward).first)
                kept[own] = replace(kept[own], sequels=sequels)
    return list(kept.values())


def _second_lumens(tree: Rooted, heights: Floats, along: Floats, on_path: Flags) -> Flags:
    """Whatever is wide and runs against the trunk for long, as a false lumen behind a thick flap does."""
    is_against = ~on_path & (tree.radii >= _THINNEST_LUMEN_MM / 2) & (heights - tree.radii <= _THICKEST_FLAP_MM)
    nodes, firsts = np.flatnonzero(is_against), np.flatnonzero(~on_path & on_path[tree.parents])
    lumens = np.zeros(len(on_path), dtype=np.int64)
    for own in np.split(nodes, np.searchsorted(nodes, firsts)):
        if len(own) and np.count_nonzero(np.bincount((along[own] // 5).astype(np.intp))) * 5 >= _SHORTEST_LUMEN_MM:
            lumens[own] = 1
    # With the ways that lead to them.
    counts = np.append(0, np.cumsum(lumens))
    leads_there: Flags = counts[tree.stops] > counts[:-1]
    return leads_there


@dataclass(frozen=True)
class _ArmFinder:
    tree: Rooted
    heights: Floats
    places: Nodes
    trunk: Floats
    along: Floats
    gauges: Floats
    scale: float
    path: Nodes

    def arms_from(self, first: int, climbed: float = 0.0) -> list[Arm]:
        """The vessels in what lies beyond a node, which is `climbed` mm from the wall."""
        tree, stem = self.tree, self.tree.onward(first)
        climbs = tree.along[stem] - tree.along[first] + climbed
        radii = tree.radii[stem]
        radius = self._radius(climbs, tree.calibres[stem])
        forks = first + 1 + np.flatnonzero(tree.parents[first + 1 : tree.stops[first]] < stem.stop)
        forks = forks[forks >= stem.stop]
        joints = tree.parents[forks] - first
        if not self._is_vessel(stem, radius):
            return [arm for fork in forks for arm in self.arms_from(int(fork))]

        arms, start = [], 0
        for fork, joint in zip(forks.tolist(), joints.tolist(), strict=True):
            if self._has_own_origin(fork, float(climbs[joint])):
                others = self.arms_from(fork, float(climbs[joint]))
                if any(arm.radius >= _TWIG_SHARE * radius for arm in others):
                    arms, start = arms + others, max(start, joint)
        opening = min(max(start, int(np.searchsorted(climbs, climbed + radius))), len(climbs) - 1)
        ahead = min(int(np.searchsorted(climbs, AIM_MM * self.scale)), len(climbs) - 1)
        origin = int(self.places[first + (opening if arms or climbed else 0)])
        side, aim = units(tree.points[[first + opening, first + ahead]] - self.trunk[origin])
        tip = int(tree.numbers[stem.stop - 1])
        wide = float(np.diff(climbs) @ (radii[1:] >= _TRUNK_LIKE * self.gauges[origin]) / self.gauges[origin])
        return [*arms, Arm(first, tip, origin, radius, side, aim, float(climbs[-1] + radii[-1]), wide)]

    def _has_own_origin(self, fork: int, climb: float) -> bool:
        """Whether a limb that leaves a stem so far from the wall is a vessel that starts beside the other."""
        tree, joint = self.tree, self.tree.parents[fork]
        radius = tree.radii[joint]
        if climb > _LONGEST_STEM * radius:
            return False
        # Where it comes clear of the stem it still stands on the wall, or else the stem is the rest of the trunk.
        clear = tree.node_after(fork, radius / 2)
        start = slice(clear, tree.node_after(clear, radius) + 1)
        return bool((self.heights[start] <= tree.radii[start]).any()) or (climb <= radius and self._is_at_end(fork))

    def _radius(self, climbs: Floats, radii: Floats) -> float:
        """A low quantile, which leaves out the funnel at the opening and an aneurysm."""
        near = np.sort(radii[: max(int(np.searchsorted(climbs, _CALIBRE_MM * self.scale)), 1)])
        return float(near[int(0.4 * len(near))])

    def _is_vessel(self, stem: slice, radius: float) -> bool:
        tree, joint, heights = self.tree, self.tree.parents[stem.start], self.heights[stem]
        if self.heights[joint] > 0:
            heights = np.minimum(heights, norms(tree.points[stem] - tree.points[joint]) - tree.radii[joint])
        reach = float((heights + tree.radii[stem]).max())
        is_wide = (
            radius > _SAC_SHARE * self.gauges[self.places[stem.start]] and self.places[stem.start] < len(self.path) - 1
        )
        least = max(_LEAST_REACH_MM * self.scale**0.5, (_SAC_REACH_RADII if is_wide else _LEAST_REACH_RADII) * radius)
        if reach < least or radius < _LEAST_RADIUS_MM * self.scale:
            return False
        if reach >= max(_SURE_REACH_MM * self.scale, tree.radii[self.path[self.places[stem.start]]]) + 2 * radius:
            return True
        may_be_rim = self._is_at_end(stem.start) and radius < _RIM_SHARE * self.gauges[self.places[stem.start]]
        waist = _WAIST_AT_RIM if may_be_rim else _WAIST
        return bool(self.tree.is_tube[stem].mean() >= _TUBE_SHARE and self._waist(stem) <= waist)

    def _is_at_end(self, node: int) -> bool:
        place = self.places[node]
        return bool(min(self.along[place], self.along[-1] - self.along[place]) <= self.gauges[place])

    def _waist(self, stem: slice) -> float:
        """How narrow the way out gets, as a share of the cone from the trunk's ball to a ball further on.

        A corner or a bulge of the trunk is convex, and holds all of that cone.
        """
        nodes = self.tree.path_to(stem.stop - 1)
        nodes = nodes[~np.isin(nodes, self.path)]
        centre = self.path[self.places[stem.start]]
        away, radii = norms(self.tree.points[nodes] - self.tree.points[centre]), self.tree.radii[nodes]
        slopes = np.minimum.accumulate(((self.tree.radii[centre] - radii) / np.maximum(away, 1e-9))[::-1])[::-1]
        cone = self.tree.radii[centre] - slopes * away
        return float(((radii + _DEPTH_ERROR_MM) / (cone + _DEPTH_ERROR_MM)).min())
