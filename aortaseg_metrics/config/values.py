"""The types of the settings' values, which take them in the forms that people write."""

from collections.abc import Mapping
from typing import Annotated, Any, NoReturn, TypeVar

from pydantic import BeforeValidator, Field

from .catalogue import CATALOGUE, metric_named
from .metric_types import Average

Label = int | str
"""A value in a label map, or the name of a segment or file. `"any"` stands for every label."""

ANY = "any"

Key = TypeVar("Key")
Value = TypeVar("Value")


class FrozenDict(dict[Key, Value]):
    """A dict that cannot be changed. Unlike `MappingProxyType`, it can be pickled and hashed."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("an EvalConfig cannot be changed. Make another with load_config(config, key=value).")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


def listed(value: Any) -> Any:
    """One value as a tuple of one, and an array or tensor as Python's own numbers."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return (value,) if isinstance(value, str) or not hasattr(value, "__len__") else value


def as_label(value: Any) -> Any:
    """The text "7" and the float 7.0, as from `np.unique(image.get_fdata())`, are the label 7."""
    value = value.tolist() if hasattr(value, "tolist") else value
    is_whole = value.isdecimal() if isinstance(value, str) else isinstance(value, float) and value.is_integer()
    return int(value) if is_whole else value


def is_label_value(value: Any) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value > 0


def _labels(value: Any) -> tuple[Label, ...]:
    labels = tuple(map(as_label, listed(value)))
    if any(isinstance(label, str) and not any(map(str.isalpha, label)) for label in labels):
        raise ValueError("write several labels as a list, such as [1, 2]")
    if not labels or not all(isinstance(label, str) or is_label_value(label) for label in labels):
        raise ValueError("a label is a whole number above 0 (0 is the background), a segment's name, or 'any'")
    return labels


def _metric_names(value: Any) -> tuple[str, ...]:
    written = [name.strip().lower() for each in listed(value) for name in str(each).split(",")]
    names = [name for each in written for name in (CATALOGUE if each == "all" else [metric_named(each).name])]
    return tuple(dict.fromkeys(names))


def branch_source(value: Any) -> Any:
    if isinstance(value, str) and value.lower() in ("auto", "none"):
        return value.lower()
    return value if isinstance(value, Mapping) else listed(value)


Names = Annotated[tuple[str, ...], BeforeValidator(listed), Field(min_length=1)]
MetricNames = Annotated[tuple[str, ...], BeforeValidator(_metric_names), Field(min_length=1)]
Averages = Annotated[tuple[Average, ...], BeforeValidator(listed)]
LabelsByName = Annotated[dict[str, Annotated[tuple[Label, ...], BeforeValidator(_labels)]], Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Size = Annotated[float, Field(ge=0, allow_inf_nan=False)]
PositiveSize = Annotated[float, Field(gt=0, allow_inf_nan=False)]
