"""Dividing a prediction among the parts of its reference: the trunk, the branches and the trunk's segments."""

import math
from collections.abc import Mapping
from dataclasses import replace

from ..engine.masks import Mask
from ..engine.nearest import nearest_distances
from ..engine.surfaces import surface_of
from .branch_match import BranchMatch
from .branch_sources import parts_of
from .pair import Pair
from .reference_tree import nearer_to_other

# What is predicted farther from the trunk than this is an island and belongs to no segment.
_SEGMENT_REACH_MM = 20.0


def trunk_and_branches(match: BranchMatch) -> dict[str, Pair]:
    """A predicted voxel goes by its label where the branches are labels, and else to the nearer of the two."""
    scene, tree, foreground = match.scene, match.reference, match.foreground
    if match.by_label:
        predicted = parts_of(match.predicted, scene.grid, scene.config)
        in_trunk, in_branches = predicted.trunk, Mask.union(predicted.branches.values(), scene.grid.shape)
    elif tree.trunk or tree.all_branches:
        in_branches = nearer_to_other(foreground, tree.trunk, tree.all_branches, scene.grid)
        in_trunk = foreground - in_branches
    else:
        return {}
    sides = {"trunk": (in_trunk, tree.trunk), "branches": (in_branches, tree.all_branches)}
    return {name: Pair(found, true, scene) for name, (found, true) in sides.items() if true}


def segment_pairs(trunk: Pair, segments: Mapping[str, Mask]) -> dict[str, Pair]:
    """A voxel of the predicted trunk goes to the nearest segment. Where two segments meet there is no surface."""
    if not segments:
        return {}
    grid, rest = trunk.grid, trunk.reference
    near = waiting = _within_reach(trunk)
    pairs = {}
    for name, true in segments.items():
        rest -= true
        later = nearer_to_other(waiting, true, rest, grid)
        found, waiting = waiting - later, later
        others = (near - found) | (trunk.reference - true)
        ignored = others | trunk.scene.ignored if trunk.scene.ignored else others
        pairs[name] = Pair(found, true, replace(trunk.scene, ignored=ignored))
    return pairs


def _within_reach(trunk: Pair) -> Mask:
    """The predicted trunk without its islands."""
    grid, predicted = trunk.grid, trunk.prediction
    if trunk.fp > trunk.reference.count:  # A flood is cut down before its voxels are measured.
        predicted = trunk.reference.dilated([math.ceil(_SEGMENT_REACH_MM / step) for step in grid.spacing]) & predicted
    surface = surface_of(trunk.reference, grid)

    def near(piece: Mask) -> Mask:
        return piece.select(nearest_distances(piece, surface, grid.spacing) <= _SEGMENT_REACH_MM + 1e-6)

    return (predicted & trunk.reference) | (predicted - trunk.reference).piecewise(near)
