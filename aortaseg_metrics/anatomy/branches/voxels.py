"""Assign each voxel to the trunk or to a branch, by the centreline that covers it."""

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


class VoxelSplit(NamedTuple):
    """The trunk with its bulges, and a mask for each candidate of the division, which may be empty."""

    trunk: Mask
    branches: list[Mask]


def assign_voxels(mask: Mask, known: Mask | None, lumen: Lumen, skeleton: Skeleton, division: Division) -> VoxelSplit:
    """Divide the voxels of `mask` as `division` divides its centrelines. A `known` trunk stays as it is."""
    tree, voxel_mm, of_nodes = division.trunk.tree, lumen.voxel_mm, division.owners()
    wall = division.wall[of_nodes[division.wall] < 0]
    # One voxel more takes in the wall's outer layer. Otherwise that would join the nearest branch as a skirt.
    body = known or inside_balls(mask, voxel_mm, tree.points[wall], tree.radii[wall] + voxel_mm.min())
    rest = mask - body
    voxels, nodes = rest.voxels(), np.flatnonzero(of_nodes >= 0)
    labels = np.full(len(skeleton.radii) + 1, _NO_ONE)
    labels[tree.numbers] = of_nodes
    owners = labels[skeleton.owners][lumen.samples_at(voxels)]
    if known:
        # A known trunk cannot grow, so a bulge joins a branch within two of that branch's radii, or else nothing.
        left = np.flatnonzero(owners == _TRUNK)
        nearest, heights = nearest_balls(voxels[left] * voxel_mm, tree.points[nodes], 2 * tree.radii[nodes])
        owners[left] = _NO_ONE
        owners[left[heights <= lumen.cell_mm]] = of_nodes[nodes[nearest[heights <= lumen.cell_mm]]]

    in_branches, of_branches = rest.select(owners >= 0), owners[owners >= 0]
    chips = Mask.empty(mask.shape)
    if not known:
        # Chips of the wall can lie nearest to a branch's centreline without touching that branch.
        lines = Mask.from_voxels(np.rint(tree.points[nodes] / voxel_mm).astype(np.int32), mask.shape)
        chips = components(in_branches - components(in_branches).touching(lines.dilated())).touching(body.dilated())
    branches = [in_branches.select(of_branches == candidate) - chips for candidate in range(len(division.candidates))]
    return VoxelSplit(body | rest.select(owners == _TRUNK) | chips, branches)
