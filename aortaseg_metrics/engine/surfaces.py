"""The surfaces of two masks, and the distances between them."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from .compiled import kernel
from .distances import Distances, SurfaceDistances
from .grid import Floats, Grid
from .intervals import PADDING, Edges, Indices
from .lazy import lazy
from .masks import ALL_AXES, Box, Mask, Shape, padded_strides, permuted, widened
from .nearest import nearest_distances
from .threads import parallel_map, parallel_stream

SurfaceModel = Literal[6, 18, 26, "surfels"]
"""Voxels with a neighbour outside, in that neighbourhood; or area-weighted elements at the voxels' corners."""

_REACH = {6: 1, 18: 2, 26: 3}
# With fewer edges than this, handing work to a thread costs more than it saves.
THREADED_EDGES = 6000
# A clean whole CT has about half of this. Slabs of this size stay in the processor's cache.
_EDGES_AT_ONCE = 1 << 18
_SEARCHED_AT_ONCE = 1 << 21
# Noise is everywhere, so its nearest points are first looked for within so many voxels, and then so many times as far.
_FIRST_REACH, _FURTHER = 3.0, 4.0
# So many slabs' histograms are merged at a time.
_MERGED_AT_ONCE = 16
# Distances that differ by rounding alone are equally far.
_AS_FAR = 1 - 1e-9


def surface_of(mask: Mask, grid: Grid, model: SurfaceModel = 6, ignored: Mask | None = None) -> Mask:
    """Where `mask` meets the background. It makes no surface against `ignored`, unless it has no other."""
    return (ignored and _surface(mask, grid, model, ignored)) or _surface(mask, grid, model, None)


def _surface(mask: Mask, grid: Grid, model: SurfaceModel, ignored: Mask | None) -> Mask:
    solid = mask | ignored if ignored else mask
    if model != "surfels":
        return mask - solid.eroded(reach=_REACH[model], axes=grid.spatial_axes)
    corners = mask.mixed_corners(grid.spatial_axes)
    return corners & solid.mixed_corners(grid.spatial_axes) if ignored else corners


def surface_size(mask: Mask, surface: Mask, grid: Grid, model: SurfaceModel) -> float:
    """In voxels, or in mm² for surfels."""
    return float(_areas(surface, mask, grid).sum()) if model == "surfels" else float(surface.count)


