"""How plausible a trunk is as an aorta, under every naming of its arms and every way that the patient could lie.

Scores are log odds. Each departure from the table of priors costs as under Student's t, so that one odd measure
does not outweigh all the others.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations, product

import numpy as np
from numpy.typing import NDArray

from ..branches.arms import AIM_MM
from ..branches.division import Division
from ..branches.trunk import Trunk
from ..graph import Flags, Floats, unit_vectors
from ..skeleton.rooted import Nodes
from . import priors
from .priors import ILIACS, PRIORS, Link

NAMES = tuple(PRIORS)
# Every order and direction of three axes. The first changes nothing.
_TURNS = np.array(
    [np.eye(3)[list(order)] * signs for order in permutations(range(3)) for signs in product((1, -1), repeat=3)]
)
# Headers most often have left and right swapped, or LPS taken for RAS. These two turns have these log odds, unless the
# header itself has less.
_IS_USUAL_MISTAKE = (_TURNS[:, 0, 0] == -1) & (_TURNS[:, 2, 2] == 1)
_MISTAKE_ODDS = 1.5
_DEGREES_OF_FREEDOM = 6.0
# What a usual measure costs. It is taken off a link's cost, where it would count against naming both vessels.
_USUAL_MISFIT = 0.5
# Readings that fall this far behind cannot change a name, and no more than so many are followed.
_HOPELESS = 9.0
_MOST_READINGS = 300
_COURSE_POINTS = 48
# Two points are level if the line through them slopes by under about 4°.
_LEVEL_SINE = 0.07
# An aorta with all its intercostal and lumbar arteries has about this many branches.
MOST_ARMS = 48


@dataclass(frozen=True)
class Readings:
    """Ways to read one division as anatomy, one a row.

    Attributes:
        is_turned: whether the patient lies otherwise than the header says.
        is_reversed: whether blood flows from the end of the path to its start.
        arms: the arm that bears each of `NAMES`, or -1.
    """

    division: Division
    scores: Floats
    is_turned: Flags
    is_reversed: Flags
    arms: Nodes

    @property
    def best_score(self) -> float:
        return float(self.scores.max(initial=-np.inf))


def misfit(deviations: Floats | float) -> Floats:
    """The cost of lying so many standard deviations off."""
    cost: Floats = (_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(np.square(deviations) / _DEGREES_OF_FREEDOM)
    return cost


def _turn_cost(cosines: Floats, degrees: Floats | float) -> Floats:
    return misfit(np.degrees(np.arccos(np.clip(cosines, -1, 1))) / degrees)


def readings_of(division: Division, score: float, to_ras: Floats, trust: float, to_beat: float) -> Readings:
    """The best readings of `division`, whose shape has `score`. `trust` is the log odds of the header's orientation."""
    frames = _TURNS @ to_ras
    trunk, arms = division.trunk, division.arms[:MOST_ARMS]
    origins = np.array([arm.origin for arm in arms], dtype=np.intp)
    radii = np.array([arm.radius for arm in arms])
    widths = radii / trunk.smoothed_radii[origins]
    nameless = np.square(np.maximum(widths - priors.NAMELESS_WIDTH, 0) / priors.NAMELESS_SPREAD) / 2
    doubts = np.array([arm.doubt for arm in arms])
    lengths = np.array([arm.length for arm in arms])
    # An arm in doubt that gets no name is a bulge, at no cost.
    nameless *= (doubts == 0) * np.clip(lengths / (AIM_MM * trunk.scale), 1, priors.NAMELESS_LENGTHS)

    # One row for each frame with the flow along the path, then one for each with the flow against it.
    scores = (
        score
        - nameless.sum()
        + np.concatenate([_shape_scores(trunk, frames, way) + _side_scores(division, frames, way) for way in (1, -1)])
    )
    scores[:: len(frames)] += trust
    scores[np.tile(_IS_USUAL_MISTAKE, 2)] += min(trust, _MISTAKE_ODDS)
    gains = np.concatenate([_gains(division, frames, way, widths) + nameless - doubts for way in (1, -1)])
    # A last arm, which is -1, stands for a name that is not given.
    gains = np.concatenate((gains, np.zeros((*gains.shape[:2], 1))), axis=2)
    # The most that later names can add, and the most that a reading can score.
    most = np.maximum(gains + priors.LINK_ODDS * (np.arange(len(arms) + 1) < len(arms)), 0)
    hopes = np.cumsum(most.max(axis=2)[:, ::-1], axis=1)[:, ::-1] - most.max(axis=2)
    ceilings = scores + most.max(axis=1).sum(axis=1)
    places = np.append(trunk.along[origins], 0.0) / trunk.scale
    places = np.stack((places, trunk.along[-1] / trunk.scale - places))
    aims = np.array([*(arm.aim for arm in arms), np.zeros(3)])
    forks_early = np.array([*(arm.forks_early for arm in arms), None], dtype=np.float64)
    links = _Links(trunk.along[-1] / trunk.scale, np.log(np.append(radii, 1.0)), np.log(np.append(lengths, 1.0)))

    poses = np.flatnonzero(ceilings >= to_beat - _HOPELESS)
    scores, chosen = scores[poses], np.empty((len(poses), 0), dtype=np.intp)
    for step, prior in enumerate(PRIORS.values()):
        allowed = gains[poses, step] > -_HOPELESS / 2 - priors.LINK_ODDS
        allowed[np.arange(len(poses))[:, None], chosen] = False
        for other, wanted in ((prior.needs, True), (prior.excludes, False)):
            if other:
                allowed &= (chosen[:, NAMES.index(other), None] >= 0) == wanted
        allowed[:, -1] = True
        rows, picks = np.nonzero(allowed)
        poses, chosen, picks = poses[rows], chosen[rows], np.where(picks == len(arms), -1, picks)
        scores, ways = scores[rows] + gains[poses, step, picks], poses // len(frames)
        for link in prior.links:
            others = chosen[:, NAMES.index(link.other)]
            scores -= links.cost(link, picks, others, places[ways, picks], places[ways, others])
            if link.apart:
                apart = np.einsum("rij,rj->ri", frames[poses % len(frames)], unit_vectors(aims[picks] - aims[others]))
                scores -= _turn_cost(apart @ link.apart, priors.APART_DEGREES) * ((picks >= 0) & (others >= 0))
            if link is prior.links[0]:
                scores -= prior.absence * links.is_lacking(picks, others, places[ways, others] + link.distance_mm)
                lacking = links.is_lacking(others, picks, places[ways, picks] - link.distance_mm)
                scores -= PRIORS[link.other].absence * lacking
        if NAMES[step] == "left_common_carotid":
            odds = np.where(picks >= 0, priors.FORK_ODDS, priors.NO_CAROTID_ODDS)
            scores -= odds * (forks_early[chosen[:, NAMES.index("innominate")]] == (picks >= 0))
        is_linked = (chosen[:, [NAMES.index(link.other) for link in prior.links]] >= 0).any(axis=1)
        scores += priors.LINK_ODDS * (is_linked & (picks >= 0))
        chosen = np.column_stack((chosen, picks))
        # An iliac is only known by its twin, and a right carotid by the subclavian that makes up for the innominate.
        if prior.needs and NAMES[step] in (ILIACS[1], "aberrant_right_subclavian"):
            scores[(chosen[:, NAMES.index(prior.needs)] >= 0) & (picks < 0)] = -np.inf
        bounds = np.minimum(scores + hopes[poses, step], ceilings[poses])
        kept = np.flatnonzero(bounds >= max(to_beat - _HOPELESS, -1e9))
        kept = kept[np.lexsort((-scores[kept], -bounds[kept]))[:_MOST_READINGS]]
        if not len(kept):
            return Readings(division, scores[:0], kept > 0, kept > 0, np.empty((0, len(NAMES)), dtype=np.intp))
        poses, scores, chosen = poses[kept], scores[kept], chosen[kept]
    return Readings(division, scores, poses % len(frames) > 0, poses >= len(frames), chosen)


