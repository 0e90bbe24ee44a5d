"""The vessels' names and label numbers, which are the same in every case, and label maps with those numbers."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...engine.grid import Grid
from ...engine.masks import Mask
from ..tree import Tree
from .priors import PRIORS

# From the root down. A bovine arch's common stem is the innominate, with both its sub-branches.
VESSELS = tuple(sorted(PRIORS, key=lambda name: PRIORS[name].rank))
# In the order of the numbers.
NAMED_LABELS: Mapping[str, int] = MappingProxyType(
    {"background": 0, "trunk": 1, "unnamed": 2}
    | {name: PRIORS[name].label for name in sorted(PRIORS, key=lambda name: PRIORS[name].label)}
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
