"""Centrelines on a case's grid."""

from dataclasses import replace

from ...engine.cells import permuted
from ...engine.grid import Grid
from ...engine.masks import Mask
from ..cache import references
from .centreline import Centreline, trace_centreline


def centreline_of(mask: Mask, grid: Grid, *, start: Mask | None = None) -> Centreline:
    """Traced in the array's axis order, so that ties fall the same way however the voxels lay in memory."""
    axes = grid.mask_axes
    start = None if start is None else start.transposed(axes)
    traced = trace_centreline(mask.transposed(axes), permuted(grid.spacing, axes), start=start)
    return replace(traced, voxels=traced.voxels[:, grid.axes])


def reference_centreline(mask: Mask, grid: Grid) -> Centreline:
    key = "centreline", mask.digest(), grid.spacing, grid.axes
    return references.get(key, lambda: centreline_of(mask, grid), centreline_bytes)


def centreline_bytes(centreline: Centreline) -> int:
    return sum(array.nbytes for array in vars(centreline).values())


def share_inside(centreline: Centreline, mask: Mask) -> float:
    """By length."""
    total = centreline.lengths_mm.sum()
    return float(centreline.lengths_mm[mask.contains(centreline.voxels)].sum() / total) if total else 0.0
