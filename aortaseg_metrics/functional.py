"""One number from two masks: `dice(pred, ref)`, `hd95(pred, ref, spacing=...)` and one for every other metric."""

import inspect
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .anatomy.split import split_tree
from .config import ANY, ConfigLike, EvalConfig, Label, config_for, load_config
from .config.metric_types import Metric
from .config.values import as_label, listed
from .errors import InputError, format_some
from .inputs.batches import samples_of
from .results import Results
from .results.checks import refuse_other_numbering, refuse_unknown_labels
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
    records = []
    for sample in samples_of(pred, ref, config, batched=False, spacing=spacing, affine=affine, case_ids=case_id):
        records.append(score_case(sample.read(config), config, keep_masks=True))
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
        chosen = given if label is None else _narrowed(given, label)
        # Channels that are structures keep their meaning only beside all the structures.
        read_as = given if given.channels == "structures" else chosen
        samples = samples_of(pred, ref, read_as, batched=False, spacing=spacing, affine=affine)
        records = [score_case(sample.read(read_as), chosen) for sample in samples]
        refuse_other_numbering(records)
        if label is None:  # One label may well be absent from the reference, and then has no value.
            refuse_unknown_labels(records, chosen)
            if all(row["status"] == "absent" for record in records for row in record.rows.values()):
                chosen = load_config(chosen, count_absent=True)
                records = [score_case(sample.read(read_as), chosen) for sample in samples]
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


def _narrowed(config: EvalConfig, label: Label | Sequence[Label]) -> EvalConfig:
    """The config for one structure, which is the union of these labels and structures."""
    structures = config.structures or {}
    named_by_label = {labels[0]: name for name, labels in structures.items() if len(labels) == 1}
    true: list[Label] = []
    predicted: list[Label] = []
    for each in listed(label):
        key = each if each in structures else as_label(each)
        if isinstance(key, str) and key not in structures and key != ANY:
            known = f"Choose from {format_some(list(structures), 30)}" if structures else "Name it under structures="
            raise InputError(f"label is {each!r}, which is no structure of the config. {known}, or give its number.")
        name = key if isinstance(key, str) else named_by_label.get(key, str(key))
        # A mask can also be keyed by its structure's name, as a region's channel is.
        by_name = [name] if name in structures and not name.isdecimal() else []
        true += [*structures.get(name, [key]), *by_name] if isinstance(key, str) or by_name else [key]
        predicted += [*config.renumbered.get(name, structures.get(name, [key]) if by_name else [key]), *by_name]
    name = str(label)
    return load_config(
        config,
        structures={name: true},
        prediction_labels={name: predicted} if config.renumbered else config.prediction_labels,
        nsd_tolerance_mm=config.tolerance_mm_of(named_by_label.get(true[0], name)) if "nsd" in config.metrics else 0,
        branches="none" if config.branch_source == "none" else "auto",
        trunk=None,
        channels="labels",
    )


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
    config = EvalConfig(structures={"tree": "any"}, prediction="labels")
    samples = samples_of(mask if trunk is None else trunk, mask, config, batched=False, spacing=spacing, affine=affine)
    case = samples[0].read(config)
    if len(samples) > 1 or case.grid.array_spacing is None:
        raise InputError("split_branches takes one mask and its voxel size. Pass spacing=(…) in mm along its axes.")
    whole = structures_of(case, config).scored["tree"]
    tree = split_tree(whole.reference, case.grid, trunk=None if trunk is None else whole.prediction)
    return case.grid.label_map([tree.trunk, *tree.branches.values()])
