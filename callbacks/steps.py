"""Finding the prediction, the reference, the spacing and the ids in what a validation step got and returned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from aortaseg_metrics.engine.scan import LABEL_TOLERANCE
from aortaseg_metrics.errors import InputError, format_some
from aortaseg_metrics.inputs.arrays import as_voxels, to_numpy
from aortaseg_metrics.inputs.metadata import metadata_of, patch_affines, unwrapped

Key = str | int
"""A key of a dict, or a position in a tuple."""

_PREDICTION_KEYS = ("pred", "preds", "prediction", "predictions", "y_pred", "y_hat", "logits", "output", "outputs")
_LABEL_KEYS = ("label", "labels", "target", "y", "gt", "ground_truth")
# These may as well be a prediction, a prior or the body's outline. Each counts only where nothing else could be meant.
_VAGUE_KEYS = ("seg", "mask")
_INPUT_KEYS = ("image", "images", "img", "input", "inputs", "x", "data", "ct")
_ID_KEYS = ("case_id", "case_ids", "id")
_PATCH_KEY = "patch_coords"


@dataclass(frozen=True)
class StepReader:
    """A key that is None is looked for under its usual names. What the step returned comes before the batch."""

    pred_key: Key | None = None
    label_key: Key | None = None
    id_key: Key | None = None
    spacing_key: Key | None = None
    spacing: Any = None

    def prediction(self, output: Any, batch: Any) -> Any:
        """None if there is none."""
        if self.pred_key is not None:
            return _named("pred_key", self.pred_key, output, batch)
        if not _is_several(output):
            if _is_image(output):
                return output
            # An image that the step returned under another name has a better claim than one left in the batch.
            unnamed = _images(output).keys() - {*_LABEL_KEYS, *_INPUT_KEYS}
            return _first(_PREDICTION_KEYS, output, None if unnamed else batch, images=True)
        images, reference = list(filter(_is_image, output)), self.reference(output, batch)
        others = [image for image in images if image is not reference]
        if len(others) == 2 and _same_values(others[1], reference):
            others.pop()
        if len(others) > 1:
            raise InputError(
                f"the step returned {len(others)} images beside the reference, and any may be the prediction. Return "
                "the prediction alone, or a dict with 'pred' and 'label'."
            )
        return next(iter(others), None)

    def reference(self, output: Any, batch: Any) -> Any:
        if self.label_key is not None:
            own = output if isinstance(self.label_key, str) else None
            return _named("label_key", self.label_key, own, batch)
        for source in (output, batch):
            images = _images(source)
            if named := [key for key in _LABEL_KEYS if key in images]:
                return _sole_reference(images, named[0], named[1:])
        for index, key in enumerate(_VAGUE_KEYS):
            if key in images:
                known = (*_INPUT_KEYS, *_PREDICTION_KEYS, self.pred_key, *_VAGUE_KEYS[index:])
                return _sole_reference(images, key, [other for other in images if other not in known])
        if _is_tuple(batch) and _is_image(_entry(batch, 1)):
            prediction = output if self.pred_key is None else _entry(batch, self.pred_key)
            rivals = [at for at in range(2, len(batch)) if _is_image(batch[at]) and batch[at] is not prediction]
            return _sole_reference(dict(enumerate(batch)), 1, rivals)
        returned = list(filter(_is_image, output)) if _is_several(output) else []
        if len(returned) == 2:
            return returned[1]
        raise InputError(f"no reference was found in the batch, which is {describe(batch)}. Pass label_key=.")

    def details(self, reference: Any, batch: Any) -> dict[str, Any]:
        """The spacing and the ids, where the reference's own metadata is not to give them."""
        ids = _first(_ID_KEYS, batch) if self.id_key is None else _named("id_key", self.id_key, None, batch)
        if self.spacing is not None:
            return {"spacing": self.spacing, "case_ids": ids}
        if self.spacing_key is not None:
            spacing = _named("spacing_key", self.spacing_key, None, batch)
        else:
            if affines := _affines_of_patches(batch, reference):
                return {"affine": affines, "case_ids": ids}
            spacing = _spacing_left_in(batch, reference)
        if isinstance(spacing, list | tuple) and all(isinstance(each, torch.Tensor) for each in spacing):
            # A tuple collates into one tensor per axis.
            spacing = torch.stack(list(spacing), dim=0 if _is_decollated(batch) else -1)
        return {"spacing": spacing, "case_ids": ids}


def without_coordinates(batch: Any) -> Any:
    """`GridPatchDataset` yields each dict of patches in a tuple with its coordinates, which are no image."""

    def is_pair(value: Any) -> bool:
        return _is_tuple(value) and len(value) == 2 and _entry(value[0], _PATCH_KEY) is not None

    if is_pair(batch):
        return batch[0]
    is_decollated = _is_tuple(batch) and len(batch) > 0 and all(map(is_pair, batch))
    return [case[0] for case in batch] if is_decollated else batch


