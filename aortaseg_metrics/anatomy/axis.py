"""The trunk's axis: the widest way through the mask, from the root or a cut end to the iliac bifurcation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .graph import Floats, Graph, Indices, groups, norms

# An adult's aorta has about this radius. Anything wider is an aneurysm, which must not lure the axis into it.
_AORTA_RADIUS_MM = 13.0
# A vessel that is this much thinner than the trunk just before it is a branch, not more trunk.
_BRANCH_SHARE = 0.55
# An iliac is at least this like its twin in radius, and at most this share of the trunk's.
_LEAST_LIKENESS = 0.55
_ILIAC_SHARE = 0.8
_RING_MM = 4.0


@dataclass(frozen=True)
class Axis:
    """Points along a vessel, with the radius of the largest ball that fits at each, all in mm."""

    points: Floats
    radii: Floats
    along: Floats

    @classmethod
    def through(cls, points: Floats, radii: Floats) -> Axis:
        return cls(points, radii, np.concatenate(([0.0], np.cumsum(norms(np.diff(points, axis=0))))))

    def __getitem__(self, part: slice) -> Axis:
        return Axis.through(self.points[part], self.radii[part])

    def __len__(self) -> int:
        return len(self.radii)

    def calibre(self, low: float = 0.0, high: float = np.inf, quantile: float = 0.5) -> float:
        """A quantile of the radius between two places along the axis, or the radius nearest to them."""
        first = min(int(np.searchsorted(self.along, low)), len(self) - 1)
        return float(np.quantile(self.radii[first : max(np.searchsorted(self.along, high), first + 1)], quantile))

    def nearest(self, points: Floats) -> tuple[Indices, Floats]:
        """For each of `points`, the ball whose surface is nearest and the distance outside that surface."""
        balls, heights = np.zeros(len(points), dtype=np.int32), np.full(len(points), np.inf)
        xs, ys, zs = np.ascontiguousarray(points.T)
        for ball, ((x, y, z), radius) in enumerate(zip(self.points, self.radii, strict=True)):
            own = np.sqrt((xs - x) ** 2 + (ys - y) ** 2 + (zs - z) ** 2) - radius
            balls[own < heights] = ball
            np.minimum(heights, own, out=heights)
        return balls, heights


class _Side(NamedTuple):
    """Samples of something beside the way: the nearest ball of each, its height above that ball and its depth."""

    places: Indices
    heights: Floats
    depths: Floats

    def calibre(self, reach_mm: float) -> float:
        """The usual radius up to a height."""
        rings = ((self.heights - self.heights.min()) // _RING_MM).astype(np.int64)
        widest = np.zeros(rings.max() + 1)
        np.maximum.at(widest, rings, self.depths)
        return float(np.median(widest[: max(min(len(widest) - 1, int(reach_mm / _RING_MM)), 1)]))


class _Fork(NamedTuple):
    weight: float
    stop: int


def widest_way(graph: Graph, depths: Floats) -> Axis:
    """The centred path that holds the most vessel, out to both its tips. `graph` is connected."""
    start = int(np.argmax(depths))
    tolls, worth = depths**-4.0, np.minimum(depths, _AORTA_RADIUS_MM) ** 3
    for _ in range(2):
        paths = graph.paths_from(np.array([start]), tolls=tolls)
        start = int(np.argmax(paths.summed(worth * graph.steps_mm(paths))))
    nodes = paths.path_to(start)
    return Axis.through(graph.points[nodes], depths[nodes])


def trunk_along(way: Axis, graph: Graph, depths: Floats, gap_mm: float) -> Axis:
    """The part of `way` that is trunk, in the direction of flow. The other arguments describe what lies beside it."""
    balls, heights = way.nearest(graph.points)
    sides = [
        _Side(balls[nodes], heights[nodes], depths[nodes])
        for nodes in groups(graph.pieces(heights > 2.0))
        if heights[nodes].min() <= gap_mm + graph.moves_mm.max() and heights[nodes].max() >= 5.0
    ]
    backwards, turned = way[::-1], [side._replace(places=len(way) - 1 - side.places) for side in sides]
    forks = [
        (fork, end)
        for end, (axis, seen) in enumerate(((way, sides), (backwards, turned)))
        for side in seen
        if (fork := _iliac_fork(axis, side, graph.cell_mm3))
    ]
    stops = [_last_wide_point(way), _last_wide_point(backwards)]
    if forks:
        fork, outlet = max(forks)
        stops[outlet] = min(stops[outlet], fork.stop)
    else:
        half = way.along[-1] / 2
        outlet = int(way.calibre(0, half, 0.75) < way.calibre(half, np.inf, 0.75))
        stops[outlet] = min(stops[outlet], _start_of_lone_iliac(backwards if outlet else way))
    first = min(len(way) - stops[1], stops[0] - 1)
    axis = way[first : stops[0]]
    return axis[::-1] if outlet else axis


def _middle(way: Axis) -> int:
    """The point with half of the vessel's bulk on either side, which is trunk in any view."""
    bulk = np.cumsum(way.radii**3)
    return int(np.searchsorted(bulk, bulk[-1] / 2))


