"""The transforms that a MetaTensor has been through, and what each did to its box in the world."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...engine.grid import Floats
from ..arrays import Sizes, as_affine, whole_numbers

# Resampling rounds the size of the grid, which moves its edges by up to this many voxels.
ROUNDING_VOXELS = 1.5


class WorldBox(NamedTuple):
    """A grid in the world. `axes` has a column per axis: the step from one voxel to the next."""

    centre: Floats
    axes: Floats
    shape: Sizes

    @staticmethod
    def of(affine: Floats, shape: Sizes) -> "WorldBox":
        ndim = len(shape)  # Of a 2D image, MONAI keeps only the first two axes of the world.
        return WorldBox(affine[:ndim, :ndim] @ _middle(shape) + affine[:ndim, 3], affine[:ndim, :ndim], shape)

    @property
    def first_voxel(self) -> Floats:
        return self.centre - self.axes @ _middle(self.shape)

    def part(self, box: Sequence[slice]) -> "WorldBox":
        shape = tuple(side.stop - side.start for side in box)
        centre = self.first_voxel + self.axes @ (_middle(shape) + [side.start for side in box])
        return WorldBox(centre, self.axes, shape)

    @property
    def is_upright(self) -> bool:
        return int((np.abs(self.axes) > 1e-5 * np.abs(self.axes).max()).sum()) == len(self.shape)

    def matches(self, other: "WorldBox", *, rounded: bool) -> bool:
        voxel = np.maximum(np.abs(self.axes).sum(axis=1), np.abs(other.axes).sum(axis=1)) + 1e-9
        sizes_apart = np.abs(np.abs(self.axes) @ self.shape - np.abs(other.axes) @ other.shape)
        same_size = (sizes_apart <= voxel * (ROUNDING_VOXELS if rounded else 0.01)).all()
        # `Spacing(diagonal=True)` sets an upright grid around an oblique one, and not about its centre.
        set_upright = rounded and self.is_upright and not other.is_upright
        return bool(same_size and (set_upright or (np.abs(self.centre - other.centre) <= voxel / 2).all()))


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

    @property
    def rescales(self) -> bool:
        return bool(re.search(r"(Resize|Zoom|Affine|Rotate)d?$", self.name))

    @property
    def keeps_grid(self) -> bool:
        """Whether it noted nothing of the grid, as `Lambda` and `ToTensor` do."""
        return not self.notes

    @property
    def shape_after(self) -> Sizes | None:
        """None where the record does not tell."""
        if "lazy_shape" in self.notes:
            return whole_numbers(self.notes["lazy_shape"])
        if self.source is not None or self.rescales:
            return None
        sizes = np.array(self.before) - self._cut.sum(axis=1)
        if self.notes.get("k", 0) % 2:
            sizes[self.notes["axes"]] = sizes[self.notes["axes"][::-1]]
        return whole_numbers(sizes)

    def undone(self, box: WorldBox) -> WorldBox:
        """Return the box that the transform was given, from the one that it made."""
        notes, ndim, axes = self.notes, len(box.shape), box.axes.copy()
        shift = np.zeros(ndim)  # Of the new centre from the old, in the old voxels.
        if (matrix := notes.get("lazy_affine", notes.get("rot_mat", notes.get("affine")))) is not None:
            matrix = as_affine(matrix)
            linear, shift = matrix[:ndim, :ndim], matrix[:ndim, 3]
            if "lazy_affine" in notes:  # It maps indices, where `Affine` maps about the centres.
                shift = shift + linear @ _middle(box.shape) - _middle(self.before)
            elif "rot_mat" in notes:
                shift = np.zeros(ndim)
            axes = axes @ np.linalg.pinv(linear)
        elif self.rescales:
            axes *= np.divide(box.shape, self.before)
        elif "k" in notes:
            first, second = notes["axes"]
            for _ in range(notes["k"] % 4):
                axes[:, [first, second]] = axes[:, [second, first]] * [1, -1]
        elif self.name == "Flip":
            axes[:, slice(None) if notes.get("axes") is None else np.atleast_1d(notes["axes"])] *= -1
        else:
            shift = self._cut @ [0.5, -0.5]
        return WorldBox(box.centre - axes @ shift, axes, self.before)

    @property
    def _cut(self) -> Any:
        """(axis, 2): the voxels that a crop took from each side. Padding is negative."""
        ndim = len(self.before)
        if "padded" in self.notes:
            return -np.array([whole_numbers(sides) for sides in self.notes["padded"][-ndim:]])
        return np.reshape(whole_numbers(self.notes.get("cropped", [0, 0] * ndim)), (-1, 2))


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


def _middle(shape: Sizes) -> Floats:
    return (np.array(shape, np.float64) - 1) / 2
