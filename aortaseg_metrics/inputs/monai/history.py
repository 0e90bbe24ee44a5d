"""The record that MONAI's transforms leave on a MetaTensor, and whether it bears out the tensor's affine.

`interpolate`, `permute`, slicing, `Transpose` and `Lambda` change the voxels and leave the affine as it was. To find
that, the recorded transforms are undone on the tensor's box in the world, last first. Each must lead to the shape
that it was given, and the box must arrive at that of the file.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...engine.grid import Floats
from ...errors import format_shape
from ..arrays import Sizes, whole_numbers
from .steps import ROUNDING_VOXELS, Step, WorldBox


@dataclass(frozen=True, eq=False)
class History:
    """All affines are as MONAI holds them, in the file's own unit and space.

    Attributes:
        affine: the tensor's, now.
        original_affine, original_shape: the file's, where known.
    """

    affine: Floats
    steps: Sequence[Step]
    original_affine: Floats | None
    original_shape: Sizes | None
    mm_per_unit: float

    def original_spacing(self, ndim: int) -> tuple[float, ...] | None:
        """The file's, in mm."""
        if self.original_affine is None:
            return None
        return tuple((np.linalg.norm(self.original_affine[:3, :ndim], axis=0) * self.mm_per_unit).tolist())

    def may_have_begun_as_default(self, *, from_file: bool) -> bool:
        """For data without a header, which MONAI gives the identity. After rescaling, no affine can rule that out."""
        for step in self.steps:
            if step.source is not None:
                return _has_unit_steps(step.source)
            if step.rescales or (from_file and step.erases):
                return True
        return _has_unit_steps(self.affine) if self.steps or from_file else np.allclose(self.affine, np.eye(4))

    @property
    def aligns_corners(self) -> bool:
        """Resizing with `align_corners` keeps the outer voxels' centres in place, and so moves the box's edges."""
        return any(step.notes.get("align_corners") is True and step.rescales for step in self.steps)

    @property
    def last_shape(self) -> Sizes | None:
        """As the last transform left it, where the record tells."""
        return self.steps[-1].shape_after if self.steps else self.original_shape

    def before_patch(self, patch_shape: Sizes) -> "History":
        """Return the record of the volume that `PatchIterd` cut a patch from. It records nothing itself."""
        steps = list(self.steps)
        while steps and steps[-1].keeps_grid and steps[-1].before == patch_shape:
            if steps.pop().erases:
                return replace(self, steps=(), original_shape=None)
        return replace(self, steps=steps)

    def contradiction(self, shape: Sizes, foreground: Sequence[slice] | None = None) -> str | None:
        """Return in words what shows that the affine is not for this spatial shape, or None if nothing does.

        Args:
            shape: the tensor's, now.
            foreground: the box around its non-zero voxels, which can show that the rest is padding.
        """
        if not self.steps and self.original_shape == shape:
            return None
        # Resizing does not record the shape that it made, so it is checked at the next known affine.
        box, unchecked, rounded = WorldBox.of(self.affine, shape), False, self.aligns_corners
        for step in reversed(self.steps):
            if len(step.before) > len(shape):  # An axis was squeezed away, and the affine cut down with it.
                return None
            if len(step.before) < len(shape):  # It had no channel axis yet, so MONAI took its first axis for one.
                if step.keeps_grid and not step.erases:
                    continue
                return _other_shape(self.original_shape, box.shape)
            if step.name.startswith("Transpose"):
                if (order := whole_numbers(step.notes.get("indices") or (1, 0))) != tuple(sorted(order)):
                    return "Transposed has reordered its axes"
            elif cause := _other_shape(step.shape_after, box.shape):
                return cause
            elif step.erases:
                return self._misfit(box, shape, foreground)
            elif (source := step.source) is not None and "lazy_affine" not in step.notes:
                given = WorldBox.of(source, step.before)
                if box.matches(given, rounded=rounded or "src_affine" in step.notes):
                    box, unchecked = given, False
                elif not step.name.startswith("ResampleToMatch"):
                    return "its affine is for another grid"
                if step.name.startswith("ResampleToMatch"):  # It has taken over the other image's header.
                    if box is given:
                        return None
                    unchecked = rounded = True
                    break
            else:
                box, unchecked = step.undone(box), unchecked or step.shape_after is None
        if not (unchecked and self.original_affine is not None and len(self.original_shape or ()) == len(shape)):
            # The array form of ToTensor erases the record too, and leaves no mark.
            cause = _other_shape(self.original_shape, box.shape)
            return cause if self._is_untouched(box) else cause and self._misfit(box, shape, foreground)
        original = WorldBox.of(self.original_affine, self.original_shape or shape)
        return None if box.matches(original, rounded=rounded) else "its affine is for another grid"

    def _is_untouched(self, box: WorldBox) -> bool:
        """Whether the box has the file's affine, or the file's is not known."""
        if self.original_affine is None:
            return True
        file = WorldBox.of(self.original_affine, box.shape)
        return np.allclose(box.axes, file.axes) and np.allclose(box.centre, file.centre)

    def _misfit(self, box: WorldBox, shape: Sizes, foreground: Sequence[slice] | None) -> str | None:
        """With no record, only what resampling, turning, cropping and padding make of the file's grid is confirmed."""
        if self.original_affine is None or len(self.original_shape or ()) != len(box.shape):
            return None
        file = WorldBox.of(self.original_affine, self.original_shape or box.shape)
        to_file, half = np.linalg.pinv(file.axes), np.divide(file.shape, 2)
        steps = np.abs(to_file @ box.axes)
        slack = ROUNDING_VOXELS * np.maximum(steps.sum(axis=1), 1)

        def is_inside(part: WorldBox) -> Floats:
            reach = np.abs(to_file @ (part.centre - file.centre)) + np.abs(to_file @ part.axes) @ part.shape / 2
            return np.asarray(reach <= half + slack)

        # Padding and centre crops keep the centre. Indexing and interpolate move it, since they keep the first voxel.
        is_centred = np.abs(to_file @ (box.centre - file.centre)) <= slack
        is_padded = foreground is not None and is_inside(WorldBox.of(self.affine, shape).part(foreground)).all()
        fits = is_centred | np.where(is_inside(box), not self._is_untouched(box), is_padded)
        sizes = [steps @ each / file.shape for each in itertools.permutations(box.shape)]
        is_transposed = any((np.abs(each - 1) * file.shape <= slack).all() for each in sizes)
        is_enlarged = sizes[0].min() > 1 and (np.ptp(sizes[0]) * np.array(file.shape) <= slack).all()
        if is_centred.all() or (fits.all() and not is_transposed and not is_enlarged):
            return None
        return "ToTensord, which can be left out, has erased the record of how it came to this grid"


def _other_shape(expected: Sizes | None, found: Sizes) -> str | None:
    differs = expected is not None and len(expected) == len(found) and expected != found
    return f"its affine is for a grid of {format_shape(expected or ())}" if differs else None


def _has_unit_steps(affine: Floats) -> bool:
    return bool((np.abs(np.linalg.norm(affine[:3, :3], axis=0) - 1) < 1e-6).all())
