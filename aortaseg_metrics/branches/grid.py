"""What the split needs from a voxel grid: a standard pose, depths, closing, blocks and balls."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..engine.compiled import kernel
from ..engine.masks import Mask, Shape, Spacing, padded_strides, permuted
from ..engine.nearest import nearest_distances
from .graph import Floats, Indices

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Pose:
    """A crop, flips and an axis order chosen by the mask alone, so that how it was stored cannot break a tie."""

    image_shape: Shape
    corner: Integers
    box_shape: Shape
    flips: tuple[int, ...]
    axes: tuple[int, ...]

    @classmethod
    def of(cls, mask: Mask, spacing: Spacing) -> Pose:
        box = mask.bounding_box()
        runs = mask.runs()
        lengths = runs[:, 3] - runs[:, 2]
        changes = [np.bincount(runs[:, column], minlength=mask.shape[2] + 1) for column in (2, 3)]
        profiles = [
            np.bincount(runs[:, 0], lengths),
            np.bincount(runs[:, 1], lengths),
            np.cumsum(np.subtract(*changes)),
        ]
        # Counts per plane are whole numbers, so these comparisons are exact.
        counts = [profile[side].tolist() for profile, side in zip(profiles, box, strict=True)]
        flips = tuple(axis for axis in range(3) if counts[axis][::-1] > counts[axis])
        keys = [(-spacing[axis], len(count), max(count, count[::-1])) for axis, count in enumerate(counts)]
        shape = permuted([len(count) for count in counts], range(3))
        corner = np.array([side.start for side in box])
        return cls(mask.shape, corner, shape, flips, tuple(sorted(range(3), key=keys.__getitem__)))

    def apply(self, mask: Mask) -> Mask:
        return moved(mask, -self.corner, self.box_shape).flipped(self.flips).transposed(self.axes)

    def undo(self, mask: Mask) -> Mask:
        return moved(mask.transposed(np.argsort(self.axes).tolist()).flipped(self.flips), self.corner, self.image_shape)


def moved(mask: Mask, offset: Integers, shape: Shape) -> Mask:
    """`mask` shifted into an image of another shape, which must hold all of it."""
    runs = mask.runs() + offset[[0, 1, 2, 2]].astype(np.int64)
    strides = padded_strides(shape)
    return Mask(shape, (runs[:, :1] * strides[0] + runs[:, 1:2] * strides[1] + runs[:, 2:]).ravel())


def closed(mask: Mask, steps: Integers) -> Mask:
    """`mask` with every gap filled that a box of `steps` voxels each way does not fit into."""
    grown = moved(mask, steps + 1, permuted((mask.shape + 2 * steps + 2).tolist(), range(3))).dilated(steps.tolist())
    for axis in range(3):
        for _ in range(steps[axis]):
            grown = grown.eroded(axes=(axis,))
    return moved(grown, -steps - 1, mask.shape)


def depths_in(mask: Mask, part: Mask, spacing: Spacing) -> Floats:
    """The distance from each voxel of `part` to the background of `mask`. A vessel goes on past the image's edge."""
    return nearest_distances(part, mask.dilated() - mask, spacing)


def to_faces(voxels: Indices, shape: Shape, voxel_mm: Floats) -> Floats:
    """The distance from each voxel to the nearest one outside the image."""
    distances: Floats = (np.minimum(voxels + 1, shape - voxels) * voxel_mm).min(axis=1)
    return distances


def ranks(voxels: Indices, shape: Shape) -> NDArray[np.intp]:
    """The place of each of `voxels` in C order."""
    places = np.empty(len(voxels), dtype=np.intp)
    places[np.argsort(np.ravel_multi_index(tuple(voxels.T), shape), kind="stable")] = np.arange(len(voxels))
    return places


def block_for(count: int, voxel_mm: Floats, most: int) -> Integers:
    """The smallest block of voxels, as near a cube as can be, of which `most` hold `count` voxels."""
    block = np.ones(3, dtype=np.int64)
    while block.prod() * most < count:
        block[np.argmin((block + 0.5) * voxel_mm)] += 1
    return block


