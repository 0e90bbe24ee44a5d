"""The three sources of branches: named structures, the components of a structure, or a split of the whole tree."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..anatomy.split import split_tree
from ..config import EvalConfig
from ..engine.components import components
from ..engine.grid import Grid
from ..engine.masks import Mask
from ..errors import InputError

MAX_BRANCHES = 1000


class Parts(NamedTuple):
    trunk: Mask
    branches: dict[str, Mask]


def parts_of(structures: Mapping[str, Mask], grid: Grid, config: EvalConfig) -> Parts:
    """The trunk and the branches of one segmentation, given as a mask per structure."""
    trunk_names = config.trunk or [name for name in structures if name not in config.branch_structures]
    trunk = Mask.union([structures[name] for name in trunk_names if name in structures], grid.shape)
    if config.branches == "auto":
        whole = Mask.union(structures.values(), grid.shape) if config.trunk else trunk
        tree = split_tree(whole, grid, trunk=trunk if config.trunk else None)
        return Parts(tree.trunk, tree.branches)
    branches = {name: structures[name] for name in config.branch_structures if structures.get(name)}
    if isinstance(config.branches, dict):
        branches = {key: piece for name, mask in branches.items() for key, piece in _pieces(name, mask, grid).items()}
    return Parts(trunk - Mask.union(branches.values(), grid.shape), branches)


def _pieces(name: str, mask: Mask, grid: Grid) -> dict[str, Mask]:
    """Numbered from the largest."""
    pieces = components(mask.transposed(grid.mask_axes))
    if pieces.count > MAX_BRANCHES:
        raise InputError(
            f"the reference's {name!r} has {pieces.count} components, over the limit of {MAX_BRANCHES} branches. "
            "Remove its specks, or choose another source of branches."
        )
    order = np.argsort(-pieces.sizes(), kind="stable").tolist()
    return {f"{name}_{rank}": pieces.one(piece).transposed(grid.axes) for rank, piece in enumerate(order, start=1)}