@dataclass(eq=False)
class Surface:
    """The surface of a mask that is not empty. That of noise is as large as the mask, and is taken in parts."""

    mask: Mask
    grid: Grid
    model: SurfaceModel = 6
    ignored: Mask | None = None

    def __post_init__(self) -> None:
        # Parts cannot tell whether a mask meets only ignored voxels. One with more edges than those does not.
        self.is_huge = self.mask.edge_count > max(2 * _EDGES_AT_ONCE, self.ignored.edge_count if self.ignored else 0)

    @lazy
    def whole(self) -> Mask:
        return surface_of(self.mask, self.grid, self.model, self.ignored)

    def slabs(self) -> list[slice]:
        """Spans of planes that cover it."""
        return self.mask.slabs(_EDGES_AT_ONCE)

    def in_slab(self, slab: slice) -> Mask:
        return self._around(self.mask.planes(slab, 1), slab).planes(slab)

    def in_pieces(self) -> Iterator[Mask]:
        """As `Mask.in_pieces`."""
        for part in map(self.in_slab, self.slabs()) if self.is_huge else [self.whole]:
            yield from part.in_pieces()

    def distances_from(self, points: Mask) -> Floats:
        """In mm, for each of the points in C order."""
        spacing = self.grid.spacing
        if not self.is_huge:
            return nearest_distances(points, self.whole, spacing)
        voxels, waiting, found = points.voxels(), np.arange(points.count), np.empty(points.count)
        reach_mm = _FIRST_REACH * math.prod(spacing) ** (1 / 3)
        while len(waiting):
            found[waiting] = near = self._distances_up_to(reach_mm, voxels[waiting])
            waiting, reach_mm = waiting[near >= reach_mm], reach_mm * _FURTHER
        return found

    def _distances_up_to(self, reach_mm: float, voxels: Indices) -> Floats:
        spacing, best = self.grid.spacing, np.full(len(voxels), reach_mm)
        planes, margin = voxels[:, 0].astype(np.int64), math.ceil(reach_mm / spacing[0])
        # The nearest slabs come first, and rule out the others for most voxels.
        middle = planes[len(planes) // 2]
        for slab in sorted(
            self.mask.slabs(_SEARCHED_AT_ONCE), key=lambda each: abs(each.start + each.stop - 2 * middle)
        ):
            near = np.arange(*planes.searchsorted((slab.start - margin, slab.stop + margin)))
            gaps = np.maximum(slab.start - planes[near], planes[near] + 1 - slab.stop).clip(0)
            if len(near := near[gaps * spacing[0] < best[near]]):
                points = Mask.from_voxels(voxels[near], self.mask.shape)
                own, *sides = widened(points.bounding_box(), float(best[near].max()), spacing)
                box = slice(max(own.start, slab.start), min(own.stop, slab.stop)), sides[0], sides[1]
                best[near] = np.minimum(best[near], nearest_distances(points, self._in_box(box), spacing, best[near]))
        return best

    def _in_box(self, box: Box) -> Mask:
        wider = widened(box, 1, (1, 1, 1))
        return self._around(self.mask.planes(wider[0]).within(wider), box[0]).within(box)

    def _around(self, part: Mask, slab: slice) -> Mask:
        """The surface of a part of the mask that reaches one plane beyond the slab."""
        ignored = self.ignored and self.ignored.planes(slab, 1)
        return _surface(part, self.grid, self.model, ignored)


class Directed(NamedTuple):
    """The distances from one surface to another.

    Attributes:
        farthest: the farthest point's cell under `_array_strides`, or −1 if all lie on the other surface.
    """

    distances: Distances
    farthest: int


def surface_distances(prediction: Surface, reference: Surface) -> SurfaceDistances:
    sides, grid = (prediction, reference), prediction.grid
    if (edges := prediction.mask.edge_count + reference.mask.edge_count) > THREADED_EDGES:
        # Both directions need both surfaces, so these are found first, which is far less work.
        parallel_map(lambda side: side.is_huge or side.whole, sides, worthwhile=edges > 8 * THREADED_EDGES)
        forward, back = parallel_map(lambda pair: directed_distances(*pair), (sides, sides[::-1]))
    else:
        forward, back = directed_distances(prediction, reference), directed_distances(reference, prediction)
    cell = (forward if forward.distances.largest_mm >= back.distances.largest_mm * _AS_FAR else back).farthest
    if cell < 0:
        return SurfaceDistances(forward.distances, back.distances)
    strides = _array_strides(grid.shape, grid.axes)
    place: list[float] = [cell // stride % (size + PADDING) for stride, size in zip(strides, grid.shape, strict=True)]
    if prediction.model == "surfels":
        place = [at - 0.5 * (axis in grid.spatial_axes) for axis, at in enumerate(place)]
    return SurfaceDistances(forward.distances, back.distances, permuted(place, ALL_AXES))


def directed_distances(source: Surface, target: Surface, excused: Mask | None = None) -> Directed:
    """From each point of `source` to `target`. Points in `excused` count as lying on it."""
    if not source.is_huge:
        return _measure(source, source.whole, target, excused)

    def measure(slab: slice) -> Directed:
        return _measure(source, source.in_slab(slab), target, excused)

    parts: list[Directed] = []
    for part in parallel_stream(measure, source.slabs(), lambda each: 2 * len(each.distances.values)):
        parts = [_joined(parts), part] if len(parts) > _MERGED_AT_ONCE else [*parts, part]
    return _joined(parts)


def _measure(source: Surface, own: Mask, target: Surface, excused: Mask | None) -> Directed:
    """From `own`, which is all or part of `source`."""
    grid = source.grid
    apart = own if target.is_huge else own - target.whole
    apart = apart - excused if excused else apart
    if source.model == "surfels":
        at_zero = surface_size(source.mask, own - apart, grid, source.model)
    else:
        at_zero = float(own.count - apart.count)
    parts = []
    for piece in apart.in_pieces():
        values = target.distances_from(piece)
        farthest = _farthest(piece.edges, values, *piece.strides[:2], *_array_strides(grid.shape, grid.axes))
        weights = _areas(piece, source.mask, grid) if source.model == "surfels" else None
        parts.append(Directed(Distances.of(values, weights, at_zero=at_zero), farthest))
        parts, at_zero = [_joined(parts)] if len(parts) > 1 else parts, 0.0
    return parts[0]


def _joined(parts: list[Directed]) -> Directed:
    distances = Distances.pooled([part.distances for part in parts])
    cells = (
        part.farthest
        for part in parts
        if part.farthest >= 0 and part.distances.largest_mm >= distances.largest_mm * _AS_FAR
    )
    return Directed(distances, min(cells, default=-1))


@functools.lru_cache(maxsize=64)
def _array_strides(shape: Shape, axes: Shape) -> Shape:
    """For each mask axis, its stride in the user's array. These rank equally far points, in any memory order."""
    return permuted(padded_strides(permuted(shape, np.argsort(axes).tolist())), axes)


def _areas(corners: Mask, mask: Mask, grid: Grid) -> Floats:
    """The marching-cubes area at each corner, which follows from the voxels around it."""
    steps = np.array(list(itertools.product(*[(0, 1) if axis in grid.spatial_axes else (0,) for axis in range(3)])))
    bits = 1 << (steps @ [4 >> axis for axis in grid.axes])
    around = mask.planes(corners.bounding_box()[0], 1)
    codes = _corner_codes(corners.cells(), around.edges, steps @ mask.strides, bits)
    return _area_table(permuted(grid.spacing, grid.mask_axes)[3 - grid.ndim :])[codes]


@functools.lru_cache(maxsize=32)
def _area_table(spacing: tuple[float, ...]) -> Floats:
    from surface_distance import lookup_tables  # It imports SciPy, which is slow.

    if len(spacing) == 2:
        return np.asarray(lookup_tables.create_table_neighbour_code_to_contour_length(spacing))
    return np.asarray(lookup_tables.create_table_neighbour_code_to_surface_area(spacing))


@kernel
def _corner_codes(corners: Edges, edges: Edges, shifts: Edges, bits: Edges) -> Edges:
    codes = np.zeros(len(corners), np.int64)
    for neighbour in range(len(shifts)):
        passed = 0
        for corner in range(len(corners)):
            while passed < len(edges) and edges[np.uint64(passed)] <= corners[corner] - shifts[neighbour]:
                passed += 1
            codes[corner] += bits[neighbour] * (passed & 1)
    return codes


@kernel
def _farthest(
    edges: Edges, values: Floats, plane_stride: int, row_stride: int, plane_step: int, row_step: int, column_step: int
) -> int:
    """Of the voxels with the largest value, the first cell under the given steps. −1 if all values are 0."""
    largest = 0.0
    for voxel in range(len(values)):
        largest = max(largest, values[voxel])
    first = -1
    run = passed = 0
    for voxel in range(len(values) if largest > 0 else 0):
        if values[voxel] >= largest * _AS_FAR:
            while passed + edges[2 * run + 1] - edges[2 * run] <= voxel:
                passed += edges[2 * run + 1] - edges[2 * run]
                run += 1
            own = edges[2 * run] + voxel - passed
            in_plane = own % plane_stride
            cell = own // plane_stride * plane_step + in_plane // row_stride * row_step + own % row_stride * column_step
            first = cell if first < 0 else min(first, cell)
    return first
