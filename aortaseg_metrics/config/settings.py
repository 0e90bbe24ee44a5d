"""The settings that decide every number. One object serves all interfaces and is saved with each result."""

import math
import os
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_serializer, model_validator

from ..errors import InputError, format_some
from .catalogue import CATALOGUE, DEFAULT_METRICS, Average, metric_named
from .presets import PRESETS
from .reading import read_settings

Label = int | str
"""A value in a label map, or the name of a segment or file. `"any"` stands for every label."""

ANY = "any"


def _listed(value: Any) -> Any:
    return (value,) if isinstance(value, str) or not hasattr(value, "__len__") else value


def _labels(value: Any) -> tuple[Label, ...]:
    labels = tuple(int(each) if isinstance(each, str) and each.isdecimal() else each for each in _listed(value))
    for label in labels or [0]:
        if isinstance(label, str) and not any(character.isalpha() for character in label):
            raise ValueError("write several labels as a list, such as [1, 2]")
        if not isinstance(label, str) and (isinstance(label, bool) or not hasattr(label, "__index__") or label <= 0):
            raise ValueError("a label is a whole number above 0 (0 is the background), a segment's name, or 'any'")
    return labels


def _metric_names(value: Any) -> tuple[str, ...]:
    written = [name.strip().lower() for each in _listed(value) for name in str(each).split(",")]
    names = [name for each in written for name in (CATALOGUE if each == "all" else [metric_named(each).name])]
    return tuple(dict.fromkeys(names))


def _branch_source(value: Any) -> Any:
    return value if value in ("auto", "none") or isinstance(value, Mapping) else _listed(value)


