"""Refusing a cohort whose labels cannot mean what the config says, which would give a plausible table of zeros."""

import warnings
from collections import Counter
from collections.abc import Sequence

from ..config import EvalConfig
from ..errors import InputError, format_some
from ..scoring.record import CaseRecord


def refuse_unknown_labels(records: Sequence[CaseRecord], config: EvalConfig) -> None:
    """The config must match some reference."""
    found = {label for record in records for label in record.reference_labels} - {config.ignore_label}
    listed = format_some(sorted(found, key=lambda label: (isinstance(label, str), label)), 30)
    matches = any(row["tp"] + row["fn"] for record in records for row in record.rows.values())
    if config.structures and found and not matches:
        wanted = list(dict.fromkeys(label for labels in config.structures.values() for label in labels))
        raise InputError(
            f"{_which(records)}: the config's structures have the labels {format_some(wanted)}, but the references "
            f"hold only {listed}. Set structures to these values, or choose another preset."
        )
    names = (*config.branch_structures, *(config.trunk or ()))
    if not config.structures and (unknown := [name for name in names if not name.isdecimal() and name not in found]):
        raise InputError(
            f"{_which(records)}: branches or trunk names {format_some(unknown)}, but the references hold only "
            f"{listed}. Give those names their labels under structures."
        )


def refuse_other_numbering(records: Sequence[CaseRecord]) -> None:
    """Refuse predictions in which, in most cases, a label that no reference has lies on one structure."""
    seen = Counter(pair for record in records for pair in record.lookalikes.items())
    if not seen:
        return
    in_references = {label for record in records for label in record.reference_labels}
    predicting = [record for record in records if record.prediction_labels]
    numbering = {
        name: label
        for (name, label), count in seen.items()
        if label not in in_references
        and 2 * count > sum(bool(record.row(name)["tp"] + record.row(name)["fn"]) for record in predicting)
    }
    if numbering:
        name, label = next(iter(numbering.items()))
        raise InputError(
            f"{_which([record for record in records if name in record.lookalikes])}: the numbering differs. The "
            f"prediction has the label {label}, which no reference has, where the reference has the structure "
            f"{name!r}. If they are the same, set prediction_labels={numbering}. If the model is wrong there, "
            f"list under structures the references' labels and also {label}, each with a name of its own."
        )


def unsplit_cases(records: Sequence[CaseRecord]) -> list[str]:
    """Where no reference has a branch, as for another organ, there is no rate to leave a case out of."""
    return [each.name for each in records if each.unsplit] if any(each.branches for each in records) else []


def warn_of_unsplit(records: Sequence[CaseRecord]) -> None:
    """For interfaces that give a branch rate as a bare number."""
    if names := unsplit_cases(records):
        warnings.warn(
            f"aortaseg-metrics: the branch rates leave out {len(names)} of {len(records)} cases, whose references "
            f"could not be split into a trunk and branches: {format_some(names)}. Look at them with "
            "`aortaseg-metrics branches`.",
            stacklevel=3,
        )


def _which(records: Sequence[CaseRecord]) -> str:
    return f"case{'s' if len(records) > 1 else ''} {format_some([each.name for each in records], 3)}"
