"""The inside of a mask as a graph of samples, each with its depth. Dissection flaps are filled first."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...engine.cells import Spacing
from ...engine.compiled import kernel
from ...engine.components import components
from ...engine.masks import Mask
from ..graph import Flags, Floats, Graph, Indices, best_of_each, pieces_of
from ..pose import Integers, block_for, closed, depths_in, inside_balls, lattice_depths, pooled, sampled, to_faces

# A dissection flap is up to about 3 mm thick.
FLAP_MM = 3.0
# It spans at least an iliac artery, and filling it makes room for balls this many times as large, and half
# a voxel more.
_NARROWEST_FLAP_MM = 6.0
_FLAP_GAIN = 1.12
# A dissection runs at least this far. Closing also makes a ball of a coiled vessel, but a shorter one.
_SHORTEST_FLAP_MM = 35.0
# The wider lumen is at least this wide, unlike the twigs of a tangle, which closing also turns into a solid.
_THINNEST_LUMEN_MM = 4.6
# The middles of two vessels that touch lie within this many radii and a flap of the ball between them.
_AROUND_RADII = 1.5
# In the middle of a vessel the depth changes by less than this, in mm per mm.
_LEVEL_SLOPE = 0.4
# An adult's aorta is then sampled about 2 mm apart, which finds the middle of a dissected trunk or iliac.
_FLAP_SAMPLES = 50_000
# Closing by more voxels than this is slow, and only asked for by a spacing in the wrong unit.
_MOST_STEPS = 8
# An adult's aorta is then sampled about 1.3 mm apart. This bounds time and memory.
_MOST_SAMPLES = 320_000


@dataclass(frozen=True)
class Lumen:
    """One sample in each block of voxels.

    Attributes:
        mask: the mask with its flaps filled.
        depths: the distance in mm from each sample to the wall.
        cells: the number of each sample's block, rising.
    """

    mask: Mask
    graph: Graph
    depths: Floats
    cells: NDArray[np.intp]
    block: Integers
    voxel_mm: Floats

    @classmethod
    def of(cls, mask: Mask, spacing: Spacing) -> Lumen:
        mask, voxel_mm = _with_flaps_filled(mask, spacing), np.array(spacing)
        block, central = pooled(mask, voxel_mm, _MOST_SAMPLES)
        # The middle of a vessel as thin as a block can lie anywhere in one, so all its voxels compete.
        thick = mask
        for _ in range(block.max()):
            thick = thick.eroded()
        regular = sampled(mask, block)
        thin = mask - thick.dilated(int(block.max()))
        others = Mask.from_voxels(central, mask.shape) | (thin if thin.count <= _MOST_SAMPLES else regular)
        # Depths on a regular lattice are far quicker to find by themselves.
        parts = [regular, others - regular]
        voxels = np.concatenate([part.voxels() for part in parts])
        depths = np.append(_depths(mask, regular, spacing, lattice_depths), _depths(mask, parts[1], spacing))
        cells, groups = np.unique(np.ravel_multi_index(tuple((voxels // block).T), mask.shape), return_inverse=True)
        deepest = best_of_each(groups, depths)
        graph = Graph.of((voxels[deepest] // block).astype(np.int32), block * voxel_mm, voxels[deepest] * voxel_mm)
        return cls(mask, graph, depths[deepest], cells, block, voxel_mm)

    @property
    def cell_mm(self) -> float:
        """The longest side of a block."""
        return float((self.block * self.voxel_mm).max())

    def holds(self, points: Floats) -> Flags:
        """Which of some points, in mm along the last axis, lie inside."""
        return self.mask.contains(np.rint(points / self.voxel_mm).astype(np.int32))

    def depths_at(self, points: Floats) -> Floats:
        """The depth of the sample in the block of each point, and 0 outside."""
        depths, is_inside = np.zeros(points.shape[:-1]), self.holds(points)
        depths[is_inside] = self.depths[self.samples_at(np.rint(points[is_inside] / self.voxel_mm).astype(np.int32))]
        return depths

    def samples_at(self, voxels: Indices) -> NDArray[np.intp]:
        """The sample in the block of each of the mask's `voxels`."""
        cells = np.ravel_multi_index(tuple((voxels // self.block).T), self.mask.shape)
        return np.asarray(np.searchsorted(self.cells, cells))


def _depths(mask: Mask, part: Mask, spacing: Spacing, find: Callable[..., Floats] = depths_in) -> Floats:
    # Rounded, so that a spacing from a float32 header breaks no tie.
    return np.minimum(find(mask, part, spacing), to_faces(part.voxels(), mask.shape, np.array(spacing))).round(4)


def _with_flaps_filled(mask: Mask, spacing: Spacing) -> Mask:
    """Fill the thin gaps that lie inside a vessel, and leave those between two vessels.

    With every thin gap closed, two lumens become one tube, which holds larger balls than either did. Two vessels side
    by side keep a waist, and hold none.
    """
    voxel_mm = np.array(spacing)
    # Closing across thick slices would join what lies two slices apart.
    steps = np.where(voxel_mm.round(1) > FLAP_MM, 0, np.minimum(FLAP_MM / 2 / voxel_mm + 0.5, _MOST_STEPS))
    solid = closed(mask, steps.astype(np.int64))
    block = block_for(solid.count, voxel_mm, _FLAP_SAMPLES)
    gaps = sampled(solid - mask, block)
    depths = _depths(solid, gaps, spacing)
    deep = depths >= _NARROWEST_FLAP_MM / 2
    if not deep.any():
        return mask
    near = sampled(
        inside_balls(solid, voxel_mm, gaps.voxels()[deep] * voxel_mm, _AROUND_RADII * depths[deep] + FLAP_MM), block
    )
    centres, radii = _middles(solid, near, block, spacing)
    lumens, widths = _middles(mask, near & mask, block, spacing)
    before = np.zeros(len(radii))
    _widest_around(centres, _AROUND_RADII * radii + FLAP_MM, lumens, widths, before)
    larger = (radii >= np.maximum(_FLAP_GAIN * before + voxel_mm.min() / 2, _NARROWEST_FLAP_MM / 2)) & (
        2 * before >= _THINNEST_LUMEN_MM
    )
    flaps = inside_balls(solid - mask, voxel_mm, centres[larger], radii[larger])
    # A flap goes on as far as its sheet does, also past a fork, where wider lumens hide the gain.
    voxels = gaps.voxels()[deep]
    sheets = pieces_of(voxels // block, mask.shape)
    is_flap = (np.bincount(sheets, flaps.contains(voxels)) >= np.bincount(sheets) / 2)[sheets]
    flaps |= inside_balls(solid - mask, voxel_mm, voxels[is_flap] * voxel_mm, depths[deep][is_flap])
    return mask | flaps if flaps and _span_mm(components(flaps).largest(), voxel_mm) >= _SHORTEST_FLAP_MM else mask


def _span_mm(mask: Mask, voxel_mm: Floats) -> float:
    return math.hypot(*(voxel_mm * [side.stop - side.start for side in mask.bounding_box()]))


def _middles(mask: Mask, samples: Mask, block: Integers, spacing: Spacing) -> tuple[Floats, Floats]:
    """The samples from which the depth rises only slowly, and their depths."""
    voxels, depths = samples.voxels(), _depths(mask, samples, spacing, lattice_depths)
    graph = Graph.of((voxels // block).astype(np.int32), block * np.array(spacing))
    is_middle = depths >= (np.append(depths, 0.0)[graph.neighbours] - _LEVEL_SLOPE * graph.moves_mm).max(axis=1)
    return voxels[is_middle] * np.array(spacing), depths[is_middle]


@kernel
def _widest_around(centres: Floats, reaches: Floats, points: Floats, radii: Floats, widest: Floats) -> None:
    for centre in range(len(centres)):
        x, y, z = centres[centre, 0], centres[centre, 1], centres[centre, 2]
        for point in range(len(points)):
            apart = (points[point, 0] - x) ** 2 + (points[point, 1] - y) ** 2 + (points[point, 2] - z) ** 2
            if apart <= reaches[centre] ** 2:
                widest[centre] = max(widest[centre], radii[point])
