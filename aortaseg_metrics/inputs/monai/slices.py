"""A 2D slice that was taken from a volume by indexing, as in `label[..., 20]`. It still has the volume's affine."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...engine.grid import Floats
from ..arrays import Sizes, whole_numbers
from .history import History
from .steps import ROUNDING_VOXELS, Step, WorldBox


def is_slice(history: History, shape: Sizes) -> bool:
    """Whether a case that was loaded as a volume has lost a spatial axis. `shape` includes any channel axis."""
    if len(shape) != 3:
        return len(shape) == 2
    # Without a channel axis, MONAI records a volume's first axis as its channels.
    is_recorded = bool(history.steps) and len(history.steps[-1].before) == 2
    return (shape[0] == 1 or is_recorded) and shape != history.original_shape


def slice_affine(history: History, shape: Sizes) -> Floats | None:
    """Return the affine whose first two columns are the slice's axes, or None if the record does not tell them."""
    count = sum(len(step.before) == 3 for step in history.steps)
    in_3d, in_2d = history.steps[:count], history.steps[count:]
    cut_shape = in_2d[0].before[-2:] if in_2d and len(in_2d[0].before) == 2 else shape
    in_2d = [step for step in in_2d if len(step.before) == 2]
    if in_2d and History(history.affine, in_2d, None, cut_shape, 1.0).contradiction(shape):
        return None
    # MONAI applies a 2D transform to the affine's first two columns, whichever axes the slice really has.
    since_cut = _indices_before(in_2d, history.affine, shape)
    volume = replace(history, affine=history.affine @ since_cut, steps=in_3d)
    is_erased = not history.steps or any(step.erases for step in in_2d)
    found = []
    for dropped in (2, 1, 0):
        if _may_be_cut_from(volume, cut_shape, dropped, is_erased=is_erased):
            columns = [*(axis for axis in range(3) if axis != dropped), dropped, 3]
            found.append(volume.affine[:, columns] @ np.linalg.pinv(since_cut) if in_2d else volume.affine[:, columns])
    spacings = [np.linalg.norm(affine[:3, :2], axis=0) for affine in found]
    return found[0] if found and np.allclose(spacings, spacings[0], rtol=1e-4) else None


def _indices_before(steps: Sequence[Step], affine: Floats, shape: Sizes) -> Floats:
    """Return the 4×4 matrix from the indices before these 2D transforms to those after them."""
    box, flat = WorldBox.of(np.eye(4), shape), np.ix_((0, 1, 3), (0, 1, 3))
    for step in reversed(steps):
        if step.source is None or "lazy_affine" in step.notes:
            box = step.undone(box)
        else:
            relative = np.eye(4)
            relative[flat] = np.linalg.pinv(affine[flat]) @ step.source[flat]
            box = WorldBox.of(relative, step.before)
    matrix = np.eye(4)
    matrix[:2, :2], matrix[:2, 3] = box.axes, box.first_voxel
    return matrix


def _may_be_cut_from(volume: History, shape: Sizes, dropped: int, *, is_erased: bool) -> bool:
    sizes = np.array((volume.steps and volume.last_shape) or _estimated_shape(volume))
    if np.abs(np.delete(sizes, dropped) - shape).max() > ROUNDING_VOXELS:
        return False
    lengths = (round(sizes[dropped]) + offset for offset in (0, -1, 1))
    return is_erased or any(
        not volume.contradiction(whole_numbers(np.insert(shape, dropped, each))) for each in lengths
    )


def _estimated_shape(volume: History) -> Floats:
    """Resampling does not record the shape that it made, but it keeps the field of view."""
    last = volume.steps[-1] if volume.steps else None
    if last and last.source is not None:
        box = WorldBox.of(last.source, last.before)
    elif volume.original_affine is not None and volume.original_shape:
        box = WorldBox.of(volume.original_affine, volume.original_shape[:3])
    else:
        return np.zeros(3)
    return np.asarray(np.abs(np.linalg.pinv(volume.affine[:3, :3]) @ box.axes) @ box.shape)
