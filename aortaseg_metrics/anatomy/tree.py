"""What the split returns: a trunk with its course and segments, and the branches by name."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..engine.grid import Grid
from ..engine.masks import Mask
from .graph import Floats


@dataclass(frozen=True)
class Course:
    """The trunk's centreline from the root down, with points about 1 mm apart.

    Attributes:
        voxels: (n, 3) mask indices, which need not be whole numbers.
        radii_mm: the radius of the largest ball that fits at each point.
        origins: for each branch, the point at which it leaves.
        segments: the points of each segment that is in view and has clear limits.
    """

    voxels: Floats
    radii_mm: Floats
    origins: dict[str, int] = field(default_factory=dict)
    segments: dict[str, slice] = field(default_factory=dict)


@dataclass(frozen=True)
class Tree:
    """A mask in disjoint parts.

    Attributes:
        trunk: the aorta itself, with its aneurysms and both lumens of a dissection.
        branches: from the root down, under the vessel's name or else `branch_<n>`, where n is its place.
        unassigned: specks and far pieces, or all of a mask that is no vessel.
        course: None for a mask that is no vessel.
    """

    trunk: Mask
    branches: dict[str, Mask]
    unassigned: Mask
    course: Course | None


def segment_masks(tree: Tree, grid: Grid) -> dict[str, Mask]:
    """The trunk's voxels in each segment of its course. A voxel goes with the nearest point of the course."""
    course = tree.course
    if course is None or not course.segments:
        return {}
    from scipy.spatial import KDTree

    nearest = KDTree(course.voxels * grid.spacing).query(tree.trunk.voxels() * np.array(grid.spacing))[1]
    return {
        name: tree.trunk.select((nearest >= part.start) & (nearest < part.stop))
        for name, part in course.segments.items()
    }
