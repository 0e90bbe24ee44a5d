"""The config behind `label=`: one structure, which is the union of some labels and structures of another config."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..errors import InputError, suggestion
from .settings import EvalConfig
from .values import ANY, FrozenDict, Label, as_label, is_label_value, listed


class _Choice(NamedTuple):
    """One item of `label=`: what the config calls it, and the keys of its masks on each side."""

    name: str
    true: tuple[Label, ...]
    predicted: tuple[Label, ...]


def narrowed(config: EvalConfig, label: Label | Sequence[Label], *, by_name: bool = False) -> EvalConfig:
    """The prediction's numbering and NSD's tolerance follow from `config`. Branches are found anew.

    Args:
        by_name: the masks came as one channel per structure, and so have its name for their key.
    """
    choices = [_choice(config, each, by_name) for each in listed(label) or [label]]
    name = "+".join(each.name for each in choices)
    tolerances = {config.tolerance_mm_of(each.name) for each in choices} if "nsd" in config.metrics else {0.0}
    if len(tolerances) > 1:
        raise InputError(f"the structures of label={label!r} differ in nsd_tolerance_mm. Pass one tolerance_mm=.")
    changes = {
        "structures": FrozenDict({name: tuple(key for each in choices for key in each.true)}),
        "nsd_tolerance_mm": tolerances.pop(),
        "branches": "none" if config.branch_source == "none" else "auto",
        "trunk": None,
        "channels": "labels",
    }
    if config.renumbered:
        changes["prediction_labels"] = FrozenDict({name: tuple(key for each in choices for key in each.predicted)})
    # Validation would turn the channel named "1" into the label 1.
    return config.model_copy(update=changes)


def _choice(config: EvalConfig, given: Any, by_name: bool) -> _Choice:
    structures = config.structures or {}
    if isinstance(given, str) and given in structures:
        return _structure(config, given)
    label = as_label(given)
    if label == ANY:
        return _Choice(ANY, (ANY,), (ANY,))
    if not is_label_value(label) or label == config.ignore_label:
        fix = suggestion(str(given), structures) if structures else "Give its number, or name it under structures=."
        raise InputError(f"label is {given!r}, which is no structure of the config and no label that is scored. {fix}")
    if not structures:
        return _Choice(str(label), (label,), config.renumbered.get(str(label), (label,)))
    holders = [name for name, labels in structures.items() if label in labels]
    if alone := [name for name in holders if structures[name] == (label,)]:
        return _structure(config, alone[0])
    if by_name or any(name in config.renumbered for name in holders):
        raise InputError(
            f"label is {given!r}, but the config gives the prediction's channels or labels for whole structures, and "
            f"none is that label alone. {suggestion('', holders or structures)}"
        )
    return _Choice(str(label), (label,), (label,))


def _structure(config: EvalConfig, name: str) -> _Choice:
    labels = (config.structures or {})[name]
    channel = (name,) if config.channels == "structures" else ()
    return _Choice(name, (*labels, *channel), (*config.renumbered.get(name, labels), *channel))
