"""Split a binary aorta into its trunk and one branch for each vessel that leaves it, and name them.

docs/finding-branches.md describes the method.
"""

from __future__ import annotations

import numpy as np

from ..engine.components import components
from ..engine.grid import Grid
from ..engine.masks import Mask, Spacing, permuted
from ..engine.nearest import nearest_distances
from .arms import Layout
from .bridges import bridged
from .graph import Floats, arc_lengths_of, units
from .lumen import Lumen
from .plausibility import MOST_ARMS
from .pose import Pose, inside_balls, nearest_balls
from .priors import ILIACS
from .routes import Reading, best_reading
from .segments import segments_along
from .skeleton import Skeleton, trace_skeleton
from .tree import Course, Tree, segment_masks

__all__ = ["METHOD_VERSION", "Course", "Tree", "segment_masks", "split_tree"]

# Results record this. It rises whenever the same mask may be split or named differently.
METHOD_VERSION = 2

# From a premature infant's aorta to one with a giant aneurysm.
_VOLUME_RANGE_MM3 = (200.0, 2e6)
# An aorta is at least this many radii long between the middles of its ends, and mostly no wider than this.
_LEAST_LENGTH_RADII = 2.0
_WIDEST_TRUNK_MM, _WIDEST_ANEURYSM_MM = 60.0, 130.0
# Its balls miss at most this share of it, and hold at least this share of the mask.
_MOST_BULGE_SHARE = 0.8
_LEAST_TRUNK_SHARE = 0.15
_NO_ONE = -2
# The log odds that a header's orientation is right, against any one other. A header with neither an origin nor a
# rotation is what programs write when they know none, so the anatomy must confirm it.
_TRUST, _TRUST_WITHOUT_ORIGIN = 4.0, 1.0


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
    posed, spacing = pose.apply(mask), permuted([round(float(step), 5) for step in grid.spacing], pose.axes)
    lumen = Lumen.of(posed, spacing)
    skeleton = trace_skeleton(lumen)
    if skeleton is None:
        return nothing
    skeleton, main = bridged(skeleton, lumen.voxel_mm)
    wall = None if trunk is None else pose.apply(trunk)
    heights = None if wall is None else _heights(skeleton, lumen, wall | (lumen.mask - posed))
    reading = best_reading(skeleton, main, *_orientation(grid, pose), heights)
    layout = reading.layout
    tree = layout.tree
    # A voxel more takes in the skin of the wall, which would else hang on the nearest branch as a skirt.
    radii = tree.radii[layout.wall] + lumen.voxel_mm.min()
    body = wall or inside_balls(posed, lumen.voxel_mm, tree.points[layout.wall], radii)
    bulges, branches = _territories(posed, body, lumen, skeleton, layout, is_trunk_known=wall is not None)
    if not _is_aorta(layout, body, bulges, posed):
        return nothing
    course, order = _course(reading, pose, lumen)
    parts = {name: pose.undo(branches[arm]) for name, arm in order.items()}
    wall = pose.undo(body | bulges)
    return Tree(wall, parts, mask - Mask.union([wall, *parts.values()], mask.shape), course)


def _is_no_vessel(mask: Mask, spacing: Spacing) -> bool:
    """Too small, too large or too ragged to be worth a closer look."""
    least, most = _VOLUME_RANGE_MM3
    return bool(not least <= mask.count * np.prod(spacing) <= most or 20 * mask.eroded().count < mask.count)


def _is_aorta(layout: Layout, body: Mask, bulges: Mask, mask: Mask) -> bool:
    """Whether the trunk is a tube that makes up much of the mask, with a few thinner tubes on it."""
    radii = layout.tree.radii[layout.path]
    wide_arms = sum(arm.radius > layout.gauges[arm.origin] for arm in layout.arms)
    return bool(
        layout.along[-1] >= _LEAST_LENGTH_RADII * np.median(radii)
        and np.quantile(radii, 0.25) <= _WIDEST_TRUNK_MM / 2
        and radii.max() <= _WIDEST_ANEURYSM_MM / 2
        and bulges.count <= _MOST_BULGE_SHARE * body.count
        and body.count >= _LEAST_TRUNK_SHARE * mask.count
        and len(layout.arms) <= MOST_ARMS
        and wide_arms <= len(ILIACS)
    )