def describe(value: Any) -> str:
    value = value[0] if _is_decollated(value) else value
    if isinstance(value, Mapping):
        return f"a dict of {format_some([repr(key) for key in value])}"
    if hasattr(value, "shape"):
        return f"a tensor of shape {tuple(value.shape)}" if value.ndim else "a single number"
    return "None" if value is None else f"a {type(value).__name__}"


def _images(source: Any) -> dict[Key, Any]:
    """The entries of a dict, or of a list of dicts, that have at least two axes."""
    first = source[0] if _is_decollated(source) else source
    if not isinstance(first, Mapping):
        return {}
    return {key: _entry(source, key) for key, value in first.items() if _is_image(value)}


def _sole_reference(images: Mapping[Key, Any], key: Key, rivals: Sequence[Key]) -> Any:
    """The entry `key`, unless a rival is another label map of its size."""
    for rival in rivals:
        own, other = (_first_voxels(images[each]) for each in (key, rival))
        if own.shape[-2:] == other.shape[-2:] and _may_be_labels(other) and not _same_values(own, other):
            raise InputError(
                f"the entries {key!r} and {rival!r} may each be the reference. Name it with "
                f"label_key={key!r} or label_key={rival!r}."
            )
    return images[key]


def _first_voxels(image: Any) -> Any:
    return unwrapped(image[0] if isinstance(image, list) else image)


def _may_be_labels(image: Any) -> bool:
    """From a few thousand voxels. A CT or a distance map has fractions or values far below 0."""
    voxels = as_voxels(image, "batch's entry")
    steps = [max(1, size // 16) for size in voxels.shape]
    some = to_numpy(voxels[tuple(slice(None, None, step) for step in steps)]).astype(np.float64)
    return bool(((np.abs(some - np.rint(some)) <= LABEL_TOLERANCE) & (some >= -1)).all())


def _affines_of_patches(batch: Any, reference: Any) -> list[Any] | None:
    coordinates, shapes = _entry(batch, _PATCH_KEY), _entry(batch, "original_spatial_shape")
    if coordinates is None or shapes is None:
        return None
    table = np.array([[int(size) for size in each] for each in shapes])
    # A shape collates into one tensor per axis.
    is_by_axis = isinstance(shapes, list | tuple) and not _is_decollated(batch)
    return patch_affines(reference, list(map(to_numpy, coordinates)), table.T if is_by_axis else table)


def _spacing_left_in(batch: Any, reference: Any) -> Any:
    """The batch's own entry, for a reference with no affine. Transforms update an affine, and never such an entry."""
    spacing = _first(["spacing"], batch)
    metadata = [] if spacing is None else metadata_of(reference)
    if any(each.has_mm for each in metadata):
        return None
    if any(each.affine is not None and not np.allclose(np.abs(each.affine[:3, :3]), np.eye(3)) for each in metadata):
        raise InputError(
            "the reference has no header and was resampled or turned, so the batch's 'spacing' may be that of the "
            "grid before. Give the label its affine when it is loaded, as meta['affine'] and meta['original_affine'], "
            "or pass spacing_key='spacing' if the entry is for the grid as it is now."
        )
    return spacing


def _is_decollated(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 0 and all(isinstance(each, Mapping) for each in value)


def _is_tuple(value: Any) -> bool:
    """The default collation turns a tuple into a list."""
    return isinstance(value, tuple | list) and not _is_decollated(value)


def _is_several(output: Any) -> bool:
    """Things of different kinds, such as a loss and logits. A list of images alone is a decollated prediction."""
    return isinstance(output, tuple) or (_is_tuple(output) and not all(map(_is_image, output)))


def _same_values(image: Any, reference: Any) -> bool:
    """As after `long()` or `squeeze(1)`."""
    if not all(isinstance(each, torch.Tensor | np.ndarray) for each in (image, reference)):
        return False
    first, second = (torch.as_tensor(each).flatten() for each in (image, reference))
    return len(first) == len(second) and bool((first == second.to(first.device)).all())


def _is_image(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return getattr(unwrapped(first), "ndim", 0) >= 2


def _entry(source: Any, key: Key) -> Any:
    if _is_decollated(source):
        return [case[key] for case in source] if key in source[0] else None
    if isinstance(source, Mapping):
        return source.get(key)
    return source[key] if isinstance(key, int) and _is_tuple(source) and -len(source) <= key < len(source) else None


def _first(keys: Sequence[Key], *sources: Any, images: bool = False) -> Any:
    entries = (_entry(source, key) for source in sources for key in keys)
    return next((entry for entry in entries if (_is_image(entry) if images else entry is not None)), None)


def _named(option: str, key: Key, output: Any, batch: Any) -> Any:
    found = _first([key], output, batch)
    if found is None:
        returned = "" if output is None else f", and the step returned {describe(output)}"
        raise InputError(f"{option} is {key!r}, but the batch is {describe(batch)}{returned}. Name one of these.")
    return found
