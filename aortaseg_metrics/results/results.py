"""The results of a cohort: per-case tables, means and summaries."""

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ..config import EvalConfig
from ..config.catalogue import ratio
from ..engine.lazy import lazy
from ..errors import InputError, format_some
from ..scoring.branch_match import BRANCH_COLUMNS
from ..scoring.pair import STATUSES
from ..scoring.record import COUNT_COLUMNS, WORST_POINT_COLUMNS, CaseRecord, Row
from .means import overall_means, structure_means, structure_names
from .summary import SUMMARY_COLUMNS, summarise

if TYPE_CHECKING:
    from pandas import DataFrame

_SPACING_COLUMNS = ("spacing_0_mm", "spacing_1_mm", "spacing_2_mm")


class Results:
    """One record per case, and the settings that made them.

    Attributes:
        failures: why each case that could not be scored failed. With any, the results are incomplete.
        run: how the cases were chosen and read, such as the choice for missing predictions; JSON values.
        raters: a second set of references scored against the first, as the noise floor.
    """

    def __init__(
        self,
        records: Iterable[CaseRecord],
        config: EvalConfig,
        *,
        failures: Mapping[str, str] | None = None,
        run: Mapping[str, Any] | None = None,
        raters: "Results | None" = None,
    ) -> None:
        self.records, self.config = tuple(records), config
        self.failures, self.run, self.raters = dict(failures or {}), dict(run or {}), raters

    def __repr__(self) -> str:
        means = ", ".join(f"{name}={value:.4g}" for name, value in list(self.means.items())[:6])
        failed = f", incomplete: {len(self.failures)} failed" if self.failures else ""
        return f"Results({len(self.records)} cases{failed}; {means})"

    @property
    def complete(self) -> bool:
        return not self.failures

    @lazy
    def structures(self) -> list[str]:
        return structure_names(self.records)

    @lazy
    def means(self) -> dict[str, float]:
        """Over cases, then over the structures that are in at least one reference. Rates are pooled over cases."""
        return overall_means(self.records, self.config)

    @lazy
    def structure_means(self) -> dict[str, dict[str, float]]:
        return {name: structure_means(self.records, self.config, name) for name in self.structures}

    @lazy
    def counts(self) -> dict[str, int]:
        """The number of cases, and of rows by status."""
        statuses = [record.row(name)["status"] for record in self.records for name in self.structures]
        return {"cases": len(self.records)} | {status: statuses.count(status) for status in STATUSES}

    def case_rows(self) -> list[Row]:
        """The rows of `cases`, as dicts. Metrics of a whole case stand on each of its rows."""
        rows = []
        for record in self.records:
            of_case = {name: ratio(*terms) for name, terms in record.ratios.items()}
            spacing = dict(zip(_SPACING_COLUMNS, [*(record.spacing or ()), *[math.nan] * 3], strict=False))
            for structure in self.structures:
                values = record.row(structure) | of_case
                row: Row = {"case": record.name, "structure": structure, "status": values["status"]}
                row |= {name: values[name] for name in self.config.metrics}
                row |= {key: value for key, value in values.items() if key not in WORST_POINT_COLUMNS}
                row["reference_voxels"], row["prediction_voxels"] = row["tp"] + row["fn"], row["tp"] + row["fp"]
                row |= spacing | {column: values.get(column, math.nan) for column in WORST_POINT_COLUMNS}
                rows.append(row | {key: value for key, value in record.groups.items() if key not in row})
        return rows

    def branch_rows(self) -> list[Row]:
        return [{"case": record.name, **row} for record in self.records for row in record.branches]

    @lazy
    def cases(self) -> "DataFrame":
        """One row per case and structure."""
        return _frame(self.case_rows(), ("case", "structure", "status", *self.config.metrics, *COUNT_COLUMNS))

    @lazy
    def branches(self) -> "DataFrame":
        """One row per branch of each reference."""
        return _frame(self.branch_rows(), ("case", *BRANCH_COLUMNS))

    def summary_rows(self, by: str | None = None) -> list[Row]:
        """The rows of `summary`, as dicts."""
        if by is not None:
            return [{by: group, **row} for group, part in self.groups(by).items() for row in part.summary_rows()]
        return [row | {"complete": self.complete} for row in summarise(self.records, self.config)]

    def summary(self, by: str | None = None) -> "DataFrame":
        """Per structure and `overall`, for each metric: mean, std, median, 95% interval, n and counts by status.

        `mean_scored` leaves out the rows with an empty mask. `by` names a group, such as a manifest's fold.
        """
        return _frame(self.summary_rows(by), SUMMARY_COLUMNS)

    @property
    def group_names(self) -> list[str]:
        return list(dict.fromkeys(name for record in self.records for name in record.groups))

    def groups(self, by: str) -> dict[str, "Results"]:
        if by not in self.group_names:
            known = f"Choose from {format_some(self.group_names)}." if self.group_names else "Give it in a manifest."
            raise InputError(f"the cases have no group {by!r}. {known}")
        members: dict[str, list[CaseRecord]] = {}
        for record in self.records:
            members.setdefault(record.groups.get(by, ""), []).append(record)
        return {group: Results(members[group], self.config, failures=self.failures) for group in sorted(members)}

    def branch_summary_rows(self) -> list[Row]:
        """The rows of `branch_summary`, as dicts."""
        names = self.config.branches if isinstance(self.config.branches, tuple) else ()
        branches, rows = self.branch_rows(), []
        for name in names:
            present = [row for row in branches if row["branch"] == name]
            detected = sum(row["detected"] for row in present)
            extra = sum(name in record.extra_labels for record in self.records)
            rows.append(
                {
                    "branch": name,
                    "present": len(present),
                    "detected": detected,
                    "missed": len(present) - detected,
                    "connected": sum(row["connected"] for row in present),
                    "other_label": sum(bool(row["found_as"]) for row in present),
                    "extra": extra,
                    "recall": ratio(detected, len(present)),
                    "precision": ratio(detected, detected + extra),
                    "f1": ratio(2 * detected, len(present) + detected + extra),
                }
            )
        return rows

    def branch_summary(self) -> "DataFrame":
        """For named branches: in how many cases each is present, missed or extra, with precision, recall and F1."""
        return _frame(self.branch_summary_rows(), ("branch",))

    def check_labels(self) -> "Results":
        """Refuse a config that matches no reference, which would give a table of zeros. Call it on a whole cohort."""
        config, rows = self.config, [row for record in self.records for row in record.rows.values()]
        found = {label for record in self.records for label in record.reference_labels} - {config.ignore_label}
        listed = format_some(sorted(found, key=lambda label: (isinstance(label, str), label)), 30)
        if config.structures and found and not any(row["tp"] + row["fn"] for row in rows):
            wanted = list(dict.fromkeys(label for labels in config.structures.values() for label in labels))
            raise InputError(
                f"{self._which_cases()}: the config's structures have the labels {format_some(wanted)}, but the "
                f"references hold only {listed}. Set structures to these values, or choose another preset."
            )
        names = (*config.branch_structures, *(config.trunk or ()))
        if not config.structures and (
            unknown := [name for name in names if not name.isdecimal() and name not in found]
        ):
            raise InputError(
                f"{self._which_cases()}: branches or trunk names {format_some(unknown)}, but the references hold "
                f"only {listed}. Give those names their labels under structures."
            )
        return self

    def _which_cases(self) -> str:
        return f"case{'s' if len(self.records) > 1 else ''} {format_some([each.name for each in self.records], 3)}"


def _frame(rows: list[Row], columns_if_empty: Iterable[str]) -> "DataFrame":
    import pandas as pd  # It takes half a second to import, and means need none of it.

    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=list(dict.fromkeys(columns_if_empty)))
