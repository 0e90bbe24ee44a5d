"""Choose the trunk's course through the tree and the names of its arms together, as the most plausible anatomy."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from .arms import Layout, layout_along, running_quantile
from .graph import Floats, arc_lengths_of
from .plausibility import NAMES, Readings, readings_of
from .skeleton import AORTA_RADIUS_MM, Nodes, Rooted, Skeleton

# A trunk narrows for good to this share of its radius at most, with this spread. A branch is thinner still.
_TAPER, _TAPER_SPREAD = 0.75, 0.08
# The trunk may take the lesser way at a fork, or end there, if that way has this share of the other's bulk or radius.
_RIVAL_BULK = 0.15
_TWIN_RADIUS = 0.4
_MOST_ROUTES = 6
# The log odds of a trunk that takes in all of the bulkiest path, against one that takes in none.
_BULK_ODDS = 3.0
# The cost of an arm as wide as the trunk, for each radius of its length.
_WIDE_ARM_COST = 0.4
# A name is given when the readings that agree on it hold this share of the probability.
_SURE = 0.9


@dataclass(frozen=True)
class Reading:
    """The most plausible anatomy.

    Attributes:
        is_reversed: whether blood flows from the end of the layout's path to its start.
        names: of the arms that have a clear one, by their place in the layout.
    """

    layout: Layout
    is_reversed: bool
    names: dict[int, str]


def best_reading(skeleton: Skeleton, node: int, to_ras: Floats, trust: float, heights: Floats | None) -> Reading:
    """Hold one end of the trunk and try every other end, then hold the best of those, until nothing changes.

    Args:
        skeleton: the tree.
        node: any node of its main piece.
        to_ras: turns its axes into the patient's, as the header has them.
        trust: the log odds that the header is right, against any one other way to lie. At 0 nothing is named.
        heights: of the skeleton's nodes above the trunk, where that is known.
    """
    tree = Rooted.of(skeleton, node)
    tree = Rooted.of(skeleton, int(tree.numbers[tree.tips[0]]))
    whole_bulk = max(float(tree.bulk[0]), 1e-9)
    spine = np.arange(tree.tips[0] + 1)
    if heights is not None and (inside := np.flatnonzero(heights[tree.numbers[spine]] <= 0)).size:
        spine = spine[inside[0] : inside[-1] + 1]
    anchor = int(tree.numbers[_wider_end(tree, spine)])

    tried: dict[frozenset[int], Readings] = {}
    anchors, to_beat = [], -np.inf
    while anchor not in anchors and len(anchors) < 3:
        anchors.append(anchor)
        tree = Rooted.of(skeleton, anchor)
        above = None if heights is None else heights[tree.numbers]
        paths = [tree.path_to(end) for end in _ends(tree, above)]
        scored = [(_BULK_ODDS * _bulk(tree, path) / whole_bulk - _narrowing_cost(tree, path), path) for path in paths]
        scored.sort(key=lambda each: -each[0])
        for score, path in scored:
            if (key := frozenset((anchor, int(tree.numbers[path[-1]])))) not in tried and score > scored[0][0] - 15:
                layout = layout_along(tree, path, above)
                score -= layout.stray / float(np.median(layout.gauges)) ** 4
                score -= _WIDE_ARM_COST * sum(arm.wide_length for arm in layout.arms)
                tried[key] = readings_of(layout, score, to_ras, trust, to_beat)
                to_beat = max(to_beat, tried[key].scores.max(initial=-np.inf))
        ends = max(tried, key=lambda key: tried[key].scores.max(initial=-np.inf))
        anchor = min(ends - set(anchors), default=anchor)
    best = tried[ends]
    row = int(best.scores.argmax())
    names = _sure_names(best, row, list(tried.values())) if trust and not best.is_turned[row] else {}
    return Reading(best.layout, bool(best.is_reversed[row]), names)


def _sure_names(best: Readings, row: int, tried: list[Readings]) -> dict[int, str]:
    support: dict[tuple[int, int], float] = defaultdict(float)
    total = 0.0
    given = [(name, best.layout.arms[arm].tip) for name, arm in enumerate(best.arms[row]) if arm >= 0]
    for readings in tried:
        weights = np.exp(readings.scores - best.scores[row])
        tips = np.array([*(arm.tip for arm in readings.layout.arms), -1])
        total += float(weights.sum())
        for name, tip in given:
            support[name, tip] += float(weights[tips[readings.arms[:, name]] == tip].sum())
    return {int(best.arms[row, name]): NAMES[name] for name, tip in given if support[name, tip] >= _SURE * total}


def _bulk(tree: Rooted, path: Nodes) -> float:
    return float(np.diff(tree.along[path]) @ np.minimum(tree.radii[path[1:]], AORTA_RADIUS_MM) ** 3)


def _narrowing(tree: Rooted, path: Nodes) -> tuple[Floats, Floats]:
    """At each node, the radius behind it, and the widest that the path ever gets again as a share of that."""
    radii, along = np.minimum(tree.radii[path], AORTA_RADIUS_MM), arc_lengths_of(tree.points[path])
    bulk = np.cumsum(radii**3)
    middle = int(np.searchsorted(bulk, bulk[-1] / 2))
    calibre = float(radii[middle])
    # The lower of two measures, so that an aneurysm does not make the trunk beyond it look thin.
    behind = np.minimum(
        running_quantile(along, radii, -3 * calibre, 0, 0.7), running_quantile(along, radii, -12 * calibre, 0, 0.4)
    )
    ahead = np.maximum.accumulate(running_quantile(along, radii, 0, 2 * calibre, 0.5)[::-1])[::-1]
    return behind, ahead / behind


def _narrowing_cost(tree: Rooted, path: Nodes) -> float:
    shares = np.array([_narrowing(tree, way)[1].min() for way in (path, path[::-1])])
    return float(np.square(np.maximum(_TAPER - shares, 0) / _TAPER_SPREAD).sum() / 2)


def _last_wide_nodes(tree: Rooted, path: Nodes) -> list[int]:
    """Where the path leaves something wider, for each lasting narrowing."""
    behind, shares = _narrowing(tree, path)
    nodes = []
    for start, stop in np.flatnonzero(np.diff(shares < _TAPER, prepend=False, append=False)).reshape(-1, 2):
        place = start + int(shares[start:stop].argmin())
        wide = np.flatnonzero(tree.radii[path[: place + 1]] >= 0.85 * behind[place])
        nodes.append(int(path[wide[-1] if len(wide) else place]))
    return nodes


def _wider_end(tree: Rooted, spine: Nodes) -> int:
    ends = [[*_last_wide_nodes(tree, way), int(way[-1])][0] for way in (spine, spine[::-1])]
    return max(ends, key=lambda end: float(tree.radii[max(end - 10, spine[0]) : min(end + 10, spine[-1]) + 1].mean()))


def _ends(tree: Rooted, heights: Floats | None) -> list[int]:
    """Where a trunk from the root could end: at a tip, before a narrowing, or at a fork into two like vessels."""
    others = tree.lesser_children()
    joints = tree.parents[others]
    starts, ends = [0], []
    for start in starts:
        own = (joints >= start) & (joints <= tree.tips[start])
        route = tree.path_to(int(tree.tips[start]))
        if heights is not None:
            route = route[: np.flatnonzero(heights[route] <= 0).max(initial=0) + 1]
        ends += [int(route[-1]), *_last_wide_nodes(tree, route)]
        for other, joint in zip(others[own].tolist(), joints[own].tolist(), strict=True):
            radius = tree.radii[joint]
            if tree.along[tree.tips[other]] - tree.along[joint] < radius:
                continue
            is_tube = tree.is_tube[tree.onward(other)].any()
            widths = [_radius_beyond(tree, node, radius) for node in (other, joint + 1)]
            if (
                min(widths) >= _TWIN_RADIUS * min(max(*widths, 0.75 * radius), radius)
                and is_tube
                and (heights is None or heights[joint] <= 0)
            ):
                ends.append(joint)
            if (
                tree.bulk[other] >= _RIVAL_BULK * tree.bulk[joint + 1]
                and widths[0] >= widths[1]
                and len(starts) < _MOST_ROUTES
            ):
                starts.append(other)
    return [end for end in dict.fromkeys(ends) if end > 0] or [int(tree.tips[0])]


def _radius_beyond(tree: Rooted, node: int, radius: float) -> float:
    """The median radius of the way onward from a fork of that radius."""
    way = tree.onward(node)
    radii = np.sort(tree.radii[way][: np.searchsorted(tree.along[way], tree.along[node] + 8 * radius)])
    return float(radii[len(radii) // 2])
