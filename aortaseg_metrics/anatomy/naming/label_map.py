"""One numbering of the trunk and the named vessels, which is the same in every case."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...engine.grid import Grid
from ...engine.masks import Mask
from ..tree import Tree

# Users keep these numbers in files and class weights, so a new vessel takes the next one and none ever moves.
NAMED_LABELS: Mapping[str, int] = MappingProxyType(
    {
        "background": 0,
        "trunk": 1,
        "unnamed": 2,
        "innominate": 3,
        "left_common_carotid": 4,
        "left_subclavian": 5,
        "coeliac": 6,
        "sma": 7,
        "left_renal": 8,
        "right_renal": 9,
        "ima": 10,
        "left_common_iliac": 11,
        "right_common_iliac": 12,
        "left_vertebral": 13,
        "left_accessory_renal": 14,
        "right_accessory_renal": 15,
        "left_coronary": 16,
        "right_coronary": 17,
        "right_common_carotid": 18,
        "aberrant_right_subclavian": 19,
    }
)


def named_masks(tree: Tree) -> dict[str, Mask]:
    """The tree's voxels under each name of `NAMED_LABELS` but the background, in the order of their numbers.

    `unnamed` holds the branches without a name and whatever belongs to no branch, so that no voxel is lost.
    """
    shape = tree.trunk.shape
    unnamed = [mask for name, mask in tree.branches.items() if name not in NAMED_LABELS]
    found = tree.branches | {"trunk": tree.trunk, "unnamed": Mask.union([tree.unassigned, *unnamed], shape)}
    return {name: found.get(name) or Mask.empty(shape) for name, label in NAMED_LABELS.items() if label}


def named_label_map(tree: Tree, grid: Grid) -> NDArray[np.integer[Any]]:
    """The tree as a uint8 label map in the numbering of `NAMED_LABELS`, with the axes of the user's array."""
    return grid.label_map(list(named_masks(tree).values()))
