"""Whether a MetaTensor's affine still describes it.

`interpolate`, `permute`, slicing and MONAI's own `Transpose` and `Lambda` leave the affine as it was. The shapes that
MONAI records with each transform show where that has happened.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..engine.distances import Floats
from ..errors import InputError, format_shape
from .metadata import Metadata, as_affine, steps_of, whole_numbers

Operation = Mapping[str, Any]
Sizes = tuple[int, ...]

# Transforms that may change the shape, and update the affine.
_GEOMETRIC = re.compile("Affine|Crop|Orientation|Pad|Patch|Resample|Resize|Rotate|Spacing|Zoom")


def refuse_stale(metadata: Metadata, shape: Sizes) -> None:
    if metadata.affine is not None and (cause := _cause(metadata, metadata.affine, shape)):
        raise InputError(
            f"the reference is {format_shape(shape)}, but {cause}, so its spacing cannot be trusted. interpolate, "
            "permute, slicing, Transposed and Lambdad do not update the affine: use Spacingd, Orientationd and "
            "MONAI's crops, or pass spacing=."
        )


def _cause(metadata: Metadata, affine: Floats, shape: Sizes) -> str | None:
    expected, last_geometric = metadata.loaded_shape, None
    for operation in [*metadata.operations, {"class": "", "orig_size": shape}]:
        name, info = str(operation.get("class")), operation.get("extra_info") or {}
        if name.startswith("Transpose") and (order := whole_numbers(info.get("indices") or (1, 0))) != (
            *sorted(order),
        ):
            return "Transposed has reordered its axes"
        if "orig_size" not in operation:
            continue
        seen = whole_numbers(operation["orig_size"])
        if expected is not None and len(expected) == len(seen) and expected != seen:
            return f"its affine is for a grid of {format_shape(expected)}"
        expected = seen
        if _GEOMETRIC.search(name) and operation.get("do_transforms", True):
            expected, last_geometric = _shape_after(operation), operation
    if last_geometric and _covers_another_region(last_geometric, affine, shape):
        return "its affine is for another grid"
    return None


def _shape_after(operation: Operation) -> Sizes | None:
    """None where the record does not tell."""
    info = operation.get("extra_info") or {}
    if inner := info.get("pad_info") or info.get("padcrop") or ("orig_size" in info and info):
        return _shape_after(inner)
    sizes = np.array(whole_numbers(operation["orig_size"]))
    if "cropped" in info:
        return whole_numbers(sizes - np.reshape(whole_numbers(info["cropped"]), (-1, 2)).sum(axis=1))
    if "padded" in info:
        return whole_numbers(sizes + np.array([sum(whole_numbers(sides)) for sides in info["padded"][-len(sizes) :]]))
    if "k" in info and info["k"] % 2:
        sizes[info["axes"]] = sizes[info["axes"][::-1]]
    return whole_numbers(sizes) if "k" in info else None


def _covers_another_region(operation: Operation, affine: Floats, shape: Sizes) -> bool:
    """`Spacing` and `Orientation` keep the image's extent in the world."""
    info = operation.get("extra_info") or {}
    source, sizes = info.get("src_affine", info.get("original_affine")), whole_numbers(operation["orig_size"])
    if source is None or operation["class"] not in ("SpatialResample", "Orientation") or len(sizes) != len(shape):
        return False
    source = as_affine(source)
    before, after = np.abs(source[:3, : len(sizes)]) @ sizes, np.abs(affine[:3, : len(shape)]) @ shape
    return not np.allclose(before, after, rtol=0.02, atol=2 * max(*steps_of(source), *steps_of(affine)))
