"""The score that chooses checkpoints. docs/checkpoints.md has the formula and what it is held to."""

import math
import operator
from collections.abc import Mapping

from ..config import EvalConfig
from ..config.catalogue import DICE, HD95
from ..config.metric_types import mean_of, ratio
from ..engine.distances import SurfaceDistances
from ..engine.surface_distances import directed_distances
from .branch_match import BranchMatch, MatchedBranch
from .pair import Measures, Pair

# Scores of different versions are not compared.
SCORE_VERSION = 2
# What is left of the structures' score when every branch is lost.
WITHOUT_BRANCHES = 0.25
# What is left of a branch's score when it is severed. At a half, severing all would beat a shift by one 3 mm slice.
SEVERED = 0.25


def combined_score(
    pairs: Mapping[str, Pair], match: BranchMatch | None, config: EvalConfig, *, diverged: bool
) -> float:
    """A product, so that it falls to 0 with the overlap whatever the branches do."""
    present = [pair for pair in pairs.values() if pair.reference]
    stray_voxels = sum(pair.fp for pair in pairs.values() if not pair.reference)
    if not present:
        return 0.0 if stray_voxels or diverged else 1.0 if config.count_absent else math.nan
    branches = list(match.matched.values()) if match else []
    reference_voxels = sum(pair.reference.count for pair in present)
    # A structure that is a branch has its own term below, so here it only weighs its share of the volume.
    weights = [pair.reference.count / reference_voxels if _is_branch(pair, match) else 1.0 for pair in present]
    scores = [DICE.of(pair) * _closeness(_without_lost_branches(pair, match)) if pair.tp else 0.0 for pair in present]
    score = math.fsum(map(operator.mul, scores, weights)) / math.fsum(weights)
    # A stray label costs by its volume: as one more structure, a single voxel would cost as much as a flood.
    score *= reference_voxels / (reference_voxels + stray_voxels)
    if not branches:
        return score
    # The root mean square makes one lost vessel cost more than a small error in every vessel.
    shortfall = math.sqrt(mean_of((1 - _branch_score(branch)) ** 2 for branch in branches))
    score *= 1 - (1 - WITHOUT_BRANCHES) * shortfall
    detection_rate = ratio(sum(branch.detected for branch in branches), len(branches))
    return score + config.score_branch_weight * (detection_rate - score)


def _closeness(pair: Measures) -> float:
    """w + (1 − w) / (1 + HD95/τ)."""
    weight = pair.config.score_dice_weight
    return weight + (1 - weight) / (1 + HD95.of(pair) / pair.config.score_tau_mm)


def _branch_score(branch: MatchedBranch) -> float:
    """Mostly that of the part that is joined to the trunk, so that a gap never scores below losing all beyond it."""

    def of(pair: Pair) -> float:
        # One voxel of error takes much of a thin vessel's Dice, so the shortfall is squared.
        return (1 - (1 - DICE.of(pair)) ** 2) * _closeness(pair) if pair.tp else 0.0

    return 0.0 if branch.flooded else SEVERED * of(branch.pair) + (1 - SEVERED) * of(branch.joined_pair)


def _is_branch(pair: Pair, match: BranchMatch | None) -> bool:
    """Whether the structure is mostly branches, and not the trunk."""
    if match is None or _holds_trunk(pair, match):
        return False
    return 2 * (pair.reference & match.reference.all_branches).count > pair.reference.count


def _holds_trunk(pair: Pair, match: BranchMatch) -> bool:
    return 2 * (pair.reference & match.reference.trunk).count > match.reference.trunk.count


def _without_lost_branches(pair: Pair, match: BranchMatch | None) -> Measures:
    """For a structure that holds both the trunk and branches, the branches' surface counts as found.

    Their distances have their own term. Here, one voxel on a lost vessel would take tens of mm off HD95.
    """
    if match is None or not pair.reference & match.reference.all_branches or not _holds_trunk(pair, match):
        return pair
    predicted, true = pair.surfaces
    back = directed_distances(true, predicted, excused=match.reference.neighbourhoods).distances
    distances = SurfaceDistances(pair.distances.to_reference, back)
    return Measures(pair.config, pair.structure, pair.tp, pair.fp, pair.fn, pair.tn, lambda: distances)
