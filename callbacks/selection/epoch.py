"""What a selection remembers of one validation. It enters checkpoints, so it holds nothing made of a case's name."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from aortaseg_metrics.results.writing import json_text


@dataclass(eq=False)
class Epoch:
    """One validation.

    Attributes:
        means: each metric's mean.
        path: the checkpoint of its weights, while one is kept.
        vessels: each named vessel's detection rate.
        unsplit: the number of cases that the branch rates leave out.
        lost: its checkpoint is gone, so it can no longer be chosen.
        fingerprint: of the checkpoint's content, to tell it from a file that was put in its place.
        group: which validations it competes with, given as the number of cases in the first of them. It is 0 for
            plain numbers, and None once no later score can be compared with this one.
        by_case: the monitored value of each case, kept for the few epochs that are explained.
        references: a digest of those cases' sizes and spacings. Where two are equal, `by_case` can be paired.
    """

    epoch: int
    step: int | None
    means: dict[str, float]
    path: str = ""
    vessels: dict[str, float] = field(default_factory=dict, repr=False)
    unsplit: int = field(default=0, repr=False)
    lost: bool = field(default=False, repr=False)
    fingerprint: str = field(default="", repr=False)
    group: int | None = field(default=None, repr=False)
    by_case: list[float] = field(default_factory=list, repr=False)
    references: str = field(default="", repr=False)

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self).pop("_json", None)
        super().__setattr__(name, value)

    def to_json(self) -> str:
        """Encode it once, since a long run saves its whole history after every validation."""
        known = vars(self)
        if "_json" not in known:
            always = ("epoch", "step", "means", "path", "group")
            known["_json"] = json_text({key: value for key, value in known.items() if value or key in always}, None)
        return str(known["_json"])

    @staticmethod
    def from_dict(stored: Mapping[str, Any]) -> "Epoch":
        entry = Epoch(**stored)
        entry.means = {name: _number(value) for name, value in entry.means.items()}
        entry.by_case = list(map(_number, entry.by_case))
        return entry

    def for_report(self) -> dict[str, Any]:
        """An item of `Results.run["history"]`."""
        return {"epoch": self.epoch, "step": self.step, "means": self.means, "vessels": self.vessels}


def _number(value: float | str | None) -> float:
    """Strict JSON has null for NaN, and text for infinity."""
    return math.nan if value is None else float(value)
