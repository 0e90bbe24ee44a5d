"""Sizes and places in words. Without a spacing they are in voxels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..anatomy.naming.names import VESSELS
from ..anatomy.tree import Course, Tree
from ..engine.cells import permuted
from ..engine.grid import Grid, arc_lengths
from ..engine.masks import Mask
from ..scoring.measured import MeasuredCase
from ..wording import counted, vessel_words
from .cause import name_words

# Nearer to a vessel's origin than this, a place on the trunk is at that vessel.
_AT_ORIGIN_MM = 8.0
# What lies within this many radii of the trunk's centreline is placed along the trunk.
_BESIDE_TRUNK_RADII = 2.5
# Without a named vessel, a trunk that is shorter than this may be any oblong organ, such as a hippocampus.
_TUBE_RADII, _TUBE_MM = 8, 60


def vessel_tree(measured: MeasuredCase) -> tuple[Tree, Course] | None:
    """The reference's split and its trunk's course. None for a mask that is no vessel, or has no spacing."""
    if measured.grid.array_spacing is None:
        return None
    tree = measured.anatomy.split
    if (course := tree.course) is None:
        return None
    is_tube = len(course.voxels) >= max(_TUBE_MM, _TUBE_RADII * float(np.median(course.radii_mm)))
    return (tree, course) if is_tube or any(name in VESSELS for name in tree.branches) else None


def length_words(length: float, grid: Grid) -> str:
    return f"{length:.{0 if length >= 10 else 1}f} {'mm' if grid.array_spacing else 'voxels'}"


def size_words(mask: Mask, grid: Grid) -> str:
    millilitres = mask.count * grid.voxel_ml
    return f"{millilitres:.1f} mL" if millilitres >= 0.1 else counted(mask.count, "voxel")


def point_words(point: Sequence[float], unit: str = " mm") -> str:
    return f"({', '.join(str(round(value)) for value in point)}){unit}".replace("-", "−")


def segment_words(segment: str) -> str:
    return "the arch" if segment == "arch" else f"the {segment} aorta"


def segments_at(course: Course, start: int, stop: int) -> list[str]:
    """The segments that hold some of these points, in words."""
    return [segment_words(name) for name, part in course.segments.items() if part.start < stop and start < part.stop]


def trunk_place(course: Course, point: int, grid: Grid) -> str:
    """Such as `in the descending aorta, 40 mm before the coeliac artery`."""
    along = arc_lengths(course.voxels * grid.spacing)
    words = [f"in {segment}" for segment in segments_at(course, point, point + 1)]
    origins = {name: along[point] - along[at] for name, at in course.origins.items() if vessel_words(name) != name}
    if not origins:
        return ", ".join([*words, _coordinates(course.voxels[point], grid)])
    name = min(origins, key=lambda name: abs(origins[name]))
    apart = origins[name]
    relation = "at" if abs(apart) < _AT_ORIGIN_MM else f"{abs(apart):.0f} mm {'past' if apart > 0 else 'before'}"
    return ", ".join([*words, f"{relation} {vessel_words(name)}"])


def nearest_point(course: Course, voxel: NDArray[Any], grid: Grid) -> tuple[int, float]:
    """The point of the course that is nearest to a mask index, and its distance."""
    apart = np.linalg.norm((course.voxels - voxel) * grid.spacing, axis=1)
    return int(apart.argmin()), float(apart.min())


def place_words(measured: MeasuredCase, voxel: NDArray[Any]) -> str:
    """Where a mask index is: its coordinates, and the nearest part of the reference that has a name."""
    grid, where = measured.grid, _coordinates(voxel, measured.grid)
    parts = {name: pair.reference for name, pair in measured.pairs.items() if pair.reference}
    parts = parts if len(parts) > 1 else {}
    if found := vessel_tree(measured):
        tree, course = found
        point, apart = nearest_point(course, voxel, grid)
        if apart <= _BESIDE_TRUNK_RADII * course.radii_mm[point] and (
            segments := segments_at(course, point, point + 1)
        ):
            return f"{where}, nearest to {segments[0]}"
        parts = parts or {"the trunk": tree.trunk, **tree.branches}
    if not parts:
        return where
    return f"{where}, nearest to {name_words(min(parts, key=lambda name: _distance(parts[name], voxel, grid)))}"


def _coordinates(voxel: NDArray[Any], grid: Grid) -> str:
    if grid.array_spacing:
        return f"at {point_words(grid.world_mm(voxel)[: 3 if grid.affine is not None else grid.ndim])}"
    return f"at index {point_words(permuted(voxel.tolist(), grid.mask_axes)[3 - grid.ndim :], '')}"


def _distance(mask: Mask, voxel: NDArray[Any], grid: Grid) -> float:
    runs = mask.runs()
    nearest = np.column_stack([runs[:, :2], np.clip(voxel[2], runs[:, 2], runs[:, 3] - 1)])
    return float(np.linalg.norm((nearest - voxel) * grid.spacing, axis=1).min(initial=np.inf))


def middle_of(mask: Mask) -> NDArray[Any]:
    """A voxel of the mask near its centre."""
    runs = mask.runs()
    middles = np.column_stack([runs[:, :2], (runs[:, 2] + runs[:, 3] - 1) // 2])
    return np.asarray(middles[np.square(middles - middles.mean(axis=0)).sum(axis=1).argmin()])