def sampled(mask: Mask, block: Integers) -> Mask:
    """One voxel in each block, at the same place in all of them."""
    runs = mask.runs()
    rows = Mask(mask.shape, mask.edges.reshape(-1, 2)[(runs[:, :2] % block[:2] == 0).all(axis=1)].ravel())
    return rows.select(rows.voxels()[:, 2] % block[2] == 0)


def pooled(mask: Mask, block: Integers) -> tuple[Indices, Indices]:
    """The blocks that hold any voxel, in C order, and in each the voxel nearest to its centre."""
    if block.prod() == 1:
        return (voxels := mask.voxels()), voxels
    runs = mask.runs()
    first, last = runs[:, 2] // block[2], (runs[:, 3] - 1) // block[2]
    sizes = last - first + 1
    owners = np.repeat(np.arange(len(runs)), sizes)
    columns = np.arange(len(owners)) - np.repeat(np.cumsum(sizes) - sizes - first, sizes)
    voxels = runs[owners, :3]
    voxels[:, 2] = np.clip(columns * block[2] + block[2] // 2, voxels[:, 2], runs[owners, 3] - 1)
    cells, within = np.divmod(voxels, block.astype(np.int32))
    keys, places = np.unique(np.ravel_multi_index(tuple(cells.T), mask.shape), return_inverse=True)
    off_centre = np.abs(within - (block // 2).astype(np.int32)).sum(axis=1, dtype=np.int64)
    best = np.full(len(keys), np.iinfo(np.int64).max)
    np.minimum.at(best, places, off_centre * len(voxels) + np.arange(len(voxels)))
    return cells[best % len(voxels)], voxels[best % len(voxels)]


def inside_balls(mask: Mask, voxel_mm: Floats, centres_mm: Floats, radii_mm: Floats) -> Mask:
    """The voxels of `mask` that lie strictly inside any of the balls."""
    runs = mask.runs()
    row_runs = np.searchsorted(
        runs[:, 0] * np.int64(mask.shape[1]) + runs[:, 1], np.arange(np.prod(mask.shape[:2]) + 1)
    )
    lengths = runs[:, 3] - runs[:, 2]
    changes = np.zeros(mask.count + 1, dtype=np.int32)
    shifts = np.cumsum(lengths) - lengths - runs[:, 2]
    _mark_balls(runs, row_runs, shifts, mask.shape[0], mask.shape[1], voxel_mm, centres_mm, radii_mm - 1e-6, changes)
    return mask.select(np.cumsum(changes[:-1]) > 0)


@kernel
def _mark_balls(
    runs: Indices,
    row_runs: NDArray[np.intp],
    shifts: Integers,
    planes: int,
    rows: int,
    voxel_mm: Floats,
    centres: Floats,
    radii: Floats,
    changes: Indices,
) -> None:
    for ball in range(len(radii)):
        x, y, z, radius = centres[ball, 0], centres[ball, 1], centres[ball, 2], radii[ball]
        for plane in range(max(int((x - radius) / voxel_mm[0]), 0), min(int((x + radius) / voxel_mm[0]) + 1, planes)):
            for row in range(max(int((y - radius) / voxel_mm[1]), 0), min(int((y + radius) / voxel_mm[1]) + 1, rows)):
                left = radius**2 - (plane * voxel_mm[0] - x) ** 2 - (row * voxel_mm[1] - y) ** 2
                if left < 0:
                    continue
                low, high = np.ceil((z - np.sqrt(left)) / voxel_mm[2]), np.floor((z + np.sqrt(left)) / voxel_mm[2]) + 1
                for run in range(row_runs[plane * rows + row], row_runs[plane * rows + row + 1]):
                    first, stop = max(int(low), runs[run, 2]), min(int(high), runs[run, 3])
                    if first < stop:
                        changes[shifts[run] + first] += 1
                        changes[shifts[run] + stop] -= 1
