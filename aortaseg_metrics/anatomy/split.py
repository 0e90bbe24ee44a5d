"""Split a binary aorta into its trunk and one branch for each vessel that leaves it, and name them.

docs/finding-branches.md describes the method.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..engine.cells import Spacing, permuted
from ..engine.grid import Grid
from ..engine.masks import Mask
from ..engine.nearest import nearest_distances
from .branches.segments import segments_along
from .branches.territories import Territories, territories_of
from .branches.trunk import Trunk
from .graph import Floats, arc_lengths, unit_vectors
from .naming.plausibility import MOST_ARMS
from .naming.routes import Reading, best_reading
from .pose import Pose
from .skeleton.bridges import bridge_gaps, main_root
from .skeleton.lumen import Lumen
from .skeleton.reconnection import separate_touching_vessels
from .skeleton.rooted import Skeleton
from .skeleton.teasar import trace_skeleton
from .tree import Course, Tree, segment_masks

__all__ = ["METHOD_VERSION", "Course", "Tree", "segment_masks", "split_tree"]

# Results record this. It rises whenever the same mask may be split or named differently.
METHOD_VERSION = 4

# From a premature infant's aorta to one with a giant aneurysm.
_VOLUME_RANGE_MM3 = (200.0, 2e6)
# Under this share of a mask lies off its surface only when it is noise, or a single slice.
_LEAST_INNER_SHARE = 0.05
# A reading with these log odds has about three vessels in their places, and is an aorta however short its trunk.
_SURE_AORTA_ODDS = 25.0
# Else the trunk is at least this many radii long between the middles of its ends.
_LEAST_LENGTH_RADII = 2.0
# A small organ can be as slender, so a trunk shorter than an infant's must be a piece of a larger aorta, of this size.
_SHORT_TRUNK_MM = 70.0
_LEAST_PIECE_MM3 = 5000.0
# The log odds that a header's orientation is right, against any one other. A header with neither an origin nor a
# rotation is what programs write when they know none, so the anatomy must confirm it.
_TRUST, _TRUST_WITHOUT_ORIGIN = 5.0, 1.0


def split_tree(mask: Mask, grid: Grid, *, trunk: Mask | None = None) -> Tree:
    """Find the trunk of `mask`, unless it is given, and the vessels that leave it.

    A branch starts at the trunk's wall and holds its sub-branches and its detached continuation. Vessels are named
    only where `grid` has an affine that the anatomy does not contradict.
    """
    given = Mask.empty(mask.shape) if trunk is None else trunk
    mask |= given
    nothing = Tree(given, {}, mask - given, None)
    if grid.ndim == 2 or _is_no_vessel(mask, grid.spacing) or (trunk is not None and not trunk):
        return nothing
    pose = Pose.of(mask, grid.spacing)
    posed, known = pose.apply(mask), pose.apply(given) if given else None
    # Rounded, so that a spacing from a float32 header gives the same result as the number typed.
    lumen = Lumen.of(posed, permuted([round(float(step), 5) for step in grid.spacing], pose.axes))
    skeleton = trace_skeleton(lumen)
    if skeleton is None:
        return nothing
    main = main_root(skeleton)
    skeleton = separate_touching_vessels(skeleton, main, lumen)
    skeleton = bridge_gaps(skeleton, main, lumen)
    heights = None if known is None else _heights(skeleton, lumen, known | (lumen.mask - posed))
    reading = best_reading(skeleton, main, *_orientation(grid, pose), heights)
    if reading is None or len(reading.division.arms) > MOST_ARMS:
        return nothing
    is_aorta = reading.odds >= _SURE_AORTA_ODDS or _is_trunk(reading.division.trunk, mask.count * lumen.voxel_mm.prod())
    if not is_aorta and not known:
        return nothing

    parts = territories_of(posed, known, lumen, skeleton, reading.division)
    course, arms = _course(reading if is_aorta else replace(reading, names={}), parts, pose, lumen)
    branches = {name: pose.undo(parts.arms[arm]) for name, arm in arms.items()}
    wall = pose.undo(parts.trunk)
    unassigned = mask - Mask.union([wall, *branches.values()], mask.shape)
    return Tree(wall, branches, unassigned, course if is_aorta else None)


def _is_no_vessel(mask: Mask, spacing: Spacing) -> bool:
    """Too small, too large or too ragged to be worth a closer look."""
    least, most = _VOLUME_RANGE_MM3
    if not least <= mask.count * np.prod(spacing) <= most:
        return True
    return mask.eroded().count < _LEAST_INNER_SHARE * mask.count


def _is_trunk(trunk: Trunk, volume_mm3: float) -> bool:
    """Whether the trunk is long and large enough for an aorta's."""
    return bool(
        trunk.along[-1] >= _LEAST_LENGTH_RADII * np.median(trunk.tree.radii[trunk.path])
        and (trunk.along[-1] >= _SHORT_TRUNK_MM or volume_mm3 >= _LEAST_PIECE_MM3)
    )


def _orientation(grid: Grid, pose: Pose) -> tuple[Floats, float]:
    """The rotation from the posed axes to the patient's, and the log odds that it is right."""
    if grid.affine is None:
        return np.eye(3), 0.0
    corners = np.array([grid.world_mm(voxel) for voxel in pose.undo_voxels(np.eye(4, 3))])
    is_made_up = np.count_nonzero(grid.affine[:3]) == np.count_nonzero(grid.affine[:3].diagonal())
    return unit_vectors(corners[:3] - corners[3]).T, _TRUST_WITHOUT_ORIGIN if is_made_up else _TRUST


def _heights(skeleton: Skeleton, lumen: Lumen, wall: Mask) -> Floats:
    """How far each point of the skeleton lies outside a known trunk, and 0 inside it."""
    voxels, places = np.unique(np.rint(skeleton.points / lumen.voxel_mm).astype(np.int32), axis=0, return_inverse=True)
    heights = nearest_distances(Mask.from_voxels(voxels, wall.shape), wall, permuted(lumen.voxel_mm.tolist(), range(3)))
    return heights[places.ravel()]


def _course(reading: Reading, parts: Territories, pose: Pose, lumen: Lumen) -> tuple[Course, dict[str, int]]:
    """The course from the root down, and the arm of each branch in that order."""
    trunk, arms, way = reading.division.trunk, reading.division.arms, -1 if reading.is_reversed else 1
    points, radii = trunk.points[::way], trunk.tree.radii[trunk.path[::way]]
    along = arc_lengths(points)
    places = np.linspace(0, along[-1], round(along[-1]) + 1)
    # A bridge between two pieces of the trunk has no points.
    is_bridge = np.append(np.diff(along) > radii[:-1] + radii[1:] + lumen.cell_mm, False)
    places = places[~is_bridge[np.searchsorted(along, places, side="right") - 1] | (places == 0)]
    voxels = np.stack([np.interp(places, along, column) for column in points.T], axis=1) / lumen.voxel_mm

    starts = {index: float(along[::way][arm.origin]) for index, arm in enumerate(arms) if parts.arms[index]}
    order = sorted(starts, key=lambda arm: (starts[arm], reading.names.get(arm, ""), -arms[arm].radius))
    named = {reading.names.get(arm, f"branch_{place}"): arm for place, arm in enumerate(order, start=1)}
    origins = {name: int(np.abs(places - starts[arm]).argmin()) for name, arm in named.items()}
    openings = {name: (starts[arm] - arms[arm].radius, starts[arm] + arms[arm].radius) for name, arm in named.items()}
    segments = segments_along(places, openings, trunk.scale)
    return Course(pose.undo_voxels(voxels), np.interp(places, along, radii), origins, segments), named
