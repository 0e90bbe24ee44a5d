"""Finding the prediction, the reference, the spacing and the ids in what a validation step got and returned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from aortaseg_metrics.errors import InputError, format_some
from aortaseg_metrics.inputs.metadata import metadata_of, unwrapped

Key = str | int
"""A key of a dict, or a position in a tuple."""

_PREDICTION_KEYS = ("pred", "preds", "prediction", "predictions", "y_pred", "y_hat", "logits", "output", "outputs")
_RETURNED_LABEL_KEYS = ("label", "labels", "target", "y")
# In what a step returns, the last two are as likely to be the prediction.
_LABEL_KEYS = (*_RETURNED_LABEL_KEYS, "seg", "mask")
_ID_KEYS = ("case_id", "case_ids", "id")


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
            return output if _is_image(output) else _first(_PREDICTION_KEYS, output, batch, images=True)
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
        in_tuple = _entry(batch, 1) if _is_tuple(batch) else None
        returned = list(filter(_is_image, output)) if _is_several(output) else []
        candidates = (
            _first(_RETURNED_LABEL_KEYS, output, images=True),
            _first(_LABEL_KEYS, batch, images=True),
            in_tuple,
            returned[1] if len(returned) == 2 else None,
        )
        for candidate in filter(_is_image, candidates):
            return candidate
        raise InputError(f"no reference was found in the batch, which is {describe(batch)}. Pass label_key=.")

    def details(self, reference: Any, batch: Any) -> dict[str, Any]:
        """The spacing and the ids, where the reference's own metadata is not to give them."""
        ids = _first(_ID_KEYS, batch) if self.id_key is None else _named("id_key", self.id_key, None, batch)
        if self.spacing is not None:
            return {"spacing": self.spacing, "case_ids": ids}
        if self.spacing_key is not None:
            spacing = _named("spacing_key", self.spacing_key, None, batch)
        else:
            # Resampling updates the affine, and leaves an entry of the batch as it was.
            spacing = _first(["spacing"], batch)
            first = reference[0] if isinstance(reference, list) else reference
            if spacing is not None and any(each.affine is not None for each in metadata_of(first)):
                spacing = None
        if isinstance(spacing, list | tuple) and all(isinstance(each, torch.Tensor) for each in spacing):
            # A tuple collates into one tensor per axis.
            spacing = torch.stack(list(spacing), dim=0 if _is_decollated(batch) else -1)
        return {"spacing": spacing, "case_ids": ids}


def describe(value: Any) -> str:
    value = value[0] if _is_decollated(value) else value
    if isinstance(value, Mapping):
        return f"a dict of {format_some([repr(key) for key in value])}"
    if hasattr(value, "shape"):
        return f"a tensor of shape {tuple(value.shape)}" if value.ndim else "a single number"
    return "None" if value is None else f"a {type(value).__name__}"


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
    if not (isinstance(image, torch.Tensor) and isinstance(reference, torch.Tensor)):
        return False
    return image.numel() == reference.numel() and bool((image.flatten() == reference.flatten().to(image.device)).all())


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
