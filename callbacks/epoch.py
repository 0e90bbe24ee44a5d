"""What a selection remembers of one validation."""

import math
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False)
class Epoch:
    """One validation.

    Attributes:
        means: each metric's mean.
        path: the checkpoint of its weights, while one is kept.
        vessels: each named vessel's detection rate.
        lost: its checkpoint is gone, so it can no longer be chosen.
        fingerprint: of the checkpoint's content, to tell it from a file that was put in its place.
        case_set: the number of the cases that it ran on; None once no later score can be compared with it.
        by_case: the monitored value of each of those cases, for the few epochs that are explained.
    """

    epoch: int
    step: int | None
    means: dict[str, float]
    path: str = ""
    vessels: dict[str, float] = field(default_factory=dict, repr=False)
    lost: bool = field(default=False, repr=False)
    fingerprint: str = field(default="", repr=False)
    case_set: int | None = field(default=None, repr=False)
    by_case: list[float] = field(default_factory=list, repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {name: copy(value) for name, value in vars(self).items()}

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
    """selection.json has null for NaN, and text for infinity."""
    return math.nan if value is None else float(value)
