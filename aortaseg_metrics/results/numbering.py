"""A case that holds only 0 and 255 is read as binary. Its cohort may then show that 255 is one of several labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from ..engine.masks import Mask
from ..scoring.record import CaseRecord

Value = TypeVar("Value")


def with_one_name_for_255(records: Sequence[CaseRecord]) -> Sequence[CaseRecord]:
    """Where some reference has 255 beside other labels, call that structure `255` in every case."""
    if not any(record.read_255_as_1 for record in records):
        return records
    beside = (each.reference_labels for each in records if "255" in each.rows and 255 in each.reference_labels)
    other = next((label for labels in beside for label in labels if label != 255), None)
    if other is None:
        return records

    def renamed(by_structure: dict[str, Value]) -> dict[str, Value]:
        return {"255" if name == "1" else name: value for name, value in by_structure.items()}

    def corrected(record: CaseRecord) -> CaseRecord:
        case = record.masks
        # With a second label, the report reads the masks in the same way when it measures them again.
        case = case and replace(
            case, reference={other: Mask.empty(case.grid.shape), 255: Mask.empty(case.grid.shape), **case.reference}
        )
        rows, distances = renamed(record.rows), renamed(record.distances)
        return replace(record, rows=rows, distances=distances, masks=case, read_255_as_1=False)

    return [corrected(record) if record.read_255_as_1 else record for record in records]
