"""Fill a mask's dissection flaps, and sample its inside as a graph with the distance to the wall at each node."""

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
# A dissected vessel is at least as wide as an iliac artery.
_MIN_DISSECTED_WIDTH_MM = 6.0
# Filling a flap makes the largest inscribed ball grow by this factor, plus half a voxel.
_MIN_RADIUS_GAIN = 1.12
# A dissection is at least this long. Closing also fills the coils of a vessel, but over a shorter length.
_MIN_FLAP_LENGTH_MM = 35.0
# The wider of two lumens is at least this wide. Closing also fills a tangle, but its vessels are thinner.
_MIN_WIDER_LUMEN_MM = 4.6
# The axes of two touching vessels lie within this many radii, plus a flap, of the ball between them.
_LUMEN_SEARCH_RADII = 1.5
# On a vessel's axis the depth changes by less than this, in mm per mm.
_MAX_MEDIAL_SLOPE = 0.4
# An adult's aorta is then sampled about 2 mm apart, which finds the middle of a dissected trunk or iliac.
_FLAP_SAMPLES = 50_000
# A wider closing is slow, and only a spacing in the wrong unit asks for one.
_MAX_CLOSING_VOXELS = 8
# An adult's aorta is then sampled about 1.3 mm apart. This bounds time and memory.
_MAX_SAMPLES = 320_000


@dataclass(frozen=True)
class Lumen:
    """The inside of a mask, downsampled to the deepest voxel of each block.

    Attributes:
        mask: the mask with its flaps filled.
        graph: joins neighbouring samples.
        depths: the distance in mm from each sample to the wall.
        cells: the flat index of each sample's block, in rising order.
        block: the block size in voxels.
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
        block, central = pooled(mask, voxel_mm, _MAX_SAMPLES)
        # The axis of a vessel as thin as a block can lie anywhere in the block, so all its voxels are tried.
        thick = mask
        for _ in range(block.max()):
            thick = thick.eroded()
        regular = sampled(mask, block)
        thin = mask - thick.dilated(int(block.max()))
        others = Mask.from_voxels(central, mask.shape) | (thin if thin.count <= _MAX_SAMPLES else regular)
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

    def contains(self, points: Floats) -> Flags:
        """Return which points lie in the mask. Their coordinates are in mm, along the last axis."""
        return self.mask.contains(np.rint(points / self.voxel_mm).astype(np.int32))

    def depths_at(self, points: Floats) -> Floats:
        """The depth of the sample in the block of each point, and 0 outside."""
        depths, is_inside = np.zeros(points.shape[:-1]), self.contains(points)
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
    steps = np.where(voxel_mm.round(1) > FLAP_MM, 0, np.minimum(FLAP_MM / 2 / voxel_mm + 0.5, _MAX_CLOSING_VOXELS))
    solid = closed(mask, steps.astype(np.int64))
    block = block_for(solid.count, voxel_mm, _FLAP_SAMPLES)
    gaps = sampled(solid - mask, block)
    depths = _depths(solid, gaps, spacing)
    deep = depths >= _MIN_DISSECTED_WIDTH_MM / 2
    if not deep.any():
        return mask
    near = sampled(
        inside_balls(solid, voxel_mm, gaps.voxels()[deep] * voxel_mm, _LUMEN_SEARCH_RADII * depths[deep] + FLAP_MM),
        block,
    )
    centres, radii = _medial_points(solid, near, block, spacing)
    lumens, widths = _medial_points(mask, near & mask, block, spacing)
    before = np.zeros(len(radii))
    _widest_around(centres, _LUMEN_SEARCH_RADII * radii + FLAP_MM, lumens, widths, before)
    larger = (radii >= np.maximum(_MIN_RADIUS_GAIN * before + voxel_mm.min() / 2, _MIN_DISSECTED_WIDTH_MM / 2)) & (
        2 * before >= _MIN_WIDER_LUMEN_MM
    )
    flaps = inside_balls(solid - mask, voxel_mm, centres[larger], radii[larger])
    # Fill the whole sheet of a flap. Near a fork the lumens are wider, so the gain in radius does not show there.
    voxels = gaps.voxels()[deep]
    sheets = pieces_of(voxels // block, mask.shape)
    is_flap = (np.bincount(sheets, flaps.contains(voxels)) >= np.bincount(sheets) / 2)[sheets]
    flaps |= inside_balls(solid - mask, voxel_mm, voxels[is_flap] * voxel_mm, depths[deep][is_flap])
    return mask | flaps if flaps and _span_mm(components(flaps).largest(), voxel_mm) >= _MIN_FLAP_LENGTH_MM else mask


def _span_mm(mask: Mask, voxel_mm: Floats) -> float:
    return math.hypot(*(voxel_mm * [side.stop - side.start for side in mask.bounding_box()]))


def _medial_points(mask: Mask, samples: Mask, block: Integers, spacing: Spacing) -> tuple[Floats, Floats]:
    """Return the samples near the medial axis, where the depth hardly rises any further, and their depths."""
    voxels, depths = samples.voxels(), _depths(mask, samples, spacing, lattice_depths)
    graph = Graph.of((voxels // block).astype(np.int32), block * np.array(spacing))
    is_middle = depths >= (np.append(depths, 0.0)[graph.neighbours] - _MAX_MEDIAL_SLOPE * graph.moves_mm).max(axis=1)
    return voxels[is_middle] * np.array(spacing), depths[is_middle]


@kernel
def _widest_around(centres: Floats, reaches: Floats, points: Floats, radii: Floats, widest: Floats) -> None:
    """Raise each centre's entry in `widest` to the largest radius among the points within its reach."""
    for centre in range(len(centres)):
        x, y, z = centres[centre, 0], centres[centre, 1], centres[centre, 2]
        for point in range(len(points)):
            apart = (points[point, 0] - x) ** 2 + (points[point, 1] - y) ** 2 + (points[point, 2] - z) ** 2
            if apart <= reaches[centre] ** 2:
                widest[centre] = max(widest[centre], radii[point])
