"""Find the axis of a piece of trunk that is hardly longer than it is wide. A skeleton may run any way through it."""

import numpy as np

from ...engine.components import components
from ...engine.grid import Floats, Grid, arc_lengths
from ...engine.masks import Mask
from ..graph import unit_vectors
from .rays import RayCaster, to_mm, to_voxels
from .sections import LONGEST_RAY_MM, RAYS, axes_across, fans

# A piece is short if its course is no longer than this many radii.
_MAX_SHORT_RADII = 3.5


def short_axes(pieces: list[Floats], radii: list[Floats], trunk: Mask, caster: RayCaster) -> list[Floats | None]:
    """Return two points on the axis of each short piece of a course, and None for each other piece."""
    grid = caster.grid
    lines: list[Floats | None] = [None] * len(pieces)
    for index, points in enumerate(pieces):
        if arc_lengths(points)[-1] > _MAX_SHORT_RADII * radii[index].max():
            continue
        body = components(trunk).touching(_marks(points, grid))
        others = (body & _marks(other, grid) for other in pieces if other is not points)
        if not body or any(others):
            continue
        line = _axis_of(to_mm(body.transposed(grid.mask_axes).voxels()[:, grid.axes].astype(np.float64), grid), caster)
        # Blood flows from the piece before, and on to the next.
        source = pieces[index - 1][-1] if index else points[0]
        target = pieces[index + 1][0] if index + 1 < len(pieces) else points[-1]
        lines[index] = line if (line[1] - line[0]) @ (target - source) >= 0 else line[::-1]
    return lines


def _marks(points: Floats, grid: Grid) -> Mask:
    return Mask.from_voxels(np.unique(np.rint(to_voxels(points, grid)).astype(np.int32), axis=0), grid.shape)


def _axis_of(points: Floats, caster: RayCaster) -> Floats:
    """Return two points on the axis of a piece: the principal axis or image axis across which it is roundest."""
    middle = points.mean(axis=0)
    normals = unit_vectors(np.vstack((np.linalg.eigh(np.cov(points.T))[1].T, np.eye(3))))
    radii = caster.cast(np.tile(middle, (6, 1)), fans(axes_across(normals), RAYS), LONGEST_RAY_MM, 0.0).radii
    normal = normals[(radii.std(axis=1) / np.maximum(radii.mean(axis=1), 1e-9)).round(6).argmin()]
    return np.asarray(middle + np.percentile((points - middle) @ normal, (10, 90))[:, None] * normal)
