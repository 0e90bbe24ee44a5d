"""Choose the trunk's course through the tree and the names of its arms together, as the most plausible anatomy."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..branches.division import Division, division_along, running_quantile
from ..graph import Floats, arc_lengths
from ..skeleton.rooted import AORTA_RADIUS_MM, Nodes, RootedTree, Skeleton, bulk_of
from . import priors
from .plausibility import NAMES, Readings, readings_of

# The trunk may end at a fork whose thinner way has this share of the other's radius, taken over this many radii.
_TWIN_SHARE = 0.3
_TWIN_RADII = 8.0
# Before a narrowing, the trunk ends at the last node with this share of its radius.
_FULL_SHARE = 0.85
# These bound the search. A course whose own shape scores this much below another's is not looked at.
_MOST_ROUTES, _MOST_ENDS, _MOST_ANCHORS = 6, 24, 3
_HOPELESS_SHAPE = 15.0
# The bulkiest path through an aorta covers at least this share of it, even with all the vessels of the neck.
_LEAST_SPINE_SHARE = 0.3
# A name is given when the readings that agree on it hold this share of the probability.
_SURE = 0.9


@dataclass(frozen=True)
class Reading:
    """The most plausible anatomy.

    Attributes:
        is_reversed: whether blood flows from the end of the trunk's path to its start.
        names: of the arms that have a clear one, by their place in the division.
        odds: its log odds, which rise by about ten with each vessel that fits a name.
    """

    division: Division
    is_reversed: bool
    names: dict[int, str]
    odds: float


def best_reading(skeleton: Skeleton, node: int, to_ras: Floats, trust: float, heights: Floats | None) -> Reading | None:
    """Hold one end of the trunk and try every other end, then hold the best of those, until nothing changes.

    The result is None for a tangle in which no path stands out.

    Args:
        skeleton: the tree.
        node: any node of its main piece.
        to_ras: turns its axes into the patient's, as the header has them.
        trust: the log odds that the header is right, against any one other way to lie. At 0 nothing is named.
        heights: of the skeleton's nodes above the trunk, where that is known.
    """
    tree = RootedTree.of(skeleton, node)
    tree = RootedTree.of(skeleton, int(tree.numbers[tree.tips[0]]))
    whole_bulk = max(float(tree.bulk[0]), 1e-9)
    samples = np.bincount(skeleton.owners[skeleton.owners >= 0], minlength=len(skeleton.radii))[tree.numbers]
    if heights is None and samples[tree.onward(0)].sum() < _LEAST_SPINE_SHARE * samples.sum():
        return None

    anchor = int(tree.numbers[0])
    tried: dict[frozenset[int], Readings] = {}
    anchors: list[int] = []
    while anchor not in anchors and len(anchors) < _MOST_ANCHORS:
        anchors.append(anchor)
        tree = RootedTree.of(skeleton, anchor)
        above = None if heights is None else heights[tree.numbers]
        paths = [tree.path_to(end) for end in _ends(tree, above)]
        shapes = np.array([_shape_score(tree, path, whole_bulk) for path in paths])
        count = min(np.count_nonzero(shapes > shapes.max() - _HOPELESS_SHAPE), _MOST_ENDS)
        for index in np.argsort(-shapes, kind="stable")[:count]:
            if (ends := frozenset((anchor, int(tree.numbers[paths[index][-1]])))) not in tried:
                division = division_along(tree, paths[index], above)
                to_beat = max((readings.best_score for readings in tried.values()), default=-np.inf)
                tried[ends] = readings_of(division, shapes[index] - _wide_arms_cost(division), to_ras, trust, to_beat)
        ends = max(tried, key=lambda each: tried[each].best_score)
        anchor = min(ends - set(anchors), default=anchor)
    best = tried[ends]
    row = int(best.scores.argmax())
    names = _sure_names(best, row, list(tried.values())) if trust and not best.is_turned[row] else {}
    # An arm in doubt is a vessel only where the reading has a name for it.
    kept = [index for index, arm in enumerate(best.division.arms) if not arm.doubt or index in best.arms[row]]
    division = replace(best.division, arms=[best.division.arms[index] for index in kept])
    names = {kept.index(arm): name for arm, name in names.items()}
    return Reading(division, bool(best.is_reversed[row]), names, best.best_score)


def _sure_names(best: Readings, row: int, tried: list[Readings]) -> dict[int, str]:
    """On another trunk, the same vessel is the arm that holds the same tip."""
    names = np.flatnonzero(best.arms[row] >= 0)
    arms, tree = best.arms[row, names], best.division.trunk.tree
    tips = tree.numbers[tree.tips[[best.division.arms[arm].first for arm in arms]]]
    support, total = np.zeros(len(names)), 0.0
    for readings in tried:
        if len(weights := np.exp(readings.scores - best.scores[row])):
            numbers = readings.division.trunk.tree.numbers
            holders = readings.division.owners()[(numbers == tips[:, None]).argmax(axis=1)]
            support += weights @ ((readings.arms[:, names] == holders) & (holders >= 0))
            total += float(weights.sum())
    return {int(arm): NAMES[name] for arm, name, own in zip(arms, names, support, strict=True) if own >= _SURE * total}


def _shape_score(tree: RootedTree, path: Nodes, whole_bulk: float) -> float:
    """A trunk holds most of the tree's bulk, and does not narrow to a branch's width at either end."""
    shares = np.array([_narrowing(tree, way)[1].min() for way in (path, path[::-1])])
    cost = np.square(np.maximum(priors.TAPER - shares, 0) / priors.TAPER_SPREAD).sum() / 2
    return float(priors.BULK_ODDS * bulk_of(tree.steps(path), tree.radii[path]).sum() / whole_bulk - cost)


def _wide_arms_cost(division: Division) -> float:
    """What is as wide as the trunk should be trunk."""
    tree, calibre = division.trunk.tree, float(np.median(division.trunk.smoothed_radii))
    cost = 0.0
    for arm in division.arms:
        if not arm.doubt:
            stem = np.r_[tree.onward(arm.first)]
            is_wide = tree.radii[stem] >= priors.TRUNK_LIKE_SHARE * calibre
            cost += priors.WIDE_ARM_COST * float(tree.steps(stem) @ is_wide) / calibre
            cost += priors.ECTASIA_ODDS * (2 * min(arm.radius, tree.radii[arm.first]) > priors.WIDEST_BRANCH_MM)
    return cost


def _narrowing(tree: RootedTree, path: Nodes) -> tuple[Floats, Floats]:
    """At each node, the radius behind it, and the widest that the path ever gets again as a share of that."""
    radii, along = np.minimum(tree.radii[path], AORTA_RADIUS_MM), arc_lengths(tree.points[path])
    bulk = np.cumsum(radii**3)
    calibre = float(radii[np.searchsorted(bulk, bulk[-1] / 2)])
    # The lower of a near and a far measure, so that an aneurysm does not make the trunk beyond it look thin.
    behind = np.minimum(
        running_quantile(along, radii, -3 * calibre, 0, 0.7), running_quantile(along, radii, -12 * calibre, 0, 0.4)
    )
    ahead = np.maximum.accumulate(running_quantile(along, radii, 0, 2 * calibre, 0.5)[::-1])[::-1]
    return behind, ahead / behind


def _stops(tree: RootedTree, path: Nodes, heights: Floats | None) -> list[int]:
    """Where a trunk along `path` could stop: before each lasting narrowing, and at its last node in a known trunk."""
    if heights is not None:
        path = path[: np.flatnonzero(heights[path] <= 0).max(initial=0) + 1]
    behind, shares = _narrowing(tree, path)
    nodes = []
    for start, stop in np.flatnonzero(np.diff(shares < priors.TAPER, prepend=False, append=False)).reshape(-1, 2):
        place = start + int(shares[start:stop].argmin())
        wide = np.flatnonzero(tree.radii[path[: place + 1]] >= _FULL_SHARE * behind[place])
        nodes.append(int(path[wide[-1] if len(wide) else place]))
    return [*nodes, int(path[-1])]


def _routes(tree: RootedTree) -> tuple[list[Nodes], list[int]]:
    """The bulkiest path from the root and those that turn into a wider way, and their forks into like vessels."""
    others = tree.side_children()
    starts, forks = [0], []
    for start in starts:
        for other in others[(tree.parents[others] >= start) & (tree.parents[others] <= tree.tips[start])].tolist():
            joint = int(tree.parents[other])
            radius = tree.radii[joint]
            if tree.along[tree.tips[other]] - tree.along[joint] < radius or not tree.is_tube[tree.onward(other)].any():
                continue
            ways = [
                np.sort(tree.radii[way : tree.node_after(way, _TWIN_RADII * radius) + 1]) for way in (other, joint + 1)
            ]
            lesser, bulkier = (float(way[len(way) // 2]) for way in ways)
            # One iliac may have an aneurysm. Two twigs are like each other too.
            if min(lesser, bulkier) >= _TWIN_SHARE * np.clip(max(lesser, bulkier), priors.TAPER * radius, radius):
                forks.append(joint)
            if lesser >= bulkier and len(starts) < _MOST_ROUTES:
                starts.append(other)
    return [tree.path_to(int(tree.tips[start])) for start in starts], forks


def _ends(tree: RootedTree, heights: Floats | None) -> list[int]:
    """Where a trunk from the root could end."""
    routes, forks = _routes(tree)
    ends = [end for route in routes for end in _stops(tree, route, heights)]
    ends += [fork for fork in forks if heights is None or heights[fork] <= 0]
    return [end for end in dict.fromkeys(ends) if end > 0] or [int(tree.tips[0])]