Names = Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1)]
LabelsByName = Annotated[dict[str, Annotated[tuple[Label, ...], BeforeValidator(_labels)]], Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Size = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class EvalConfig(BaseModel):
    """What to score and how. It is frozen, and checked when built. docs/settings.md describes each key.

    >>> EvalConfig(preset="imagetbad", metrics=["dice", "hd95"]).structures["thrombus"]
    (3,)
    """

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    structures: LabelsByName | None = None
    prediction_labels: LabelsByName | Literal["binary"] | None = None
    ignore_label: int | None = None
    metrics: Annotated[tuple[str, ...], BeforeValidator(_metric_names), Field(min_length=1)] = DEFAULT_METRICS
    averages: Annotated[tuple[Average, ...], BeforeValidator(_listed)] = ()
    slice_axis: Annotated[int, Field(ge=-3, le=2)] = -1

    prediction: Literal[
        "auto", "labels", "logits", "probabilities", "multilabel_logits", "multilabel_probabilities"
    ] = "auto"
    channels: Literal["labels", "structures"] = "labels"
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.5
    keep_largest_component: bool = False
    min_component_ml: Size = 0.0

    convention: Literal["monai", "medpy", "deepmind"] = "monai"
    hd_direction: Literal["max", "pooled", "to_reference", "to_prediction"] | None = None
    percentile_method: Literal["linear", "higher"] = "linear"
    neighbourhood: Literal[6, 18, 26] = 6
    nsd_tolerance_mm: Size | dict[str, Size] = 2.0
    island_distance_mm: Size = 10.0
    empty_distance: Literal["diagonal", "skip"] | Annotated[float, Field(gt=0)] = "diagonal"
    count_absent: bool = False

    branches: Annotated[
        Literal["auto", "none"] | Names | dict[Literal["components"], Names], BeforeValidator(_branch_source)
    ] = "auto"
    trunk: Names | None = None
    branch_iou: Annotated[float, Field(gt=0, le=1)] = 0.25

    score_dice_weight: Share = 0.5
    score_tau_mm: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 100.0
    score_branch_weight: Share = 0.0

    def __init__(self, *, preset: str | None = None, **settings: Any) -> None:
        if preset is not None:
            if not isinstance(preset, str) or preset.lower() not in PRESETS:
                raise InputError(f"there is no preset {preset!r}. {_suggestion(str(preset), list(PRESETS))}")
            settings = {**PRESETS[preset.lower()], **settings}
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise InputError(_explain(error, settings)) from None

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        tolerances = self.nsd_tolerance_mm if isinstance(self.nsd_tolerance_mm, dict) else {}
        renumbered = self.prediction_labels if isinstance(self.prediction_labels, dict) else {}
        used = {"branches": self.branch_structures, "trunk": self.trunk or (), "prediction_labels": renumbered}
        for key, names in {**used, "nsd_tolerance_mm": tolerances}.items():
            for name in names:
                if self.structures and name not in self.structures:
                    fix = _suggestion(name, list(self.structures))
                    raise ValueError(f"{key} names {name!r}, which is not one of the structures. {fix}")
        if self.ignore_label in (0, *(label for labels in (self.structures or {}).values() for label in labels)):
            raise ValueError(f"ignore_label {self.ignore_label} is the background or a structure. Use another label.")
        if self.convention == "deepmind" and (self.neighbourhood != 6 or self.percentile_method != "linear"):
            raise ValueError("deepmind has its own surface and percentile. Drop neighbourhood and percentile_method.")
        if self.score_branch_weight and self.branches == "none":
            raise ValueError("score_branch_weight needs branches, but branches is 'none'. Change one of the two.")
        return self

    @field_serializer("empty_distance")
    def _infinity_as_text(self, value: str | float) -> str | float:
        return "inf" if value == math.inf else value

    @property
    def branch_structures(self) -> tuple[str, ...]:
        """The structures that are branches, or whose components are."""
        if isinstance(self.branches, dict):
            return self.branches.get("components", ())
        return () if isinstance(self.branches, str) else self.branches

    def names_label(self, label: Label) -> bool:
        mappings = [each for each in (self.structures, self.prediction_labels) if isinstance(each, dict)]
        return label == self.ignore_label or any(label in labels for each in mappings for labels in each.values())

    def to_dict(self) -> dict[str, Any]:
        """Every setting, as strict JSON values."""
        return self.model_dump(mode="json")

    def differences(self, other: "EvalConfig") -> dict[str, tuple[Any, Any]]:
        """The settings that differ, apart from which metrics and averages are asked for."""
        own, others = self.to_dict(), other.to_dict()
        return {key: (own[key], others[key]) for key in own if own[key] != others[key] and key not in _SELECTIONS}


_SELECTIONS = ("metrics", "averages")
ConfigLike = EvalConfig | Mapping[str, Any] | str | os.PathLike[str] | None


def load_config(config: ConfigLike = None, **overrides: Any) -> EvalConfig:
    """From an `EvalConfig`, a mapping, a preset's name, or the path of a YAML file or an nnU-Net dataset.json."""
    if isinstance(config, EvalConfig):
        return EvalConfig(**{**dict(config), **overrides}) if overrides else config
    if config is None or isinstance(config, Mapping):
        return EvalConfig(**{**{str(key): value for key, value in (config or {}).items()}, **overrides})
    if not isinstance(config, str | os.PathLike):
        raise InputError(f"config is a {type(config).__name__}. Give an EvalConfig, a mapping, a path or a preset.")
    if str(config).lower() in PRESETS:
        return EvalConfig(preset=str(config), **overrides)
    path = Path(config).expanduser()
    if not path.exists():
        raise InputError(f"config {str(config)!r} is no file and no preset. {_suggestion(str(config), list(PRESETS))}")
    try:
        return load_config(read_settings(path), **overrides)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


# Shorter names for settings, where a function's own name gives the context.
_ALIASES = {"tolerance_mm": "nsd_tolerance_mm", "dice_weight": "score_dice_weight", "tau_mm": "score_tau_mm"}


def config_for(name: str | None, config: ConfigLike, settings: dict[str, Any]) -> EvalConfig:
    """From an interface's arguments. `name` is the one metric that it computes, or None for the config's own."""
    settings = {_ALIASES.get(key, key): value for key, value in settings.items()}
    if name is not None:
        settings["metrics"] = [
            f"hd{settings.pop('percentile'):g}" if name == "hd" and "percentile" in settings else name
        ]
    return load_config(config, **settings)


# Arguments of MONAI, torchmetrics and MedPy, which people bring along.
_OTHER_TOOLS = {
    "include_background": "Drop it: the background is never scored.",
    "num_classes": "Drop it: the labels are read from the masks.",
    "percentile": "Drop it for HD95, or name the metric, such as 'hd90'.",
    "ignore_empty": "See count_absent and empty_distance.",
    "class_thresholds": "Use nsd_tolerance_mm.",
    "symmetric": "Drop it: 'assd' is symmetric, and 'asd' is not.",
    "voxelspacing": "Use spacing=.",
    "connectivity": "Use neighbourhood=6, 18 or 26.",
}


def _suggestion(word: str, choices: list[str]) -> str:
    close = get_close_matches(word.strip().lower(), choices, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from {format_some(choices, 30)}."


def _explain(error: ValidationError, settings: Mapping[str, Any]) -> str:
    """One sentence per bad key, in place of one per member of its type."""
    reasons: dict[str, list[str]] = {}
    for problem in error.errors():
        key = str(problem["loc"][0]) if problem["loc"] else ""
        if problem["type"] == "extra_forbidden":
            fix = _OTHER_TOOLS.get(key) or _suggestion(key, ["preset", *EvalConfig.model_fields])
            return f"there is no setting {key!r}. {fix}"
        reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if not key:
            return reason
        if problem["type"] == "value_error":
            return f"{key} holds {problem['input']!r}: {reason.rstrip('.')}{'' if reason.endswith('?') else '.'}"
        reasons.setdefault(key, []).append(reason)
    return " ".join(f"{key} is {settings[key]!r}: {', or '.join(dict.fromkeys(why))}." for key, why in reasons.items())
