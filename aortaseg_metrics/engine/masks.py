"""Binary masks as runs of voxels. An aorta fills under 1% of a CT, so all work after the first read is on runs."""

import functools
import hashlib
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import intervals
from .intervals import PADDING, Edges, Indices
from .lazy import lazy
from .threads import spans

Shape = tuple[int, int, int]
Spacing = tuple[float, float, float]
Box = tuple[slice, slice, slice]
ALL_AXES = (0, 1, 2)
# Noise has tens of millions of runs. Work that needs memory for each voxel takes this many at a time.
_VOXELS_AT_ONCE = 1 << 21


def permuted(values: Sequence[Any], axes: Sequence[int]) -> tuple[Any, Any, Any]:
    return values[axes[0]], values[axes[1]], values[axes[2]]


def padded_strides(shape: Shape) -> Shape:
    return (shape[1] + PADDING) * (shape[2] + PADDING), shape[2] + PADDING, 1


def widened(box: Box, margin_mm: float, spacing: Spacing) -> Box:
    """A box that holds every voxel within this distance of `box`."""
    margins = [math.ceil(margin_mm / step) for step in spacing]
    return permuted([slice(side.start - by, side.stop + by) for side, by in zip(box, margins, strict=True)], ALL_AXES)


def slabs_for(shape: Shape, edge_count: int, edges_each: int | None = None) -> list[slice]:
    """Spans of planes that share out the edges, on average. They reach one plane beyond the image, as corners do."""
    planes = shape[0] + 1
    return spans(planes, max(1, planes * (edges_each or _VOXELS_AT_ONCE) // max(1, edge_count)))


@dataclass(frozen=True, eq=False)
class Mask:
    """An immutable 3D mask whose runs lie along the last axis. A 2D image is one plane.

    `&`, `|` and `-` are set operations, and a mask is true when it has a voxel.
    """

    shape: Shape
    edges: Edges

    @staticmethod
    def empty(shape: Shape) -> "Mask":
        return Mask(shape, np.empty(0, np.int64))

    @staticmethod
    def from_voxels(voxels: NDArray[np.integer[Any]], shape: Shape) -> "Mask":
        """From (n, 3) indices in any order."""
        return Mask(shape, intervals.join_cells(np.sort(_cells(voxels, shape))))

    @staticmethod
    def from_runs(runs: NDArray[np.integer[Any]], shape: Shape) -> "Mask":
        """From (n, 4) as `runs()` gives them, in any order and with either end first."""
        wide, (plane_stride, row_stride, _) = runs.astype(np.int64), padded_strides(shape)
        return Mask(shape, np.sort(wide[:, :1] * plane_stride + wide[:, 1:2] * row_stride + wide[:, 2:], axis=None))

    @staticmethod
    def union(masks: Iterable["Mask"], shape: Shape) -> "Mask":
        level = [mask for mask in masks if mask] or [Mask.empty(shape)]
        while len(level) > 1:
            paired = [first | second for first, second in zip(level[::2], level[1::2], strict=False)]
            level = paired + level[2 * len(paired) :]
        return level[0]

    def __bool__(self) -> bool:
        return len(self.edges) > 0

    def __and__(self, other: "Mask") -> "Mask":
        return self._combined(other, intervals.INTERSECTION) if self else self

    def __or__(self, other: "Mask") -> "Mask":
        return self._combined(other, intervals.UNION) if other else self

    def __sub__(self, other: "Mask") -> "Mask":
        return self._combined(other, intervals.DIFFERENCE) if other else self

    def _combined(self, other: "Mask", table: int, shift: int = 0) -> "Mask":
        return Mask(self.shape, intervals.combine(self.edges, other.edges, shift, table))

    @lazy
    def count(self) -> int:
        return intervals.total_length(self.edges)

    @property
    def edge_count(self) -> int:
        """Twice the number of runs. Time and memory grow with it."""
        return len(self.edges)

    @property
    def strides(self) -> Shape:
        return padded_strides(self.shape)

    def digest(self) -> bytes:
        """A fingerprint of the content, for caches."""
        return hashlib.sha256(self.edges.data).digest() + repr(self.shape).encode()

    def runs(self) -> Indices:
        """(n, 4): plane, row, first column, last column plus one."""
        plane_stride, row_stride, _ = self.strides
        runs = np.empty((len(self.edges) // 2, 4), np.int32)
        intervals.decode_runs(self.edges, row_stride, plane_stride, runs)
        return runs

    def voxels(self) -> Indices:
        """(count, 3) indices in C order."""
        voxels = np.empty((self.count, 3), np.int32)
        intervals.expand_runs(self.runs(), voxels)
        return voxels

    def cells(self) -> Edges:
        """Each voxel's index in the padded grid that `edges` refers to."""
        return intervals.flatten_runs(self.runs(), self.count, *self.strides)

    def select(self, keep: NDArray[np.bool_]) -> "Mask":
        """The voxels that `keep`, in the order of `voxels()`, marks."""
        return Mask(self.shape, intervals.join_cells(self.cells()[keep]))

    def contains(self, voxels: NDArray[np.integer[Any]]) -> NDArray[np.bool_]:
        return (np.searchsorted(self.edges, _cells(voxels, self.shape), side="right") & 1).astype(np.bool_)

    def bounding_box(self) -> Box:
        low_and_high = intervals.bounds(self.runs()).tolist() if self else [0] * 6
        return permuted([slice(low_and_high[axis], low_and_high[axis + 3]) for axis in ALL_AXES], ALL_AXES)

    def to_array(self, box: Box | None = None) -> NDArray[np.bool_]:
        """The dense mask, of the whole image or of a box inside it."""
        box = box or (slice(0, self.shape[0]), slice(0, self.shape[1]), slice(0, self.shape[2]))
        array = np.zeros([side.stop - side.start for side in box], np.bool_)
        voxels = self.voxels() - np.array([side.start for side in box], np.int32)
        array[tuple(voxels[((voxels >= 0) & (voxels < array.shape)).all(axis=1)].T)] = True
        return array

    def in_pieces(self) -> Iterable["Mask"]:
        """Consecutive runs, few enough voxels at a time that an array over them is small. Nothing is copied."""
        if self.count <= _VOXELS_AT_ONCE:
            return [self]
        return [Mask(self.shape, edges) for edges in np.split(self.edges, intervals.cuts(self.edges, _VOXELS_AT_ONCE))]

    def piecewise(self, part_of: Callable[["Mask"], "Mask"]) -> "Mask":
        """What `part_of` keeps of each of `in_pieces()`."""
        return Mask(self.shape, concatenated(part_of(piece).edges for piece in self.in_pieces()))

    def planes(self, start: int, stop: int) -> "Mask":
        """The part in these planes of the first axis, on the same grid. Nothing is copied."""
        ends = self.edges.searchsorted((start * self.strides[0], stop * self.strides[0]))
        return Mask(self.shape, self.edges[ends[0] : ends[1]])

    def slabs(self, edges_each: int | None = None) -> list[slice]:
        return slabs_for(self.shape, self.edge_count, edges_each)

    def within(self, box: Box) -> "Mask":
        """The part inside a box, which may reach beyond the image."""
        # A surface of voxel corners has one more index along each axis.
        low, high = (
            np.maximum([side.start for side in box], 0),
            np.minimum([side.stop for side in box], np.add(self.shape, 1)),
        )
        rows = np.add.outer(*(np.arange(low[axis], high[axis]) * self.strides[axis] for axis in (0, 1)))
        return Mask(self.shape, np.add.outer(rows, (low[2], high[2])).ravel()) & self

    def plane(self, index: int) -> "Mask":
        """One plane of the first axis, as a 2D mask."""
        return Mask((1, *self.shape[1:]), self.planes(index, index + 1).edges - index * self.strides[0])

    def counts_per_plane(self) -> NDArray[np.int64]:
        runs = self.runs()
        return np.bincount(runs[:, 0], runs[:, 3] - runs[:, 2], self.shape[0]).astype(np.int64)

    def occupied(self, axis: int) -> NDArray[np.bool_]:
        """Which slices across `axis` hold a voxel."""
        size = self.shape[axis] + 1
        changes = np.zeros(size, np.int64)
        for slab in self.slabs():
            runs = self.planes(slab.start, slab.stop).runs()
            stops = runs[:, 3] if axis == 2 else runs[:, axis] + 1
            changes += np.bincount(runs[:, axis], minlength=size) - np.bincount(stops, minlength=size)
        return changes.cumsum()[:-1] > 0

    def eroded(self, *, reach: int = 1, axes: Sequence[int] = ALL_AXES) -> "Mask":
        """The voxels whose neighbours are all inside. Outside the image is background.

        Neighbours differ along at most `reach` of the `axes`: 1, 2 and 3 give the 6-, 18- and 26-neighbourhood.
        """
        return Mask(self.shape, intervals.erode(self.edges, _neighbour_shifts(self.strides, reach, tuple(axes))))

    def dilated(self, steps: int | Sequence[int] = 1) -> "Mask":
        """Grown by a box of this many voxels each way, per axis, within the image."""
        result = self
        for stride, count in zip(self.strides, np.broadcast_to(steps, 3), strict=True):
            for _ in range(count):
                grown = result._combined(result, intervals.UNION, stride)._combined(result, intervals.UNION, -stride)
                result = Mask(self.shape, intervals.clip(grown.edges, *self.shape))
        return result

    def mixed_corners(self, axes: Sequence[int]) -> "Mask":
        """The voxel corners that touch both the mask and the background. Corner i lies between voxels i − 1 and i."""
        touching = enclosed = self
        for axis in axes:
            touching = touching._combined(touching, intervals.UNION, self.strides[axis])
            enclosed = enclosed._combined(enclosed, intervals.INTERSECTION, self.strides[axis])
        return touching - enclosed

    def transposed(self, axes: Sequence[int]) -> "Mask":
        """As `numpy.transpose`. The cost follows the surface, not the volume."""
        if tuple(axes) == ALL_AXES:
            return self
        shape = permuted(self.shape, axes)
        steps = permuted(padded_strides(shape), np.argsort(axes).tolist())

        def new_edges(slab: slice) -> Edges:
            # The new runs start and stop wherever the mask changes along the new last axis.
            around = self.planes(slab.start - 1, slab.stop)
            changes = around._combined(around, intervals.EITHER_ALONE, self.strides[axes[2]])
            changes = changes.planes(slab.start, slab.stop)
            return intervals.flatten_runs(changes.runs(), changes.count, *steps)

        edges = concatenated(map(new_edges, self.slabs()))
        edges.sort()
        return Mask(shape, edges)

    def flipped(self, axes: Sequence[int]) -> "Mask":
        """As `numpy.flip`."""
        if len(axes) == 0:
            return self
        runs = self.runs()
        for axis in axes:
            if axis == 2:
                runs[:, 2:] = self.shape[2] - runs[:, 2:]
            else:
                runs[:, axis] = self.shape[axis] - 1 - runs[:, axis]
        return Mask.from_runs(runs, self.shape)

    def moved(self, offset: Shape | NDArray[np.integer[Any]], shape: Shape) -> "Mask":
        """Shifted into an image of another shape, which must hold all of it."""
        return Mask.from_runs(self.runs() + np.array([*offset, offset[2]]), shape)


def concatenated(parts: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """As `numpy.concatenate`, but the result grows in place, so that only one part exists beside it."""
    remaining = iter(parts)
    joined = next(remaining).copy()
    for part in remaining:
        start = len(joined)
        joined.resize((start + len(part), *part.shape[1:]), refcheck=False)
        joined[start:] = part
    return joined


def _cells(voxels: NDArray[np.integer[Any]], shape: Shape) -> Edges:
    cells: Edges = voxels.astype(np.int64) @ np.array(padded_strides(shape))
    return cells


@functools.lru_cache(maxsize=64)
def _neighbour_shifts(strides: Shape, reach: int, axes: tuple[int, ...]) -> Edges:
    steps = itertools.product((-1, 0, 1), repeat=len(axes))
    shifts = [
        sum(step * strides[axis] for step, axis in zip(offset, axes, strict=True))
        for offset in steps
        if 0 < np.count_nonzero(offset) <= reach
    ]
    return np.array(shifts, np.int64)
