"""The record that MONAI's transforms leave on a MetaTensor, and whether it bears out the tensor's affine.

`interpolate`, `permute`, slicing, `Transpose` and `Lambda` change the voxels and leave the affine as it was. To find
that, the recorded transforms are undone on the tensor's box in the world, last first. Each must lead to the shape
that it was given, and the box must arrive at that of the file.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..engine.grid import Floats
from ..errors import format_shape
from .arrays import Sizes, as_affine, whole_numbers

_RESCALES = re.compile(r"(Resize|Zoom|Affine|Rotate)d?$")
# Resampling rounds the size of the grid, which moves its edges by up to this many voxels.
_ROUNDING_VOXELS = 1.5


class Step(NamedTuple):
    """One transform: its class, the spatial shape that it was given, and what else MONAI noted."""

    name: str
    before: Sizes
    notes: Mapping[str, Any]

    @property
    def erases(self) -> bool:
        """`ToTensord` keeps the affine, and drops the record of the transforms before it."""
        return self.name.startswith("ToTensor")

    @property
    def source(self) -> Floats | None:
        """The affine that it was given, which `Spacing`, `Orientation` and their like record."""
        recorded = self.notes.get("src_affine", self.notes.get("original_affine"))
        return None if recorded is None else as_affine(recorded)


def steps_of(operations: Any) -> list[Step]:
    """Flat and in order. MONAI nests the record of a transform in that of the one which called it."""
    steps = []
    for operation in operations:
        if not isinstance(operation, Mapping) or operation.get("orig_size") is None:
            continue
        name, notes = str(operation.get("class")), operation.get("extra_info") or {}
        before = whole_numbers(operation["orig_size"])
        if "lazy_affine" in operation:
            while "extra_info" in notes:
                notes = notes["extra_info"]
            name = name if operation.get("do_transforms", True) else ""
            steps.append(Step(name, before, {**notes, **operation}))
        elif "class" in notes:
            steps += steps_of([notes])
        else:
            if "crop_info" not in notes and (operation.get("do_transforms", True) or "affine" in notes):
                steps.append(Step(name, before, notes))
            steps += steps_of(notes.get(key) for key in ("crop_info", "pad_info", "padcrop"))
    return steps


class _Box(NamedTuple):
    """A grid in the world. `axes` has a column per axis: the step from one voxel to the next."""

    centre: Floats
    axes: Floats
    shape: Sizes

    @staticmethod
    def of(affine: Floats, shape: Sizes) -> "_Box":
        ndim = len(shape)  # Of a 2D image, MONAI keeps only the first two axes of the world.
        return _Box(affine[:ndim, :ndim] @ _middle(shape) + affine[:ndim, 3], affine[:ndim, :ndim], shape)

    @property
    def is_upright(self) -> bool:
        return int((np.abs(self.axes) > 1e-5 * np.abs(self.axes).max()).sum()) == len(self.shape)

    def matches(self, other: "_Box", *, rounded: bool) -> bool:
        voxel = np.maximum(np.abs(self.axes).sum(axis=1), np.abs(other.axes).sum(axis=1)) + 1e-9
        sizes_apart = np.abs(np.abs(self.axes) @ self.shape - np.abs(other.axes) @ other.shape)
        same_size = (sizes_apart <= voxel * (_ROUNDING_VOXELS if rounded else 0.01)).all()
        # `Spacing(diagonal=True)` sets an upright grid around an oblique one, and not about its centre.
        set_upright = rounded and self.is_upright and not other.is_upright
        return bool(same_size and (set_upright or (np.abs(self.centre - other.centre) <= voxel / 2).all()))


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
            if _RESCALES.search(step.name) or (from_file and step.erases):
                return True
        return _has_unit_steps(self.affine) if self.steps or from_file else np.allclose(self.affine, np.eye(4))

    @property
    def aligns_corners(self) -> bool:
        """Resizing with `align_corners` keeps the outer voxels' centres in place, and so moves the box's edges."""
        return any(step.notes.get("align_corners") is True and _RESCALES.search(step.name) for step in self.steps)

    @property
    def last_shape(self) -> Sizes | None:
        """As the last transform left it, where the record tells."""
        return _shape_after(self.steps[-1]) if self.steps else self.original_shape

    def contradiction(self, shape: Sizes) -> str | None:
        """In words, what shows that the affine is not for this spatial shape; None if nothing does."""
        if not self.steps:
            return _other_shape(self.original_shape, shape)
        # Resizing does not record the shape that it made, so it is checked at the next known affine.
        box, unchecked, rounded = _Box.of(self.affine, shape), False, self.aligns_corners
        for step in reversed(self.steps):
            if len(step.before) != len(shape):  # An axis was squeezed away, and the affine cut down with it.
                return None
            if step.name.startswith("Transpose"):
                if (order := whole_numbers(step.notes.get("indices") or (1, 0))) != tuple(sorted(order)):
                    return "Transposed has reordered its axes"
            elif cause := _other_shape(_shape_after(step), box.shape):
                return cause
            elif step.erases:
                return self._misfit(box)
            elif (source := step.source) is not None and "lazy_affine" not in step.notes:
                given = _Box.of(source, step.before)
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
                box, unchecked = _undone(step, box), unchecked or _shape_after(step) is None
        if not (unchecked and self.original_affine is not None and len(self.original_shape or ()) == len(shape)):
            return _other_shape(self.original_shape, box.shape)
        original = _Box.of(self.original_affine, self.original_shape or shape)
        return None if box.matches(original, rounded=rounded) else "its affine is for another grid"

    def _misfit(self, box: _Box) -> str | None:
        """With no record, only what resampling, turning and cropping make of the file's grid can be confirmed."""
        if self.original_affine is None or len(self.original_shape or ()) != len(box.shape):
            return None
        original = _Box.of(self.original_affine, self.original_shape or box.shape)
        if np.allclose(self.affine, self.original_affine):
            fits = box.shape == original.shape
        else:
            to_file = np.linalg.pinv(original.axes)
            steps = np.abs(to_file @ box.axes)
            reach = np.abs(to_file @ (box.centre - original.centre)) + steps @ box.shape / 2
            fits = (reach <= np.divide(original.shape, 2) + _ROUNDING_VOXELS * np.maximum(steps.sum(axis=1), 1)).all()
        return None if fits else "ToTensord, which can be left out, has erased the record of how it came to this grid"


