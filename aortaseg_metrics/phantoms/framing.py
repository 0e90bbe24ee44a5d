"""Where the image lies on the aorta, and which branches it shows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aortaseg_metrics.phantoms.canvas import Canvas, Floats
from aortaseg_metrics.phantoms.courses import Courses, FieldOfView
from aortaseg_metrics.phantoms.numbering import ILIACS
from aortaseg_metrics.phantoms.tubes import Tube

_MARGIN_MM = 15.0
# A branch whose centreline gets this far from the wall is seen 10 mm beyond it even through thick slices.
_CLEAR_REACH_MM = 12.0


def _heights(rng: np.random.Generator, body: Courses, view: FieldOfView) -> tuple[float, float]:
    """The lowest and highest level of the scan; no cut passes near the origin of a branch."""
    coeliac = body.branches["coeliac"][0]
    above_coeliac = (coeliac.points[:, 2] + coeliac.radii).max() + 8 * body.size
    if view == "chest":
        renals = min(body.branches[name][0].points[:, 2].min() for name in ("right_renal", "left_renal"))
        below_renals = renals - rng.uniform(10, 25) * body.branch_scale
        low = below_renals if rng.random() < 0.3 else above_coeliac + rng.uniform(0, 40) * body.size
        arch = body.trunk.points[body.apex, 2] + body.trunk.radii[body.apex]
        return low, arch + rng.uniform(38, 48) * body.branch_scale
    if view == "abdomen":
        fork = min(body.branches[name][0].points[-1, 2] for name in ILIACS)
        return fork - rng.uniform(25, 45) * body.branch_scale, above_coeliac + rng.uniform(10, 55) * body.size
    return -np.inf, np.inf


def frame(
    rng: np.random.Generator, body: Courses, view: FieldOfView, spacing: Floats, shape: Sequence[int] | None
) -> Canvas:
    """The canvas that fits the part of the aorta in view, or the one of the given shape that is centred on it."""
    bottom, top = _heights(rng, body, view)
    points = np.concatenate([tube.points for tube in body.tubes])
    radii = np.concatenate([tube.radii for tube in body.tubes])[:, None]
    seen = (points[:, 2] + radii[:, 0] >= bottom) & (points[:, 2] - radii[:, 0] <= top)
    margin = np.maximum(_MARGIN_MM * body.branch_scale, 2 * spacing)
    low, high = (points - radii)[seen].min(axis=0) - margin, (points + radii)[seen].max(axis=0) + margin
    low[2], high[2] = max(low[2], bottom), min(high[2], top)
    counts = np.ceil((high - low) / spacing).astype(int) + 1 if shape is None else np.array(shape)
    extent = (counts - 1) * spacing
    origin = (low + high - extent) / 2
    # The cut through the trunk stays at the image's edge, whatever the shape.
    if view != "whole":
        origin[2] = bottom if view == "chest" else top - extent[2]
    return Canvas(tuple(counts.tolist()), spacing, origin)


def _until_it_leaves(tube: Tube, canvas: Canvas) -> Tube:
    gone = np.flatnonzero(canvas.outside_by(tube.points) > tube.radii + canvas.spacing.max())
    return tube.first(int(gone[0]) + 1) if gone.size else tube


def in_view(body: Courses, canvas: Canvas) -> Courses:
    """The courses without the branches that the image would show only as a stub or a loose piece."""
    branches = {}
    for name, (stem, *forks) in body.branches.items():
        unbroken = np.logical_and.accumulate(canvas.outside_by(stem.points) <= 0)
        if body.trunk.clearance(stem.points[unbroken]).max(initial=0) >= _CLEAR_REACH_MM:
            tubes = (stem, *(fork for fork in forks if unbroken[stem.nearest(fork.points[0])]))
            branches[name] = tuple(_until_it_leaves(tube, canvas) for tube in tubes)
    return replace(body, branches=branches)
