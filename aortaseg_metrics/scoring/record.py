"""What is kept of a case once it is scored: plain numbers and text, which can be saved or sent between processes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..config import Label
from .case import Case

Row = dict[str, Any]

COUNT_COLUMNS = ("tp", "fp", "fn", "tn")
WORST_POINT_COLUMNS = ("worst_x_mm", "worst_y_mm", "worst_z_mm")
PICTURED_CASES = 6


@dataclass
class CaseRecord:
    """The results of one case.

    Attributes:
        rows: by structure: the status, each metric, the voxel counts and the worst surface point.
        blank_row: stands for any structure that only other cases have.
        ratios: numerator and denominator of each metric that belongs to the whole case.
        branches: one row per branch of the reference.
        extra_labels: named branches that only the prediction has.
        distances: by structure, where cases are pooled: values and weights of each direction.
        reference_labels, prediction_labels: what the two masks held, to explain a config that matches nothing.
        masks: the case itself as runs, kept for the report's pictures of the worst few; else None.
    """

    name: str
    rows: dict[str, Row]
    blank_row: Row
    spacing: Sequence[float] | None = None
    spacing_source: str = ""
    ratios: dict[str, Sequence[float]] = field(default_factory=dict)
    branches: list[Row] = field(default_factory=list)
    extra_labels: list[str] = field(default_factory=list)
    distances: dict[str, list[list[float]]] = field(default_factory=dict)
    reference_labels: list[Label] = field(default_factory=list)
    prediction_labels: list[Label] = field(default_factory=list)
    groups: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    masks: Case | None = field(default=None, repr=False, compare=False)

    def row(self, structure: str) -> Row:
        return self.rows.get(structure, self.blank_row)

    def to_dict(self) -> dict[str, Any]:
        """Builtins only, without the masks. `CaseRecord(**...)` reads it back."""
        return {key: value for key, value in vars(self).items() if key != "masks"}

    def quality(self) -> float:
        """For ranking cases, worst first: the mean score, or else Dice, lowered by the share of branches missed."""
        values = [
            row.get("score", 2 * row["tp"] / max(1, 2 * row["tp"] + row["fp"] + row["fn"]))
            for row in self.rows.values()
            if row["status"] != "absent"
        ]
        missed = sum(not branch["detected"] for branch in self.branches) / max(1, len(self.branches))
        return (math.fsum(values) / len(values) if values else 1.0) - missed / 2

    def rank(self) -> tuple[float, str]:
        """The key that sorts cases worst first, and equals by name."""
        return self.quality(), self.name


def keep_worst_masks(records: Sequence[CaseRecord], count: int = PICTURED_CASES) -> list[CaseRecord]:
    """Drop the masks of all but the worst cases, and return those, worst first."""
    holding = sorted((each for each in records if each.masks), key=CaseRecord.rank)
    for record in holding[count:]:
        record.masks = None
    return holding[:count]