def _other_shape(expected: Sizes | None, found: Sizes) -> str | None:
    differs = expected is not None and len(expected) == len(found) and expected != found
    return f"its affine is for a grid of {format_shape(expected or ())}" if differs else None


def _shape_after(step: Step) -> Sizes | None:
    """None where the record does not tell."""
    if "lazy_shape" in step.notes:
        return whole_numbers(step.notes["lazy_shape"])
    if step.source is not None or _RESCALES.search(step.name):
        return None
    sizes = np.array(step.before) - _cut(step).sum(axis=1)
    if step.notes.get("k", 0) % 2:
        sizes[step.notes["axes"]] = sizes[step.notes["axes"][::-1]]
    return whole_numbers(sizes)


def _undone(step: Step, box: _Box) -> _Box:
    """The box that the step was given, from the one that it made."""
    notes, ndim, axes = step.notes, len(box.shape), box.axes.copy()
    shift = np.zeros(ndim)  # Of the new centre from the old, in the old voxels.
    if (matrix := notes.get("lazy_affine", notes.get("rot_mat", notes.get("affine")))) is not None:
        matrix = as_affine(matrix)
        linear, shift = matrix[:ndim, :ndim], matrix[:ndim, 3]
        if "lazy_affine" in notes:  # It maps indices, where `Affine` maps about the centres.
            shift = shift + linear @ _middle(box.shape) - _middle(step.before)
        elif "rot_mat" in notes:
            shift = np.zeros(ndim)
        axes = axes @ np.linalg.pinv(linear)
    elif _RESCALES.search(step.name):
        axes *= np.divide(box.shape, step.before)
    elif "k" in notes:
        first, second = notes["axes"]
        for _ in range(notes["k"] % 4):
            axes[:, [first, second]] = axes[:, [second, first]] * [1, -1]
    elif step.name == "Flip":
        axes[:, slice(None) if notes.get("axes") is None else np.atleast_1d(notes["axes"])] *= -1
    else:
        shift = _cut(step) @ [0.5, -0.5]
    return _Box(box.centre - axes @ shift, axes, step.before)


def _cut(step: Step) -> Any:
    """(axis, 2): the voxels that a crop took from each side. Padding is negative."""
    ndim = len(step.before)
    if "padded" in step.notes:
        return -np.array([whole_numbers(sides) for sides in step.notes["padded"][-ndim:]])
    return np.reshape(whole_numbers(step.notes.get("cropped", [0, 0] * ndim)), (-1, 2))


def _middle(shape: Sizes) -> Floats:
    return (np.array(shape, np.float64) - 1) / 2


def _has_unit_steps(affine: Floats) -> bool:
    return bool((np.abs(np.linalg.norm(affine[:3, :3], axis=0) - 1) < 1e-6).all())
