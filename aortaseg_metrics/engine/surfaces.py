"""The surfaces of two masks, and the distances between them."""

import functools
import itertools
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from .compiled import kernel
from .distances import Distances, Floats, SurfaceDistances
from .grid import Grid
from .intervals import Edges, Indices
from .lazy import lazy
from .masks import ALL_AXES, Box, Mask, padded_strides, permuted, widened
from .nearest import nearest_distances
from .threads import MAX_THREADS, parallel_map, spans

SurfaceModel = Literal[6, 18, 26, "surfels"]
"""Voxels with a neighbour outside, in that neighbourhood; or area-weighted elements at the voxels' corners."""

_REACH = {6: 1, 18: 2, 26: 3}
# With fewer edges than this, handing work to a thread costs more than it saves.
THREADED_EDGES = 6000
# A clean whole CT has about half of this. Slabs of this size stay in the processor's cache.
_EDGES_AT_ONCE = 1 << 18
# Noise is everywhere, so its nearest points are first looked for this near to the other mask's box.
_NEAR_MM = 10.0


def surface_of(mask: Mask, grid: Grid, model: SurfaceModel = 6, ignored: Mask | None = None) -> Mask:
    """Where `mask` meets the background. It makes no surface against `ignored`, unless it has no other."""
    solid = mask | ignored if ignored else mask
    if model != "surfels":
        surface = mask - solid.eroded(reach=_REACH[model], axes=grid.spatial_axes)
    else:
        surface = mask.mixed_corners(grid.spatial_axes)
        if ignored:
            surface &= solid.mixed_corners(grid.spatial_axes)
    return surface if surface or not ignored else surface_of(mask, grid, model)


def surface_size(mask: Mask, surface: Mask, grid: Grid, model: SurfaceModel) -> float:
    """In voxels, or in mm² for surfels."""
    return float(_areas(surface, mask, grid).sum()) if model == "surfels" else float(surface.count)


@dataclass(frozen=True, eq=False)
class Surface:
    """The surface of a mask that is not empty. That of noise is as large as the mask, and is taken in parts."""

    mask: Mask
    grid: Grid
    model: SurfaceModel = 6
    ignored: Mask | None = None

    @lazy
    def whole(self) -> Mask:
        return surface_of(self.mask, self.grid, self.model, self.ignored)

    @lazy
    def is_huge(self) -> bool:
        return len(self.mask.edges) > 2 * _EDGES_AT_ONCE and not self.ignored

    def slabs(self) -> list[slice]:
        """Spans of planes that cover it. Corners reach one plane beyond the image."""
        planes = self.mask.shape[0] + 1
        return spans(planes, max(1, planes * _EDGES_AT_ONCE // len(self.mask.edges)))

    def in_slab(self, slab: slice) -> Mask:
        around = self.mask.planes(slab.start - 1, slab.stop + 1)
        return surface_of(around, self.grid, self.model).planes(slab.start, slab.stop)

    def in_box(self, box: Box) -> Mask:
        around = self.mask.within(widened(box, 1, (1, 1, 1)))
        return surface_of(around, self.grid, self.model).within(box)


class Directed(NamedTuple):
    """The distances from one surface to another, and the mask index of the farthest point, if any is off."""

    distances: Distances
    farthest: tuple[int, int, int] | None


def surface_distances(prediction: Surface, reference: Surface) -> SurfaceDistances:
    sides = prediction, reference
    large = len(prediction.mask.edges) + len(reference.mask.edges) > THREADED_EDGES
    if large:  # Both directions need both surfaces, so these are found first.
        parallel_map(lambda side: side.is_huge or side.whole, sides)
    forward, back = parallel_map(lambda pair: directed_distances(*pair), (sides, sides[::-1]), worthwhile=large)
    worst = forward if forward.distances.values[-1] >= back.distances.values[-1] * (1 - 1e-9) else back
    if worst.farthest is None:
        return SurfaceDistances(forward.distances, back.distances)
    corners = prediction.model == "surfels"
    place = [at - 0.5 * (corners and axis in prediction.grid.spatial_axes) for axis, at in enumerate(worst.farthest)]
    return SurfaceDistances(forward.distances, back.distances, permuted(place, ALL_AXES))


def directed_distances(source: Surface, target: Surface, excused: Mask | None = None) -> Directed:
    """From each point of `source` to `target`. Points in `excused` count as lying on it."""
    if target.is_huge and not source.is_huge:
        near = target.in_box(
            widened(source.mask.bounding_box(), _NEAR_MM + max(source.grid.spacing), source.grid.spacing)
        )
        if near and (found := _to_points(source, near, excused)).distances.values[-1] <= _NEAR_MM:
            return found
    return _to_points(source, target.whole, excused)


def _to_points(source: Surface, points: Mask, excused: Mask | None) -> Directed:
    grid, model = source.grid, source.model
    # Equally far points are ranked by their place in the user's array, whatever the order in memory.
    array_steps = permuted(padded_strides(permuted(grid.shape, grid.mask_axes)), grid.axes)

    def measure(own: Mask) -> Directed:
        apart = own - points - excused if excused else own - points
        values = nearest_distances(apart, points, grid.spacing)
        farthest = tuple(_farthest(apart.runs(), values, *array_steps).tolist()) if apart else None
        weights = _areas(apart, source.mask, grid) if model == "surfels" else None
        shared = own.count - apart.count if weights is None else surface_size(source.mask, own - apart, grid, model)
        return Directed(Distances.of(values, weights, at_zero=float(shared)), farthest)

    def joined(parts: list[Directed]) -> Directed:
        if len(parts) == 1:
            return parts[0]
        distances = Distances.pooled([part.distances for part in parts])
        largest = distances.values[-1] * (1 - 1e-9)
        places = [part.farthest for part in parts if part.farthest and part.distances.values[-1] >= largest]
        return Directed(distances, min(places, key=lambda place: int(np.dot(place, array_steps)), default=None))

    if not source.is_huge:
        return measure(source.whole)
    # The slabs share most of their distances, so joining a few at a time keeps the histogram small.
    slabs = source.slabs()
    some_slabs = (slabs[some] for some in spans(len(slabs), 2 * MAX_THREADS))
    return joined([joined(parallel_map(lambda slab: measure(source.in_slab(slab)), each)) for each in some_slabs])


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
def _farthest(runs: Indices, values: Floats, plane_step: int, row_step: int, column_step: int) -> Edges:
    """The voxel with the largest value, and of those the first under the given strides. −1 if there is none."""
    largest = 0.0
    for value in values:
        largest = max(largest, value)
    found = np.empty(3, np.int64)
    found[0] = first = -1
    voxel = 0
    for run in range(len(runs)):
        for column in range(runs[run, 2], runs[run, 3]):
            if values[voxel] >= largest * (1 - 1e-9):
                place = runs[run, 0] * plane_step + runs[run, 1] * row_step + column * column_step
                if first < 0 or place < first:
                    first, found[0], found[1], found[2] = place, runs[run, 0], runs[run, 1], column
            voxel += 1
    return found
