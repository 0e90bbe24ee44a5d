"""Pydantic's errors, reworded to name the setting and the fix."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from ..errors import suggestion

# Arguments of MONAI, torchmetrics and MedPy, which people bring along.
_OTHER_TOOLS = {
    "include_background": "Drop it: the background is never scored.",
    "get_not_nans": "Drop it: results().summary() has the number of cases behind each mean.",
    "num_classes": "Drop it: the labels are read from the masks.",
    "percentile": "Drop it for HD95, or name the metric, such as 'hd90'.",
    "ignore_empty": "See count_absent and empty_distance.",
    "class_thresholds": "Use nsd_tolerance_mm.",
    "symmetric": "Drop it: 'assd' is symmetric, and 'asd' is not.",
    "voxelspacing": "Use spacing=.",
    "connectivity": "Use neighbourhood=6, 18 or 26.",
}


def explain(error: ValidationError, settings: Mapping[str, Any], keys: Iterable[str]) -> str:
    """One sentence per bad key, where pydantic gives one for each type that the key may have."""
    reasons: dict[str, list[str]] = {}
    for problem in error.errors():
        key = str(problem["loc"][0]) if problem["loc"] else ""
        if problem["type"] == "extra_forbidden":
            fix = _OTHER_TOOLS.get(key) or suggestion(key, keys)
            return f"there is no setting {key!r}. {fix}"
        reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if not key:
            return reason
        if problem["type"] == "value_error":
            return f"{key} holds {problem['input']!r}: {reason.rstrip('.')}{'' if reason.endswith('?') else '.'}"
        reasons.setdefault(key, []).append(reason)
    return " ".join(f"{key} is {settings[key]!r}: {', or '.join(dict.fromkeys(why))}." for key, why in reasons.items())
