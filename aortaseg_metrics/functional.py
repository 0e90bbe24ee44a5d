"""One number from two masks: `dice(pred, ref)`, `hd95(pred, ref, spacing=...)` and one for every other metric."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .branches.sources import split_on_grid
from .case import structures_of
from .catalogue import Metric
from .config import ConfigLike, EvalConfig, Label, config_for, load_config
from .errors import InputError
from .inputs.batches import samples_of
from .means import overall_means
from .results import Results
from .scoring import score_case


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
    tree = split_on_grid(whole.reference, case.grid, None if trunk is None else whole.prediction)
    return case.grid.label_map([tree.trunk, *tree.branches])
