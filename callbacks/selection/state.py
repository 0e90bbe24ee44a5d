"""The stored form of a selection, in checkpoints and in selection.json, and how earlier formats are read."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from aortaseg_metrics.errors import InputError
from aortaseg_metrics.results.writing import json_text

from .epoch import Epoch

FORMAT_VERSION = 3
_LISTS = ("history", "set_aside")


def encoded(entries: Sequence[Epoch]) -> str:
    """Return a JSON list. `torch.save` is slow for each object, and a history of one string costs it nothing."""
    return "[" + ",".join([entry.to_json() for entry in entries]) + "]"


def state_as_json(state: Mapping[str, Any]) -> str:
    """Return the text of selection.json, in which the encoded lists are lists."""
    head = json_text({key: value for key, value in state.items() if key not in _LISTS}).removesuffix("\n}\n")
    return "".join([head, *(f',\n "{key}": {state[key]}' for key in _LISTS), "\n}\n"])


def stored_validations(state: Mapping[str, Any]) -> tuple[list[Epoch], list[Epoch]]:
    """Return the history and the validations that were set aside, from a state of any format."""
    if state.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"the selection's state has the format version {state.get('format_version')}, and this release reads "
            f"up to version {FORMAT_VERSION}. Upgrade aortaseg-metrics."
        )
    history, set_aside = (json.loads(state[key]) if isinstance(state[key], str) else state[key] for key in _LISTS)
    if state["format_version"] == 2:
        history = [_from_format_2(entry, state["case_sets"]) for entry in history]
        # They ran on other cases than the history did, so they stay out of it, and keep their files.
        set_aside = [_from_format_2(entry | {"case_set": None}, []) for entry in set_aside]
    return list(map(Epoch.from_dict, history)), list(map(Epoch.from_dict, set_aside))


def _from_format_2(stored: Mapping[str, Any], case_sets: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Format 2 listed each validation's cases by name. Only their number is taken over."""
    entry = dict(stored)
    if (number := entry.pop("case_set")) is not None:
        entry |= {"group": len(case_sets[number]["cases"]), "references": case_sets[number]["references"]}
    return entry
