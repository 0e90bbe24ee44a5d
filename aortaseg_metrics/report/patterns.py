"""The kinds of failure that a diagnosis names, and the limits that it applies."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..config.values import Share, Size
from ..errors import InputError


class Thresholds(BaseModel):
    """Where a value turns good, high or low. They are this project's choice, for an adult aorta in CT."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    good_dice: Annotated[Share, Field(description="Dice is good from here up, and low below")] = 0.85
    poor_dice: Annotated[Share, Field(description="Dice is poor below this")] = 0.7
    high_hd95_mm: Annotated[Size, Field(description="HD95 is high above this…")] = 3.0
    high_hd95_voxels: Annotated[Size, Field(description="…and above this many of the voxel's longest side")] = 1.5
    low_assd_mm: Annotated[Size, Field(description="ASSD is low up to this…")] = 2.0
    low_assd_share: Annotated[Share, Field(description="…and up to this share of HD95")] = 0.2
    low_recall: Annotated[Share, Field(description="recall is low below this")] = 0.85
    high_recall: Annotated[Share, Field(description="recall is high from here up")] = 0.95
    low_precision: Annotated[Share, Field(description="precision is low below this")] = 0.85
    high_ravd: Annotated[Size, Field(description="RAVD is high above this")] = 0.1
    low_branch_rate: Annotated[Share, Field(description="a case's branch rate is low below this")] = 0.95


ThresholdsLike = Thresholds | Mapping[str, Any] | None


def load_thresholds(thresholds: ThresholdsLike) -> Thresholds:
    try:
        return Thresholds.model_validate({} if thresholds is None else thresholds)
    except ValidationError as error:
        problem = error.errors()[0]
        key = "".join(map(str, problem["loc"][:1]))
        if key not in Thresholds.model_fields:
            known = ", ".join(Thresholds.model_fields)
            raise InputError(f"there is no threshold {key or thresholds!r}. Give values for any of {known}.") from None
        reason = problem["msg"].removeprefix("Input ")
        raise InputError(f"the threshold {key} is {problem['input']!r}: it {reason}.") from None


class Pattern(NamedTuple):
    """`needs` is the metric without which a case cannot be checked for it."""

    title: str
    rule: str
    advice: str
    needs: str | None = None


# The gravest first, which is the order they are reported in.
PATTERNS = {
    "self_comparison": Pattern(
        "The reference was probably scored against itself",
        "every case perfect",
        "Check the paths, or which tensors reach the metric.",
    ),
    "diverged": Pattern(
        "The model diverged",
        "NaN in the prediction",
        "Lower the learning rate, and check mixed precision and the input's normalisation.",
    ),
    "small_vessels_ignored": Pattern(
        "Small vessels ignored",
        "good trunk, low branch rate",
        "Weight the branches in the loss, or train by region.",
    ),
    "under_segmentation": Pattern(
        "Under-segmentation",
        "low Dice, high HD95, low recall; or a structure missed",
        "Check the labels and the loss weights, or lower the threshold.",
    ),
    "over_segmentation": Pattern(
        "Over-segmentation",
        "low Dice, high HD95, low precision; or a spurious structure",
        "Add negatives and hard examples, or raise the threshold.",
    ),
    "misplaced": Pattern(
        "Right size, wrong place",
        "poor Dice, high HD95, low recall and low precision, but no high RAVD",
        "Check resampling, orientation and the numbering of labels.",
    ),
    "slice_breaks": Pattern(
        "Breaks between slices",
        "slices missing inside a vessel",
        "Give the model 3D context, or fill between slices.",
        "missing_slices",
    ),
    "stray_islands": Pattern(
        "Stray false positives",
        "far islands",
        "Drop small components (min_component_ml).",
        "far_islands",
    ),
    "rough_or_broken": Pattern(
        "Rough wall or broken branches",
        "good Dice, high HD95; the pattern of a wrong place, short of poor Dice; or a branch cut off from the trunk",
        "Try a boundary loss, smoothing or component clean-up.",
    ),
    "local_outlier": Pattern(
        "A local outlier",
        "good Dice, low ASSD, high HD95",
        "Look there: raters may disagree at that place too.",
        "assd",
    ),
    "inflation": Pattern(
        "Inflation",
        "high recall, low precision, high RAVD",
        "Raise the threshold, or add a volume term to the loss.",
    ),
    "volume_too_large": Pattern(
        "Volume bias: too large",
        "good Dice or no high HD95, high RAVD, more voxels than the reference",
        "Check the loss's balance of false positives and false negatives.",
    ),
    "volume_too_small": Pattern(
        "Volume bias: too small",
        "good Dice or no high HD95, high RAVD, fewer voxels than the reference",
        "Check the loss's balance of false positives and false negatives.",
    ),
}
