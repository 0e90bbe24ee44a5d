"""Scoring arrays and tensors."""

from typing import Any

from .config import ConfigLike, load_config
from .inputs.batches import samples_of
from .records import keep_worst_masks
from .results import Results
from .scoring import score_case


def evaluate_case(
    pred: Any,
    ref: Any,
    *,
    spacing: Any = None,
    affine: Any = None,
    config: ConfigLike = None,
    case_id: str | None = None,
    **settings: Any,
) -> Results:
    """Score a prediction against its reference.

    Args:
        pred: a 2D or 3D label map, or logits, probabilities or one-hot channels with the channels first. NumPy or
            torch, in any dtype and memory order. A list, or an array with cases and channels in front, is a cohort.
        ref: a label map or one-hot channels.
        spacing: mm per voxel along the array's axes. By default it comes from `affine`, or from a MetaTensor's.
        affine: 4×4, from indices to world mm.
        config: an `EvalConfig`, a mapping, a YAML path or a preset's name.
        settings: single keys of `EvalConfig`, which override `config`.

    >>> import numpy as np
    >>> ref = np.zeros((8, 8, 8), bool)
    >>> ref[2:6, 2:6, 2:6] = True
    >>> means = evaluate_case(np.roll(ref, 1, axis=2), ref, spacing=(0.7, 0.7, 2.5)).means
    >>> means["dice"], means["hd95"]
    (0.75, 2.5)
    """
    config = load_config(config, **settings)
    records = []
    for sample in samples_of(pred, ref, config, batched=False, spacing=spacing, affine=affine, case_ids=case_id):
        records.append(score_case(sample.read(config), config, keep_masks=True))
    keep_worst_masks(records)
    return Results(records, config).check_labels()
