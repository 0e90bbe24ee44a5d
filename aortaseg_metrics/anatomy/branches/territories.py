"""Give each voxel to the trunk or to an arm, by the centreline that covers it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...engine.components import components
from ...engine.masks import Mask
from ..pose import inside_balls, nearest_balls
from ..skeleton.lumen import Lumen
from ..skeleton.rooted import Skeleton
from .division import Division

_TRUNK, _NO_ONE = -1, -2


class Territories(NamedTuple):
    """The trunk with its bulges, and each arm. An arm's mask may be empty."""

    trunk: Mask
    arms: list[Mask]


def territories_of(mask: Mask, known: Mask | None, lumen: Lumen, skeleton: Skeleton, division: Division) -> Territories:
    """Divide `mask`. A `known` trunk stays as it is."""
    tree, voxel_mm, of_nodes = division.trunk.tree, lumen.voxel_mm, division.owners()
    wall = division.wall[of_nodes[division.wall] < 0]
    # A voxel more takes in the skin of the wall, which would else hang on the nearest branch as a skirt.
    body = known or inside_balls(mask, voxel_mm, tree.points[wall], tree.radii[wall] + voxel_mm.min())
    rest = mask - body
    voxels, nodes = rest.voxels(), np.flatnonzero(of_nodes >= 0)
    labels = np.full(len(skeleton.radii) + 1, _NO_ONE)
    labels[tree.numbers] = of_nodes
    owners = labels[skeleton.owners][lumen.samples_at(voxels)]
    if known:
        # What would be a bulge is the funnel of an arm within two of its radii, or else belongs to nothing.
        left = np.flatnonzero(owners == _TRUNK)
        nearest, heights = nearest_balls(voxels[left] * voxel_mm, tree.points[nodes], 2 * tree.radii[nodes])
        owners[left] = _NO_ONE
        owners[left[heights <= lumen.cell_mm]] = of_nodes[nodes[nearest[heights <= lumen.cell_mm]]]

    in_arms, of_arms = rest.select(owners >= 0), owners[owners >= 0]
    chips = Mask.empty(mask.shape)
    if not known:
        # Chips of the wall can lie nearest to an arm's centreline without touching its vessel.
        lines = Mask.from_voxels(np.rint(tree.points[nodes] / voxel_mm).astype(np.int32), mask.shape)
        chips = components(in_arms - components(in_arms).touching(lines.dilated())).touching(body.dilated())
    arms = [in_arms.select(of_arms == arm) - chips for arm in range(len(division.arms))]
    return Territories(body | rest.select(owners == _TRUNK) | chips, arms)
