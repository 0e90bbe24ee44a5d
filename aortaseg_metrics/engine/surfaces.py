"""The surfaces of two masks, and the distances between them."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from .compiled import kernel
from .distances import Distances, SurfaceDistances
from .grid import Floats, Grid
from .intervals import PADDING, Edges
from .lazy import lazy
from .masks import ALL_AXES, Mask, Shape, concatenated, padded_strides, permuted, widened
from .nearest import nearest_distances
from .threads import MAX_THREADS, parallel_map, spans

SurfaceModel = Literal[6, 18, 26, "surfels"]
"""Voxels with a neighbour outside, in that neighbourhood; or area-weighted elements at the voxels' corners."""

_REACH = {6: 1, 18: 2, 26: 3}
# With fewer edges than this, handing work to a thread costs more than it saves.
THREADED_EDGES = 6000
# A clean whole CT has about half of this. Slabs of this size stay in the processor's cache.
_EDGES_AT_ONCE = 1 << 18
# Noise is everywhere, so its nearest points are first looked for this near to the other surface.
_NEAR_MM = 10.0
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
        around = slab.start - 1, slab.stop + 1
        ignored = self.ignored and self.ignored.planes(*around)
        return _surface(self.mask.planes(*around), self.grid, self.model, ignored).planes(slab.start, slab.stop)

    def near(self, other: Mask, reach_mm: float) -> Mask:
        """A part that holds every point within this distance of `other`."""
        spacing = self.grid.spacing
        margin = math.ceil(reach_mm / spacing[0])

        def in_slab(slab: slice) -> Edges:
            beside = other.planes(slab.start - margin, slab.stop + margin)
            if not beside:
                return beside.edges
            box = (slab, *widened(beside.bounding_box(), reach_mm, spacing)[1:])
            around = self.mask.within(widened(box, 1, (1, 1, 1)))
            return _surface(around, self.grid, self.model, self.ignored).within(box).edges

        return Mask(self.mask.shape, concatenated(map(in_slab, self.mask.slabs())))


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
    if source.is_huge:
        return _slab_by_slab(source, target.whole, excused)
    if target.is_huge:
        near = target.near(source.whole, _NEAR_MM)
        if near and (found := _measure(source, source.whole, near, excused)).distances.largest_mm <= _NEAR_MM:
            return found
    return _measure(source, source.whole, target.whole, excused)


def _measure(source: Surface, own: Mask, points: Mask, excused: Mask | None) -> Directed:
    """From `own`, which is all or part of `source`, to `points`."""
    grid = source.grid
    apart = own - points - excused if excused else own - points
    values = nearest_distances(apart, points, grid.spacing)
    farthest = _farthest(apart.edges, values, *apart.strides[:2], *_array_strides(grid.shape, grid.axes))
    if source.model != "surfels":
        return Directed(Distances.of(values, at_zero=float(own.count - len(values))), farthest)
    shared = surface_size(source.mask, own - apart, grid, source.model)
    return Directed(Distances.of(values, _areas(apart, source.mask, grid), at_zero=shared), farthest)


def _slab_by_slab(source: Surface, points: Mask, excused: Mask | None) -> Directed:
    def measure(slab: slice) -> Directed:
        return _measure(source, source.in_slab(slab), points, excused)

    slabs = source.slabs()
    groups = (_joined(parallel_map(measure, slabs[some])) for some in spans(len(slabs), 2 * MAX_THREADS))
    return functools.reduce(lambda earlier, group: _joined([earlier, group]), groups)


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
    codes = _corner_codes(corners.cells(), mask.edges, steps @ mask.strides, bits)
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
    """Of the voxels with the largest value, the first cell under the given steps. −1 if there is none."""
    largest = 0.0
    for voxel in range(len(values)):
        largest = max(largest, values[voxel])
    first = -1
    run = passed = 0
    for voxel in range(len(values)):
        if values[voxel] >= largest * _AS_FAR:
            while passed + edges[2 * run + 1] - edges[2 * run] <= voxel:
                passed += edges[2 * run + 1] - edges[2 * run]
                run += 1
            own = edges[2 * run] + voxel - passed
            in_plane = own % plane_stride
            cell = own // plane_stride * plane_step + in_plane // row_stride * row_step + own % row_stride * column_step
            first = cell if first < 0 else min(first, cell)
    return first
