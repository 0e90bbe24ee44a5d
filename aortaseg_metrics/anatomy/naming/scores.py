"""Score a trunk's course, and each name for each candidate branch, against the priors.

Scores are log odds, and costs are negative log odds. `frames` is a stack of rotations from the tree's axes to RAS,
one for each way that the patient could lie. `flow` is 1 if blood flows along the trunk's path, and -1 if against it.
"""

from __future__ import annotations

import numpy as np

from ..branches.candidates import DIRECTION_LENGTH_MM
from ..branches.division import Division
from ..branches.trunk import Trunk
from ..graph import Floats, unit_vectors
from . import priors
from .priors import PRIORS

# Student's t has heavy tails, so one odd measurement does not outweigh all the others.
_DEGREES_OF_FREEDOM = 6.0
_COURSE_POINTS = 48
# Two points are level if the line through them slopes by under about 4°.
_MAX_LEVEL_SINE = 0.07


def deviation_cost(deviations: Floats | float) -> Floats:
    """Return the cost of lying so many standard deviations from the mean, under Student's t."""
    cost: Floats = (_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(np.square(deviations) / _DEGREES_OF_FREEDOM)
    return cost


def angle_cost(cosines: Floats, degrees: Floats | float) -> Floats:
    return deviation_cost(np.degrees(np.arccos(np.clip(cosines, -1, 1))) / degrees)


def _widths(division: Division) -> Floats:
    """Return each candidate's radius over the trunk's."""
    return np.array([each.radius / division.trunk.smoothed_radii[each.origin] for each in division.candidates])


def unnamed_costs(division: Division) -> Floats:
    """Return the cost of leaving each candidate without a name, which is high for a wide and long one."""
    costs = np.square(np.maximum(_widths(division) - priors.UNNAMED_WIDTH, 0) / priors.UNNAMED_SPREAD) / 2
    lengths = np.array([each.length for each in division.candidates]) / (DIRECTION_LENGTH_MM * division.trunk.scale)
    # An ambiguous stub without a name is a bulge, which costs nothing.
    is_vessel = np.array([each.neg_log_odds == 0 for each in division.candidates])
    costs *= is_vessel * np.clip(lengths, 1, priors.MAX_UNNAMED_LENGTHS)
    return costs


def name_scores(division: Division, frames: Floats, flow: int) -> Floats:
    """Score each name for each candidate by its own width and directions. The shape is (frames, names, candidates)."""
    trunk, candidates, table = division.trunk, division.candidates, PRIORS.values()
    if not candidates:
        return np.zeros((len(frames), len(PRIORS), 0))
    origins = np.array([each.origin for each in candidates])
    places, reach = trunk.along[origins], 1.5 * trunk.smoothed_radii[origins]
    flows = flow * unit_vectors(trunk.at(places + reach) - trunk.at(places - reach))
    lengths = np.array([each.length for each in candidates]) / trunk.scale

    def cosines(expected: Floats, found: Floats) -> Floats:
        in_ras = unit_vectors(found) @ frames.transpose(0, 2, 1)
        return np.asarray(np.einsum("nai,fai->fna", unit_vectors(expected), in_ras))

    def column(field: str) -> Floats:
        return np.array([getattr(prior, field) for prior in table], dtype=np.float64)[:, None]

    # A short stub still points the way that it left, so blend the expected `side` into `aim` by length.
    seen_share = np.minimum(lengths / DIRECTION_LENGTH_MM, 1)[:, None]
    sides = np.broadcast_to(column("side"), (len(PRIORS), len(candidates), 3))
    aims = sides * (1 - seen_share) + column("aim") * seen_share
    at_bifurcation = column("at_bifurcation") > 0
    scores = (
        column("odds")
        - deviation_cost(np.log(_widths(division) / column("width")) / priors.WIDTH_SPREAD)
        - angle_cost(cosines(np.broadcast_to(column("flow"), sides.shape), flows), priors.FLOW_DEGREES)
        - angle_cost(cosines(sides, np.array([each.side for each in candidates])), priors.SIDE_DEGREES)
        - angle_cost(cosines(aims, np.array([each.aim for each in candidates])), column("aim_degrees"))
        - at_bifurcation * priors.UNEXPECTED_FORK_COST * np.array([bool(each.forks_early) for each in candidates])
    )
    is_at_end = (trunk.along[-1] - places if flow > 0 else places) <= reach
    is_long_enough = lengths * [not each.neg_log_odds for each in candidates] >= column("min_length_mm")
    return np.where(is_long_enough & (is_at_end | ~at_bifurcation), scores, -np.inf)


def course_scores(trunk: Trunk, frames: Floats, flow: int) -> Floats:
    """Score the trunk's course in each frame: it may rise to an arch, and then it descends and narrows."""
    radius, places = float(np.median(trunk.smoothed_radii)), np.linspace(0, trunk.along[-1], _COURSE_POINTS)[::flow]
    points = trunk.at(places) @ frames.transpose(0, 2, 1)
    rows, heights = np.arange(len(frames)), points[..., 2]
    tops = heights.argmax(axis=1)
    rises, falls = heights[rows, tops] - heights[:, 0], heights[rows, tops] - heights[:, -1]
    # The two limbs of the arch, at the lowest height that both reach.
    off_level = np.abs(heights - np.maximum(heights[:, :1], heights[:, -1:]))
    is_before = np.arange(_COURSE_POINTS) < tops[:, None]
    limbs = [points[rows, np.where(limb, off_level, np.inf).argmin(axis=1)] for limb in (is_before, ~is_before)]
    cosines = unit_vectors(limbs[1] - limbs[0]) @ unit_vectors(np.array(priors.ARCH_DIRECTION))
    arch = priors.ARCH_ODDS - angle_cost(cosines, priors.ARCH_DEGREES)
    scores = np.where(np.minimum(rises, falls) > radius, arch, 0.0)
    scores -= deviation_cost(np.maximum(rises / (priors.ASCENDING_MM * trunk.scale) - 1, 0) / priors.ASCENDING_SPREAD)
    # Only a trunk longer than an arch must end by descending.
    if trunk.along[-1] > priors.ASCENDING_MM * trunk.scale:
        descent = unit_vectors(points[:, -1] - points[:, -_COURSE_POINTS // 3])
        scores -= angle_cost(descent @ unit_vectors(np.array(priors.DESCENT_DIRECTION)), priors.FLOW_DEGREES)
    # The aorta narrows downstream.
    radii = np.interp(places, trunk.along, trunk.tree.radii[trunk.path])
    upper, _, lower = np.sort(radii.reshape(3, -1), axis=1)[:, _COURSE_POINTS // 9]
    return scores + float(np.clip(np.log(upper / lower) / priors.WIDTH_SPREAD, -priors.TAPER_ODDS, priors.TAPER_ODDS))


def side_scores(division: Division, frames: Floats, flow: int) -> Floats:
    """Score, in each frame, how much better the trunk's lower end fits than its mirror image would."""
    trunk, tree = division.trunk, division.trunk.tree
    end, length = trunk.along[::flow][-1], min(trunk.along[-1], priors.LEAN_MM * trunk.scale)
    above, below = trunk.at(np.array([end - flow * length, end]))
    scores = side_evidence(frames[:, 0] @ unit_vectors(above - below), priors.LEAN, priors.LEAN_SPREAD)
    is_at_end = np.abs(trunk.along - end) <= trunk.smoothed_radii
    at_end = [each for each in division.candidates if is_at_end[each.origin]]
    iliacs = [each.first for each in at_end if each.length >= priors.CROSSING_MM * trunk.scale]
    if len(iliacs) != 2:
        return scores
    one, other = tree.points[[tree.node_after(first, priors.CROSSING_MM * trunk.scale) for first in iliacs]]
    rightwards, forwards, _ = (frames @ (one - other)).T
    angles = np.degrees(np.arctan2(forwards * np.sign(rightwards), np.abs(rightwards)))
    scores += side_evidence(angles, priors.CROSSING_DEGREES, priors.CROSSING_SPREAD_DEGREES)
    if sum(each.length >= priors.GROIN_MM for each in at_end) == 2:
        groins = (tree.points[tree.tips[iliacs]] - below) @ frames.transpose(0, 2, 1)
        # The iliacs' ends are symmetric about the midline only if one slice has cut both.
        is_level = np.abs(unit_vectors(groins[:, 0] - groins[:, 1])[:, 2]) <= _MAX_LEVEL_SINE
        offsets = -groins[..., 0].mean(axis=1)
        scores += is_level * side_evidence(offsets, priors.END_OFFSET_MM, priors.END_OFFSET_SPREAD_MM)
    return scores


def side_evidence(values: Floats, usual: float, spread: float) -> Floats:
    """Return half the log odds of each value against its negative. The mirror image loses the other half."""
    own, mirrored = (np.exp(-np.square((side * values - usual) / spread) / 2) for side in (1, -1))
    evidence: Floats = np.log((own + priors.OUTLIER_DENSITY) / (mirrored + priors.OUTLIER_DENSITY)) / 2
    return evidence
