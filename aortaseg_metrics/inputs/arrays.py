"""The few things that are done alike to NumPy arrays and torch tensors."""

import os
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, format_shape

Voxels = Any
"""A NumPy array, or a torch tensor that NumPy cannot view: one on a GPU, or in bfloat16."""
Sizes = tuple[int, ...]


def is_tensor(value: Any) -> bool:
    return hasattr(value, "detach")


def library_of(voxels: Voxels) -> Any:
    """Return torch or NumPy, for the functions that both have under one name."""
    return sys.modules["torch"] if is_tensor(voxels) else np


def _plain_tensor(tensor: Any) -> Any:
    return (tensor.as_tensor() if hasattr(tensor, "as_tensor") else tensor).detach()


def _numpy_can_view(tensor: Any) -> bool:
    return bool(tensor.device.type == "cpu") and str(tensor.dtype) != "torch.bfloat16"


def as_voxels(value: Any, role: str) -> Voxels:
    """A view without metadata. Nothing is copied."""
    if is_tensor(value):
        tensor = _plain_tensor(value)
        if not _numpy_can_view(tensor):
            return tensor
        value = tensor.numpy()
    if isinstance(value, str | os.PathLike):
        raise InputError(f"the {role} is the path {str(value)!r}. Score files with evaluate_folders(pred, ref).")
    if hasattr(value, "GetSpacing"):  # NumPy would reverse its axes, and so silently misplace its spacing.
        raise InputError(
            f"the {role} is an ITK image. Pass its array, with spacing=image.GetSpacing()[::-1], since the array has "
            "the axes in reverse order."
        )
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        found = f"an array of {array.dtype}" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"
        raise InputError(f"the {role} is {found}. Pass a NumPy array or a tensor of real numbers.")
    if not array.ndim:
        raise InputError(f"the {role} is the single number {array}. Pass an image of 2 or 3 axes.")
    return array


def to_numpy(value: Any) -> NDArray[Any]:
    """A copy on the host, for something small."""
    if not is_tensor(value):
        return np.asarray(value)
    tensor = _plain_tensor(value).cpu()
    array: NDArray[Any] = (tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy()
    return array


def is_floating(voxels: Voxels) -> bool:
    return bool(voxels.is_floating_point() if is_tensor(voxels) else voxels.dtype.kind == "f")


def transposed(voxels: Voxels, axes: tuple[int, ...]) -> Voxels:
    return voxels.permute(axes) if is_tensor(voxels) else voxels.transpose(axes)


def strides_of(voxels: Voxels) -> tuple[int, ...]:
    return tuple(voxels.stride() if is_tensor(voxels) else voxels.strides)


def is_rounded(value: Any) -> bool:
    """Whether it is in half precision, which cannot hold a spacing."""
    return "float16" in str(getattr(value, "dtype", ""))


def whole_numbers(values: Any) -> Sizes:
    return tuple(map(int, values.tolist() if hasattr(values, "tolist") else values))


def as_affine(matrix: Any) -> NDArray[np.float64]:
    """4×4, also from the 3×3 of a 2D image."""
    affine = to_numpy(matrix).astype(np.float64)
    if affine.shape == (3, 3) and affine[2].tolist() == [0, 0, 1]:
        affine = np.insert(np.insert(affine, 2, 0, axis=0), 2, (0, 0, 1, 0), axis=1)
    if affine.shape != (4, 4):
        raise InputError(f"the affine is {format_shape(affine.shape)}. Give a 4×4 matrix from indices to mm.")
    return affine


def as_affines(given: Any) -> list[NDArray[np.float64]]:
    """The `affine` argument: one matrix, or one per case."""
    matrices = given if isinstance(given, list | tuple) and given and getattr(given[0], "ndim", 0) == 2 else [given]
    if any(map(is_rounded, matrices)):
        raise InputError("the affine is in half precision, which has rounded it. Pass it as float32 or float64.")
    try:
        arrays = [to_numpy(each).astype(np.float64) for each in matrices]
    except (TypeError, ValueError):
        raise InputError(f"the affine is a {type(given).__name__} that is no matrix. Give 4×4 numbers.") from None
    return [as_affine(matrix) for each in arrays for matrix in (each if each.ndim == 3 else [each])]
