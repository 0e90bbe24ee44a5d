"""The surfaces of two masks, and the distances between them."""

import functools
import itertools
from typing import Literal

import numpy as np

from .compiled import kernel
from .distances import Distances, Floats, SurfaceDistances
from .grid import Grid
from .intervals import Edges, Indices
from .masks import Mask, padded_strides, permuted
from .nearest import nearest_distances
from .threads import parallel_map

SurfaceModel = Literal[6, 18, 26, "surfels"]
"""Voxels with a neighbour outside, in that neighbourhood; or area-weighted elements at the voxels' corners."""

_REACH = {6: 1, 18: 2, 26: 3}
# With fewer edges than this, handing work to a thread costs more than it saves.
THREADED_EDGES = 6000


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


def surface_distances(
    prediction: Mask, reference: Mask, grid: Grid, model: SurfaceModel = 6, ignored: Mask | None = None
) -> SurfaceDistances:
    """Neither mask is empty."""
    masks = prediction, reference
    large = len(prediction.edges) + len(reference.edges) > THREADED_EDGES
    surfaces = parallel_map(lambda mask: surface_of(mask, grid, model, ignored), masks, worthwhile=large)
    # Equally far points are ranked by their place in the user's array, whatever the order in memory.
    array_steps = permuted(padded_strides(permuted(grid.shape, grid.mask_axes)), grid.axes)

    def measure(side: int) -> tuple[Distances, list[int]]:
        own, other = surfaces[side], surfaces[1 - side]
        apart = own - other
        values = nearest_distances(apart, other, grid.spacing)
        farthest = _farthest(apart.runs(), values, *array_steps).tolist()
        weights = _areas(apart, masks[side], grid) if model == "surfels" else None
        shared = own.count - apart.count if weights is None else surface_size(masks[side], own & other, grid, model)
        return Distances.of(values, weights, at_zero=float(shared)), farthest

    (forward, forward_at), (back, back_at) = parallel_map(measure, (0, 1), worthwhile=large)
    worst = forward_at if forward.values[-1] >= back.values[-1] * (1 - 1e-9) else back_at
    if worst[0] < 0:
        return SurfaceDistances(forward, back)
    offsets = [0.5 if model == "surfels" and axis in grid.spatial_axes else 0.0 for axis in range(3)]
    return SurfaceDistances(forward, back, (worst[0] - offsets[0], worst[1] - offsets[1], worst[2] - offsets[2]))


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
