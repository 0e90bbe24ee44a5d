"""One number from two masks: `dice(pred, ref)`, `hd95(pred, ref, spacing=...)` and one for every other metric."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .anatomy.split import split_tree
from .config import ConfigLike, EvalConfig, Label, config_for, load_config
from .config.catalogue import Metric
from .errors import InputError
from .inputs.batches import samples_of
from .results import Results
from .results.means import overall_means
from .scoring import score_case
from .scoring.case import structures_of
from .scoring.record import keep_worst_masks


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


class MetricFunction(Protocol):
    def __call__(
        self,
        pred: Any,
        ref: Any,
        *,
        spacing: Any = None,
        label: Label | Sequence[Label] | None = None,
        config: ConfigLike = None,
        **settings: Any,
    ) -> float: ...


def metric_function(metric: Metric) -> MetricFunction:
    def function(
        pred: Any,
        ref: Any,
        *,
        spacing: Any = None,
        label: Label | Sequence[Label] | None = None,
        config: ConfigLike = None,
        **settings: Any,
    ) -> float:
        affine = settings.pop("affine", None)
        if label is not None:
            settings = {"structures": {str(label): label}, "branches": "auto", **settings}
        chosen = config_for(metric.name, config, settings)
        samples = samples_of(pred, ref, chosen, batched=False, spacing=spacing, affine=affine)
        records = [score_case(sample.read(chosen), chosen) for sample in samples]
        if label is None:  # One label may well be absent from the reference.
            Results(records, chosen).check_labels()
        if all(row["status"] == "absent" for record in records for row in record.rows.values()):
            chosen = load_config(chosen, count_absent=True)
        return overall_means(records, chosen)[chosen.metrics[0]]

    function.__name__ = function.__qualname__ = metric.name
    function.__doc__ = (
        f"{metric.label}: {metric.definition}.\n\nOf a label map it is the mean over the reference's labels; `label` "
        "picks one, or the union of several. The other arguments are those of `evaluate_case`."
    )
    return function


def split_branches(
    mask: Any, *, spacing: Any = None, affine: Any = None, trunk: Any = None
) -> NDArray[np.integer[Any]]:
    """Split a vessel tree into a label map: 1 for the trunk, then 2, 3, … for each vessel that leaves it.

    Every non-zero voxel of `mask` counts. Specks, and all of a mask that is no tree, stay 0. `trunk` gives the trunk
    as a mask, where it is known.
    """
    config = EvalConfig(structures={"tree": "any"}, prediction="labels")
    samples = samples_of(mask if trunk is None else trunk, mask, config, batched=False, spacing=spacing, affine=affine)
    case = samples[0].read(config)
    if len(samples) > 1 or case.grid.array_spacing is None:
        raise InputError("split_branches takes one mask and its voxel size. Pass spacing=(…) in mm along its axes.")
    whole = structures_of(case, config).scored["tree"]
    tree = split_tree(whole.reference, case.grid, trunk=None if trunk is None else whole.prediction)
    return case.grid.label_map([tree.trunk, *tree.branches.values()])