@dataclass(frozen=True)
class _Links:
    """Costs that concern two vessels. Places are in an adult's mm from the upstream end."""

    length: float
    log_radii: Floats
    log_lengths: Floats

    def cost(self, link: Link, own: Nodes, other: Nodes, own_places: Floats, other_places: Floats) -> Floats:
        distances = own_places - other_places
        cost = misfit((distances - link.distance_mm) / link.spread_mm) - _USUAL_MISFIT
        if link.width:
            ratios = self.log_radii[own] - self.log_radii[other]
            cost += misfit((ratios - np.log(link.width)) / priors.LINKED_WIDTH_SPREAD) - _USUAL_MISFIT
        if link.length:
            ratios = self.log_lengths[own] - self.log_lengths[other]
            cost -= _side_evidence(ratios, np.log(link.length), priors.LENGTH_SPREAD)
        return np.where((own >= 0) & (other >= 0), cost, 0.0)

    def is_lacking(self, own: Nodes, other: Nodes, expected: Floats) -> NDArray[np.bool_]:
        return (own < 0) & (other >= 0) & (expected > 0) & (expected < self.length)


def _gains(division: Division, frames: Floats, way: int, widths: Floats) -> Floats:
    """The log odds of each name for each arm by itself: frames × names × arms."""
    trunk, arms, table = division.trunk, division.arms[: len(widths)], PRIORS.values()
    if not arms:
        return np.zeros((len(frames), len(NAMES), 0))
    origins = np.array([arm.origin for arm in arms])
    places, reach = trunk.along[origins], 1.5 * trunk.smoothed_radii[origins]
    flows = way * unit_vectors(_points_at(trunk, places + reach) - _points_at(trunk, places - reach))
    lengths = np.array([arm.length for arm in arms]) / trunk.scale

    def cosines(expected: Floats, found: Floats) -> Floats:
        products: Floats = np.einsum(
            "nai,fai->fna", unit_vectors(expected), unit_vectors(found) @ frames.transpose(0, 2, 1)
        )
        return products

    def column(field: str) -> Floats:
        return np.array([getattr(prior, field) for prior in table], dtype=np.float64)[:, None]

    # A stub still points the way that it left.
    shown = np.minimum(lengths / AIM_MM, 1)[:, None]
    sides = np.broadcast_to(column("side"), (len(NAMES), len(arms), 3))
    gains = (
        column("odds")
        - misfit(np.log(widths / column("width")) / priors.WIDTH_SPREAD)
        - _turn_cost(cosines(np.broadcast_to(column("flow"), sides.shape), flows), priors.FLOW_DEGREES)
        - _turn_cost(cosines(sides, np.array([arm.side for arm in arms])), priors.SIDE_DEGREES)
        - _turn_cost(
            cosines(sides * (1 - shown) + column("aim") * shown, np.array([arm.aim for arm in arms])),
            column("aim_degrees"),
        )
    )
    is_iliac = np.isin(NAMES, ILIACS)[:, None]
    gains -= is_iliac * priors.FORK_ODDS * np.array([bool(arm.forks_early) for arm in arms])
    to_end = trunk.along[-1] - places if way > 0 else places
    possible = (lengths * [not arm.doubt for arm in arms] >= column("least_mm")) & (~is_iliac | (to_end <= reach))
    return np.where(possible, gains, -np.inf)