def _orientation(grid: Grid, pose: Pose) -> tuple[Floats, float]:
    """The rotation from the posed axes to the patient's, and the log odds that it is right."""
    if grid.affine is None:
        return np.eye(3), 0.0
    corners = np.array([grid.world_mm(voxel) for voxel in pose.undo_voxels(np.eye(4, 3))])
    is_made_up = np.count_nonzero(grid.affine[:3]) == np.count_nonzero(grid.affine[:3].diagonal())
    return units(corners[:3] - corners[3]).T, _TRUST_WITHOUT_ORIGIN if is_made_up else _TRUST


def _heights(skeleton: Skeleton, lumen: Lumen, wall: Mask) -> Floats:
    """How far each point of the skeleton lies outside a known trunk, and 0 inside it."""
    voxels, places = np.unique(np.rint(skeleton.points / lumen.voxel_mm).astype(np.int32), axis=0, return_inverse=True)
    heights = nearest_distances(Mask.from_voxels(voxels, wall.shape), wall, permuted(lumen.voxel_mm.tolist(), range(3)))
    return heights[places.ravel()]


def _territories(
    mask: Mask, body: Mask, lumen: Lumen, skeleton: Skeleton, layout: Layout, *, is_trunk_known: bool
) -> tuple[Mask, list[Mask]]:
    """The trunk's bulges beyond its `body`, and each arm's voxels. A voxel goes with the centreline that covers it."""
    rest = mask - body
    tree, voxels, of_nodes = layout.tree, rest.voxels(), layout.owners()
    labels = np.full(len(skeleton.radii) + 1, _NO_ONE)
    labels[tree.numbers] = of_nodes
    owners = labels[skeleton.owners][lumen.samples_at(voxels)]
    if is_trunk_known:
        left, nodes = np.flatnonzero(owners == -1), np.flatnonzero(of_nodes >= 0)
        nearest, heights = nearest_balls(voxels[left] * lumen.voxel_mm, tree.points[nodes], 2 * tree.radii[nodes])
        owners[left] = _NO_ONE
        owners[left[heights <= lumen.cell_mm]] = of_nodes[nodes[nearest[heights <= lumen.cell_mm]]]
    arms, of_arms = rest.select(owners >= 0), owners[owners >= 0]
    branches = [arms.select(of_arms == arm) for arm in range(len(layout.arms))]
    if is_trunk_known:
        return Mask.empty(rest.shape), branches
    # Chips of the wall can lie nearest to an arm's centreline without touching its vessel.
    lines = Mask.from_voxels(np.rint(tree.points[of_nodes >= 0] / lumen.voxel_mm).astype(np.int32), rest.shape)
    chips = arms - components(arms).touching(lines.dilated())
    chips = components(chips).touching(body.dilated()) if chips else chips
    return rest.select(owners == -1) | chips, [branch - chips for branch in branches]


def _course(reading: Reading, pose: Pose, lumen: Lumen) -> tuple[Course, dict[str, int]]:
    """The course from the root down, and the arm of each branch in that order."""
    layout, way = reading.layout, -1 if reading.is_reversed else 1
    path = layout.path[::way]
    points, along = layout.tree.points[path], arc_lengths_of(layout.tree.points[path])
    places = np.linspace(0, along[-1], max(round(along[-1]), 1) + 1)
    # A bridge between two pieces of the trunk has no points.
    bridges = np.append(np.diff(layout.tree.pieces[path]) != 0, False)
    places = places[~bridges[np.searchsorted(along, places, side="right") - 1] | (places == 0)]
    voxels = np.stack([np.interp(places, along, column) for column in points.T], axis=1) / lumen.voxel_mm
    starts = [float(along[::way][arm.origin]) for arm in layout.arms]
    order = sorted(
        range(len(starts)), key=lambda arm: (starts[arm], reading.names.get(arm, ""), -layout.arms[arm].radius)
    )
    arms = {reading.names.get(arm, f"branch_{place}"): arm for place, arm in enumerate(order, start=1)}
    origins = {name: int(np.abs(places - starts[arm]).argmin()) for name, arm in arms.items()}
    openings = {
        name: (starts[arm] - layout.arms[arm].radius, starts[arm] + layout.arms[arm].radius)
        for arm, name in reading.names.items()
    }
    radii = np.interp(places, along, layout.tree.radii[path])
    return Course(pose.undo_voxels(voxels), radii, origins, segments_along(places, openings, layout.scale)), arms
