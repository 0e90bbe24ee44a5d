"""One number from two masks: `dice(pred, ref)`, `hd95(pred, ref, spacing=...)` and one for every other metric."""

import inspect
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .anatomy.split import split_tree
from .config import ConfigLike, Label, config_for, load_config
from .config.metric_types import Metric
from .config.narrowing import narrowed
from .engine.masks import Mask
from .inputs.batches import names_apart, read_mask, samples_of
from .results import Results
from .results.checks import refuse_other_numbering, refuse_unknown_labels, warn_of_unsplit
from .results.means import overall_means
from .scoring import score_case
from .scoring.record import keep_worst_masks


def evaluate_case(
    pred: Any,
    ref: Any,
    *,
    spacing: Any = None,
    affine: Any = None,
    config: ConfigLike = None,
    case_id: str | Sequence[str] | None = None,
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
        case_id: the case's name, or a list of names.
        **settings: single keys of `EvalConfig`, which override `config`.

    Returns:
        The means, and a row for each case and structure and for each branch.

    >>> import numpy as np
    >>> ref = np.zeros((8, 8, 8), bool)
    >>> ref[2:6, 2:6, 2:6] = True
    >>> means = evaluate_case(np.roll(ref, 1, axis=2), ref, spacing=(0.7, 0.7, 2.5)).means
    >>> means["dice"], means["hd95"]
    (0.75, 2.5)
    """
    config = load_config(config, **settings)
    samples = samples_of(pred, ref, config, batched=False, spacing=spacing, affine=affine, case_ids=case_id)
    cases = [sample.read(config) for sample in samples]  # Many small cases run faster in two loops than in one.
    records = [score_case(case, config, keep_masks=True) for case in cases]
    for record, name in zip(records, names_apart([(each.name, each.identity) for each in samples]), strict=True):
        record.name = name
    keep_worst_masks(records)
    return Results(records, config).check_labels()


class MetricFunction(Protocol):
    """The signature of `dice`, `hd95` and every other metric's function."""

    def __call__(
        self,
        pred: Any,
        ref: Any,
        *,
        spacing: Any = None,
        affine: Any = None,
        label: Label | Sequence[Label] | None = None,
        config: ConfigLike = None,
        **settings: Any,
    ) -> float:
        """Score a prediction against its reference.

        Args:
            pred: a label map, or logits, probabilities or one-hot channels with the channels first; or a list of cases.
            ref: a label map or one-hot channels.
            spacing: mm per voxel along the array's axes. By default it comes from `affine`, or from a MetaTensor's.
            affine: 4×4, from indices to world mm (RAS).
            label: a label or a structure's name to score alone, a list for their union, or "any".
            config: an `EvalConfig`, a mapping, a YAML path or a preset's name.
            **settings: single keys of `EvalConfig`, which override `config`.

        Returns:
            The mean over structures and cases. NaN where there is no value, as for a `label` that neither mask has.
        """


def metric_function(metric: Metric) -> MetricFunction:
    """The function that the package offers under the metric's name."""

    def function(
        pred: Any,
        ref: Any,
        *,
        spacing: Any = None,
        affine: Any = None,
        label: Label | Sequence[Label] | None = None,
        config: ConfigLike = None,
        **settings: Any,
    ) -> float:
        given = config_for(metric.name, config, settings)
        # Channels that are structures keep their meaning only beside all the structures.
        read_as = given if label is None or given.channels == "structures" else narrowed(given, label)
        samples = samples_of(pred, ref, read_as, batched=False, spacing=spacing, affine=affine)
        cases = [sample.read(read_as) for sample in samples]
        by_name = any(isinstance(key, str) for case in cases for key in (*case.prediction, *case.reference))
        chosen = given if label is None else narrowed(given, label, by_name=by_name)
        records = [score_case(case, chosen) for case in cases]
        refuse_other_numbering(records)
        warn_of_unsplit(records)
        if label is None:  # One label may well be absent from the reference, and then has no value.
            refuse_unknown_labels(records, chosen)
            if all(row["status"] == "absent" for record in records for row in record.rows.values()):
                # Empty masks agree perfectly. They are scored again, since the score reads `count_absent` too.
                chosen = load_config(chosen, count_absent=True)
                records = [score_case(case, chosen) for case in cases]
        return overall_means(records, chosen)[chosen.metrics[0]]

    # Pickle finds a function by these.
    function.__module__, function.__name__, function.__qualname__ = __package__, metric.name, metric.name
    arguments = inspect.cleandoc(MetricFunction.__call__.__doc__ or "").partition("\n")[2]
    function.__doc__ = f"{metric.label}: {metric.definition}.\n{arguments}\n{_EXAMPLE.format(name=metric.name)}"
    return function


_EXAMPLE = """
>>> import aortaseg_metrics as am
>>> from aortaseg_metrics.phantoms import make_phantom, remove_branch
>>> phantom = make_phantom(1, spacing=(3, 3, 3))
>>> value = am.{name}(remove_branch(phantom.labels, "sma") > 0, phantom.mask, affine=phantom.affine)
"""


def split_branches(
    mask: Any, *, spacing: Any = None, affine: Any = None, trunk: Any = None
) -> NDArray[np.integer[Any]]:
    """Split a vessel tree into a label map: 1 for the trunk, then 2, 3, … for each vessel that leaves it.

    Args:
        mask: every non-zero voxel counts.
        spacing: mm per voxel along the array's axes.
        affine: 4×4, from indices to world mm (RAS). It also says which way is up.
        trunk: the trunk as a mask, where it is known.

    Returns:
        The label map, with the branches from the root down. Specks, and all of a mask that is no tree, stay 0.

    >>> from aortaseg_metrics.phantoms import make_phantom
    >>> phantom = make_phantom(1)
    >>> int(split_branches(phantom.mask, affine=phantom.affine).max())
    10
    """
    case = read_mask(mask, spacing=spacing, affine=affine, trunk=trunk)
    known_trunk = None if trunk is None else Mask.union(case.prediction.values(), case.grid.shape)
    tree = split_tree(Mask.union(case.reference.values(), case.grid.shape), case.grid, trunk=known_trunk)
    return case.grid.label_map([tree.trunk, *tree.branches.values()])