def _last_wide_point(way: Axis) -> int:
    """Where the way leaves the trunk, for a thin branch or for the rim of an end."""
    middle = _middle(way)
    widest_ahead = np.maximum.accumulate(way.radii[::-1])[::-1]
    for point in range(middle + 1, len(way)):
        if widest_ahead[point] >= _BRANCH_SHARE * _AORTA_RADIUS_MM:
            continue
        here = way.along[point]
        # The lower of two measures, so that an aneurysm does not make the trunk beyond it look thin.
        before = min(way.calibre(here - 30, here, 0.75), way.calibre(here - 150, here, 0.35))
        if widest_ahead[point] < _BRANCH_SHARE * before:
            # Back over the steep part, which is the way out through the wall. A trunk tapers slowly.
            while point > middle + 1 and way.radii[point - 1] < min(0.75 * before, 0.75 * _AORTA_RADIUS_MM):
                behind = np.interp(way.along[point - 1] - 6.0, way.along, way.radii)
                if way.radii[point - 1] >= _BRANCH_SHARE * before and behind < way.radii[point - 1] + 1.5:
                    break
                point -= 1
            return point
    return len(way)


def _start_of_lone_iliac(way: Axis) -> int:
    """Where the way goes on for long at under half the trunk's calibre, as when the other iliac is occluded."""
    middle = _middle(way)
    calibre = min(way.calibre(0, way.along[middle] + 1), _AORTA_RADIUS_MM)
    widest_ahead = np.maximum.accumulate(way.radii[::-1])[::-1]
    point = max(int(np.count_nonzero(widest_ahead >= _BRANCH_SHARE * calibre)), middle + 1)
    if point >= len(way) or way.along[-1] - way.along[point] < 6 * calibre:
        return len(way)
    return point if way.calibre(way.along[point]) < 0.45 * calibre else len(way)


def _iliac_fork(way: Axis, side: _Side, cell_mm3: float) -> _Fork | None:
    """The fork at which `side` leaves, if it and the way ahead are like each other and thinner than the trunk."""
    places, heights, depths = side
    side_radius = side.calibre(40.0)
    # The first place where the side vessel's own middle lies clear of the way.
    clear = (depths >= 0.7 * side_radius) & (heights >= 0.7 * depths)
    if not clear.any() or heights.max() < 1.5 * side_radius:
        return None
    place, middle = int(places[clear & (heights <= heights[clear].min() + side_radius)].min()), _middle(way)
    here, radius = way.along[place], way.radii[place]
    left = way.along[-1] - here
    # A false lumen is as wide as an iliac, but stays beside the way.
    if place <= middle or left < radius + 5 or heights.max() < min(left / 4, 4 * side_radius):
        return None
    trunk = way.calibre(0, here, 0.75)
    # An arm that is far shorter than the other may well be an arch vessel, so it must be more like it.
    least_likeness = _LEAST_LIKENESS if heights.max() >= left / 3 else 0.7
    weight = 0.0
    # Over the common iliacs, and again further on, in case one has an aneurysm.
    for reach in np.array([4.0, 8.0, 12.0]) * min(trunk, _AORTA_RADIUS_MM):
        onward = way.calibre(here + radius, min(here + radius + reach, way.along[-1] - side_radius), 0.4)
        thin, wide = sorted((onward, side.calibre(reach)))
        # The sinuses of the root and the rim of a cut end also make two arms, but short and thin for their trunk.
        is_rim = left < 4 * radius and thin < 0.5 * radius
        if thin >= least_likeness * wide and onward <= min(_ILIAC_SHARE * trunk, 10.0) and not is_rim:
            weight = max(weight, thin * thin / wide)
    # The bulk of the smaller arm tells this fork from those of the iliacs themselves.
    bulk = min(len(depths) * cell_mm3, float(np.pi * np.sum(way.radii[place + 1 :] ** 2 * np.diff(way.along[place:]))))
    stop = int(np.searchsorted(way.along, here - 0.5 * radius))
    # Two renal arteries next to a cut end also look like a fork, but there the trunk keeps its width to the end.
    while stop < len(way) and way.radii[stop] > max(0.75 * radius, 2 * side_radius):
        stop += 1
    return _Fork(weight * bulk**0.5, max(stop, middle + 1)) if weight else None
