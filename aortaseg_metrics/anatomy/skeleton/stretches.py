"""Short stretches of vessel, and how well one continues another."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..graph import Flags, Floats, arc_lengths_of, units
from .lumen import Lumen
from .rooted import RADIUS_ERROR_MM, Nodes, Rooted

# A stretch is this many radii long. It is a vessel if this share of it is a tube.
STRETCH_RADII = 4.0
_TUBE_SHARE = 0.4
# What is this many times as wide as a vessel is another vessel.
WIDER = 1.5
# Across a contact, these are the standard deviations of a vessel's turn, and of the logarithm of its radius where that
# grows and where it shrinks.
_TURN_DEGREES = 30.0
_GROWTH_SPREAD, _SHRINK_SPREAD = 0.2, 0.35
# The least and the most radii for which a contact hides a vessel's centreline, and how many cost one squared deviation.
_SHORTEST_GAP, LONGEST_GAP, _USUAL_GAP = 2.5, 18.0, 12.0


class Stretches(NamedTuple):
    """Each starts at a point and leads away from it. Its size is its mean radius, with half the error of that added."""

    points: Floats
    ways: Floats
    sizes: Floats

    @classmethod
    def along(cls, points: Floats, radii: Floats, places: Floats, lasts: Nodes) -> Stretches:
        """From each of a row of points at `places`, as far as its entry in `lasts` at most."""
        sizes, firsts = radii + RADIUS_ERROR_MM / 2, np.arange(len(points))
        ends = np.minimum(np.searchsorted(places, places + STRETCH_RADII * sizes), lasts)
        return cls(points, units(points[ends] - points), _means(sizes, firsts, ends))

    def pick(self, chosen: Nodes | Flags) -> Stretches:
        return Stretches(*(each[chosen] for each in self))

    def misfits(self, onward: Stretches) -> Floats:
        """Squared deviations, if each of `onward` continued the vessel that comes along each of these to its point."""
        steps = onward.points - self.points[:, None]
        chords, gaps = units(steps), np.linalg.norm(steps, axis=2) / self.sizes[:, None]
        cosines = np.array([-(chords * self.ways[:, None]).sum(axis=2), (chords * onward.ways).sum(axis=2)])
        growth = np.log(onward.sizes / self.sizes[:, None])
        misfits = (
            np.square(np.degrees(np.arccos(cosines.clip(-1, 1))) / _TURN_DEGREES).sum(axis=0)
            + np.square(growth / np.where(growth > 0, _GROWTH_SPREAD, _SHRINK_SPREAD))
            + gaps / _USUAL_GAP
        )
        return np.where((gaps >= _SHORTEST_GAP) & (gaps <= LONGEST_GAP), misfits, np.inf)


@dataclass(frozen=True)
class Survey:
    """A tree, rooted in the trunk, with the stretch that leads onward from each node.

    Attributes:
        is_vessel: whether that stretch is whole, and a tube.
        on_spine: the two bulkiest ways from the root. They hold the trunk, and go on into a branch at either end.
    """

    tree: Rooted
    lumen: Lumen
    onward: Stretches
    is_vessel: Flags
    on_spine: Flags

    @classmethod
    def of(cls, tree: Rooted, lumen: Lumen) -> Survey:
        nodes, heirs = np.arange(len(tree.radii)), np.flatnonzero(tree.parents == 0)
        places = np.cumsum(tree.steps(nodes))
        ends = np.searchsorted(places, places + STRETCH_RADII * tree.radii)
        is_vessel = (ends <= tree.tips) & (_means(tree.is_tube, nodes, np.minimum(ends, tree.tips)) >= _TUBE_SHARE)
        on_spine = np.isin(tree.tips, tree.tips[heirs[np.argsort(-tree.bulk[heirs], kind="stable")[:2]]])
        return cls(tree, lumen, Stretches.along(tree.points, tree.radii, places, tree.tips), is_vessel, on_spine)

    def behind(self, line: Nodes) -> Stretches:
        """From each node of a line, back towards its start."""
        back, points = line[::-1], self.tree.points[line[::-1]]
        found = Stretches.along(
            points, self.tree.radii[back], arc_lengths_of(points), np.full_like(line, len(line) - 1)
        )
        return found.pick(np.arange(len(line))[::-1])

    def joins(self, starts: Floats, ends: Floats) -> Flags:
        """Which straight links lie in the mask."""
        return np.asarray(self.lumen.holds(points_between(starts, ends)).all(axis=0))


def points_between(starts: Floats, ends: Floats, count: int = 13) -> Floats:
    """Points on straight links, along a new first axis."""
    return starts + np.multiply.outer(np.linspace(0, 1, count), ends - starts)


def _means(values: Floats | Flags, firsts: Nodes, lasts: Nodes) -> Floats:
    sums = np.append(0, np.cumsum(values))
    means: Floats = (sums[lasts + 1] - sums[firsts]) / (lasts + 1 - firsts)
    return means
