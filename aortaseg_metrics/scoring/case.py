"""One case, read and ready to score, and how its labels make structures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..config import ANY, EvalConfig, Label
from ..config.values import as_label
from ..engine.components import components
from ..engine.grid import Grid
from ..engine.masks import Mask
from ..errors import InputError

Masks = Mapping[Label, Mask]
SoftSum = Callable[[Sequence[Label], Mask | None], float]
"""The predicted probability of some labels, summed over a mask or over the whole image."""

FOREGROUND = "foreground"


@dataclass(frozen=True, eq=False)
class Case:
    """Two segmentations on one grid, as a mask per label value or segment name. Masks may overlap.

    Attributes:
        diverged: the prediction held NaN, and `prediction` is empty.
        spacing_source: in words, for the methods paragraph.
        groups: such as the fold or the centre.
        image: the path of the CT, for the report's pictures.
        notes: what reading found or did, such as resampling.
        provenance: JSON values on where the voxels came from, such as a crop, for the methods paragraph.
    """

    name: str
    prediction: Masks
    reference: Masks
    grid: Grid
    diverged: bool = False
    soft: SoftSum | None = None
    spacing_source: str = ""
    groups: Mapping[str, str] = field(default_factory=dict)
    image: str | None = None
    notes: tuple[str, ...] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Structure:
    prediction: Mask
    reference: Mask
    prediction_labels: tuple[Label, ...]


@dataclass(frozen=True)
class Structures:
    """What the config makes of a case, after clean-up and with ignored voxels taken out.

    Attributes:
        named: every structure of the config. Against a binary prediction they only say where the branches are.
        scored: one per row of the results.
    """

    named: dict[str, Structure]
    scored: dict[str, Structure]
    ignored: Mask | None


def structures_of(case: Case, config: EvalConfig) -> Structures:
    predicted, true = with_plain_labels(case.prediction, config), with_plain_labels(case.reference, config)
    ignored = None if config.ignore_label is None else true.get(config.ignore_label)
    predicted, true = (
        {label: mask - ignored if ignored else mask for label, mask in masks.items() if label != config.ignore_label}
        for masks in (predicted, true)
    )
    for side, masks in (("prediction", predicted), ("reference", true)):
        if negative := [label for label in masks if isinstance(label, int) and label < 0]:
            fix = "Declare prediction='logits'." if side == "prediction" else f"Set ignore_label={negative[0]}."
            raise InputError(f"the {side} holds the value {negative[0]}, but labels are 0 or more. {fix}")

    binary, renumbered = config.binary_prediction, config.renumbered
    shape = case.grid.shape
    labels = config.structures
    if labels is None:
        taken = {label for each in renumbered.values() for label in each}
        found = [*true, *(label for label in predicted if not binary and label not in taken)]
        labels = {str(label): (label,) for label in found} | {name: (as_label(name),) for name in renumbered}

    def chosen(masks: Masks, name: str, wanted: Sequence[Label]) -> Mask:
        keys = masks if ANY in wanted else dict.fromkeys([*wanted, name])
        if config.channels == "structures" and name in masks:
            return masks[name]
        return Mask.union([masks[key] for key in keys if key in masks], shape)

    def structure(name: str, wanted: tuple[Label, ...], reference: Mask) -> Structure:
        wanted = (name,) if config.channels == "structures" and name in predicted else wanted
        return Structure(_cleaned(chosen(predicted, name, wanted), case.grid, config), reference, wanted)

    if not binary:
        named = {
            name: structure(name, renumbered.get(name, own), chosen(true, name, own)) for name, own in labels.items()
        }
        return Structures(named, named, ignored)
    named = {name: Structure(Mask.empty(shape), chosen(true, name, own), ()) for name, own in labels.items()}
    name = next(iter(labels)) if config.structures and len(labels) == 1 else FOREGROUND
    whole = structure(name, (ANY,), Mask.union([each.reference for each in named.values()], shape))
    return Structures(named, {name: whole}, ignored)


def with_plain_labels(masks: Masks, config: EvalConfig) -> Masks:
    """A mask of only 0 and 255 is binary, unless the config names 255."""
    return {1: masks[255]} if len(masks) == 1 and 255 in masks and not config.names_label(255) else masks


def _cleaned(mask: Mask, grid: Grid, config: EvalConfig) -> Mask:
    if config.min_component_ml:
        if not grid.voxel_ml > 0:
            raise InputError("min_component_ml needs a 3D image and its spacing. Pass spacing=, or drop the setting.")
        pieces = components(mask)
        mask = pieces.select(pieces.sizes() * grid.voxel_ml >= config.min_component_ml)
    if config.keep_largest_component:
        # In the array's order, so that a tie falls the same way however the voxels lay in memory.
        mask = components(mask.transposed(grid.mask_axes)).largest().transposed(grid.axes)
    return mask