def _points_at(trunk: Trunk, places: Floats) -> Floats:
    return np.stack([np.interp(places, trunk.along, column) for column in trunk.points.T], axis=-1)


def _shape_scores(trunk: Trunk, frames: Floats, way: int) -> Floats:
    """For each frame, how well the trunk's own course fits: it may rise to an arch, and then it descends."""
    calibre, places = float(np.median(trunk.smoothed_radii)), np.linspace(0, trunk.along[-1], _COURSE_POINTS)[::way]
    points = _points_at(trunk, places) @ frames.transpose(0, 2, 1)
    rows, heights = np.arange(len(frames)), points[..., 2]
    tops = heights.argmax(axis=1)
    rises, falls = heights[rows, tops] - heights[:, 0], heights[rows, tops] - heights[:, -1]
    # The two limbs of the arch, at the lowest height that both reach.
    off_level = np.abs(heights - np.maximum(heights[:, :1], heights[:, -1:]))
    is_before = np.arange(_COURSE_POINTS) < tops[:, None]
    limbs = [points[rows, np.where(limb, off_level, np.inf).argmin(axis=1)] for limb in (is_before, ~is_before)]
    arch = priors.ARCH_ODDS - _turn_cost(
        unit_vectors(limbs[1] - limbs[0]) @ unit_vectors(np.array(priors.ARCH_DIRECTION)), priors.ARCH_DEGREES
    )
    scores = np.where(np.minimum(rises, falls) > calibre, arch, 0.0)
    scores -= misfit(np.maximum(rises / (priors.ASCENDING_MM * trunk.scale) - 1, 0) / priors.ASCENDING_SPREAD)
    # Only a trunk longer than an arch must end by descending.
    if trunk.along[-1] > priors.ASCENDING_MM * trunk.scale:
        descent = unit_vectors(points[:, -1] - points[:, -_COURSE_POINTS // 3]) @ unit_vectors(
            np.array(priors.DESCENT_DIRECTION)
        )
        scores -= _turn_cost(descent, priors.FLOW_DEGREES)
    # The aorta narrows downstream.
    radii = np.interp(places, trunk.along, trunk.tree.radii[trunk.path])
    upper, _, lower = np.sort(radii.reshape(3, -1), axis=1)[:, _COURSE_POINTS // 9]
    return scores + float(np.clip(np.log(upper / lower) / priors.WIDTH_SPREAD, -priors.TAPER_ODDS, priors.TAPER_ODDS))


def _side_scores(division: Division, frames: Floats, way: int) -> Floats:
    """For each frame, how much better the trunk's lower end fits than its mirror image would."""
    trunk, tree = division.trunk, division.trunk.tree
    end, length = trunk.along[::way][-1], min(trunk.along[-1], priors.LEAN_MM * trunk.scale)
    above, below = _points_at(trunk, np.array([end - way * length, end]))
    scores = _side_evidence(frames[:, 0] @ unit_vectors(above - below), priors.LEAN, priors.LEAN_SPREAD)
    at_end = [arm for arm in division.arms if abs(trunk.along[arm.origin] - end) <= trunk.smoothed_radii[arm.origin]]
    iliacs = [arm.first for arm in at_end if arm.length >= priors.CROSSING_MM * trunk.scale]
    if len(iliacs) != len(ILIACS):
        return scores
    one, other = tree.points[[tree.node_after(first, priors.CROSSING_MM * trunk.scale) for first in iliacs]]
    rightwards, forwards, _ = (frames @ (one - other)).T
    angles = np.degrees(np.arctan2(forwards * np.sign(rightwards), np.abs(rightwards)))
    scores += _side_evidence(angles, priors.CROSSING_DEGREES, priors.CROSSING_SPREAD_DEGREES)
    if sum(arm.length >= priors.GROIN_MM for arm in at_end) == len(ILIACS):
        groins = (tree.points[tree.tips[iliacs]] - below) @ frames.transpose(0, 2, 1)
        # Only ends that one slice has cut lie alike on both sides.
        is_level = np.abs(unit_vectors(groins[:, 0] - groins[:, 1])[:, 2]) <= _LEVEL_SINE
        offsets = -groins[..., 0].mean(axis=1)
        scores += is_level * _side_evidence(offsets, priors.END_OFFSET_MM, priors.END_OFFSET_SPREAD_MM)
    return scores


def _side_evidence(values: Floats, usual: float, spread: float) -> Floats:
    """Half the log odds of each value against its negative, since its mirror image gets the other half."""
    own, mirrored = (np.exp(-np.square((side * values - usual) / spread) / 2) for side in (1, -1))
    evidence: Floats = np.log((own + priors.STRAY_DENSITY) / (mirrored + priors.STRAY_DENSITY)) / 2
    return evidence
