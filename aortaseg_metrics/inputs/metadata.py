"""What a reference says of itself: the affine and file name in a MONAI MetaTensor or a TorchIO image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..engine.distances import Floats
from ..errors import InputError, format_shape
from .arrays import is_tensor, to_numpy


@dataclass(frozen=True)
class Metadata:
    """Of one case.

    Attributes:
        affine: 4×4 in RAS, or None where there is none or MONAI made one up.
        ndim: the number of spatial axes, where known.
        loaded_shape: the shape in the file.
        operations: the transforms that MONAI has recorded since.
        mm_per_unit: MONAI leaves the affine in the file's unit.
    """

    affine: Floats | None = None
    ndim: int | None = None
    path: str | None = None
    loaded_shape: tuple[int, ...] | None = None
    operations: Sequence[Mapping[str, Any]] = field(default=(), repr=False)
    mm_per_unit: float = 1.0


def unwrapped(value: Any) -> Any:
    """The tensor of a TorchIO image, or the value itself."""
    return value["data"] if isinstance(value, Mapping) and "data" in value else value


def metadata_of(reference: Any) -> list[Metadata]:
    """One entry per case that the reference has metadata for. `torch.stack` and `cat` keep the first case's only."""
    if isinstance(reference, Mapping) and "affine" in reference:
        affines, paths = to_numpy(reference["affine"]).reshape(-1, 4, 4), reference.get("path")
        paths = paths if isinstance(paths, list) else [paths] * len(affines)
        return [
            Metadata(as_affine(affine), 3, str(path) if path else None)
            for affine, path in zip(affines, paths, strict=True)
        ]
    if not (is_tensor(reference) and hasattr(reference, "meta")):
        return []
    meta, operations = reference.meta, reference.applied_operations
    affines = to_numpy(meta["affine"]).astype(np.float64)
    if affines.ndim == 2:
        return [_of_case(affines, meta.get, operations, reference.shape)]

    def of_item(index: int) -> Metadata:
        own = operations[index] if index < len(operations) and isinstance(operations[index], list) else []
        return _of_case(affines[index], lambda key: meta[key][index] if key in meta else None, own, reference.shape)

    return [of_item(index) for index in range(len(affines))]


def as_affine(matrix: Any) -> Floats:
    """4×4, also from the 3×3 of a 2D image."""
    affine: Floats = to_numpy(matrix).astype(np.float64)
    if affine.shape == (3, 3) and affine[2].tolist() == [0, 0, 1]:
        affine = np.insert(np.insert(affine, 2, 0, axis=0), 2, (0, 0, 1, 0), axis=1)
    if affine.shape != (4, 4):
        raise InputError(f"the affine is {format_shape(affine.shape)}. Give a 4×4 matrix from indices to mm.")
    return affine


def _of_case(matrix: Floats, entry: Any, operations: Sequence[Mapping[str, Any]], shape: Sequence[int]) -> Metadata:
    loaded = entry("spatial_shape")
    loaded_shape = None if loaded is None else whole_numbers(loaded)
    affine, ndim = as_affine(matrix), min(len(matrix) - 1, len(loaded_shape or matrix))
    path = entry("filename_or_obj")
    path = path if isinstance(path, str) else None
    if entry("original_affine") is None and _is_made_up(affine, operations, shape):
        return Metadata(path=path)
    if entry("space") == "LPS":
        affine = affine * [[-1], [-1], [1], [1]]
    unit = mm_per_nifti_unit(entry("xyzt_units") or 0)
    # Without a file's shape, a 4×4 affine may be MONAI's default for a 2D image too.
    return Metadata(affine, ndim if loaded_shape or ndim == 2 else None, path, loaded_shape, operations, unit)


def mm_per_nifti_unit(xyzt_units: Any) -> float:
    """The low three bits say metres, mm or microns. Anything else is taken as mm."""
    return {1: 1000.0, 3: 0.001}.get(int(xyzt_units) & 7, 1.0)


def whole_numbers(values: Any) -> tuple[int, ...]:
    return tuple(int(value) for value in (values.tolist() if hasattr(values, "tolist") else values))


def steps_of(affine: Floats) -> Floats:
    return np.asarray(np.linalg.norm(affine[:3, :3], axis=0))


def _is_made_up(affine: Floats, operations: Sequence[Mapping[str, Any]], shape: Sequence[int]) -> bool:
    """Whether the affine began as the identity that MONAI gives to data without one."""
    steps = steps_of(affine)
    for operation in operations:
        if "src_affine" in operation.get("extra_info", {}):
            steps = steps_of(as_affine(operation["extra_info"]["src_affine"]))
            break
        if operation.get("class") == "Resize":
            before = whole_numbers(operation["orig_size"])
            steps = steps[: len(before)] * np.array(shape[-len(before) :]) / before
            break
    return bool((np.abs(steps - 1) < 1e-6).all())
