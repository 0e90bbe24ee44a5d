"""The trunk's axis: the widest way through the mask, from the root or a cut end to the iliac bifurcation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .graph import Floats, Graph, Indices, groups, norms

# An adult's aorta has about this radius. Anything wider is an aneurysm, which must not lure the axis into it.
_AORTA_RADIUS_MM = 13.0
# A vessel that is this much thinner than the trunk just before it is a branch, not more trunk.
_BRANCH_SHARE = 0.55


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


@dataclass(frozen=True)
class _Fork:
    stop: int
    side_radius: float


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
    sides = groups(graph.pieces(heights > 2.0))
    sides = [side for side in sides if heights[side].min() <= gap_mm + graph.moves_mm.max()]
    backwards = way[::-1]
    forks = [
        _bifurcation(axis, [(places[side], heights[side], depths[side]) for side in sides])
        for axis, places in ((way, balls), (backwards, len(way) - 1 - balls))
    ]
    stops = [_last_wide_point(way), _last_wide_point(backwards)]
    found = [(fork.side_radius, end) for end, fork in enumerate(forks) if fork is not None]
    if found:
        outlet = max(found)[1]
        fork = forks[outlet]
        assert fork is not None
        stops[outlet] = min(stops[outlet], fork.stop)
    else:
        half = way.along[-1] / 2
        outlet = int(way.calibre(0, half, 0.75) < way.calibre(half, np.inf, 0.75))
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
            while point > middle + 1 and way.radii[point - 1] < 0.75 * min(before, _AORTA_RADIUS_MM):
                point -= 1
            return point
    return len(way)


def _bifurcation(way: Axis, sides: list[tuple[Indices, Floats, Floats]]) -> _Fork | None:
    """The fork into two vessels that are like each other and thinner than the one before. Of several, the widest."""
    best = None
    middle = _middle(way)
    for places, heights, depths in sides:
        side_radius = _side_radius(heights, depths)
        # The first place where the side vessel's own middle lies clear of the way.
        clear = (depths >= 0.7 * side_radius) & (heights >= 0.7 * depths)
        if not clear.any() or heights.max() < 1.5 * side_radius:
            continue
        place = int(places[clear & (heights <= heights[clear].min() + side_radius)].min())
        here, radius = way.along[place], way.radii[place]
        if place <= middle or way.along[-1] - here < radius + 5:
            continue
        onward = way.calibre(here + radius, min(here + 9 * radius, way.along[-1] - side_radius), 0.4)
        before = way.calibre(here - 8 * radius, here - radius, 0.4)
        likeness, narrowing = side_radius / onward, onward / before
        if narrowing > 0.92 or likeness < max(0.55, narrowing - 0.1):
            continue
        if best is None or min(side_radius, onward) > best.side_radius:
            stop = int(np.searchsorted(way.along, here - 0.5 * radius))
            best = _Fork(max(stop, middle + 1), min(side_radius, onward))
    return best


def _side_radius(heights: Floats, depths: Floats) -> float:
    """The usual radius of a side vessel over its first 40 mm."""
    rings = ((heights - heights.min()) // 4).astype(np.int64)
    widest = np.zeros(rings.max() + 1)
    np.maximum.at(widest, rings, depths)
    return float(np.median(widest[: min(max(len(widest) - 1, 1), 10)]))
