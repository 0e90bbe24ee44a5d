"""When two validations' scores may be compared: under the same settings and methods, on the same cases."""

import hashlib
import math
import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from aortaseg_metrics.config import EvalConfig
from aortaseg_metrics.config.metric_types import CaseMetric
from aortaseg_metrics.results.summary import FEWEST_FOR_INTERVAL
from aortaseg_metrics.scoring.record import CaseRecord

from .epoch import Epoch
from .monitored import merit, metric_of

# The settings that only matter to metrics with one of these words in their name.
_NARROW_SETTINGS = {
    "nsd_tolerance_mm": ("nsd",),
    "island_distance_mm": ("island",),
    "slice_axis": ("slicewise",),
    "skeleton": ("cldice", "centreline"),
    **dict.fromkeys(("score_dice_weight", "score_tau_mm", "score_branch_weight"), ("score",)),
}
_BRANCH_SETTINGS = ("branches", "trunk", "branch_iou")


def changed_settings(key: str, before: EvalConfig, now: EvalConfig) -> list[str]:
    """In words, the differences that can move the monitored value."""
    reads_branches = isinstance(metric_of(key), CaseMetric)
    return [
        f"{name} was {old!r} and is {new!r}"
        for name, (old, new) in before.differences(now).items()
        if any(word in key for word in _NARROW_SETTINGS.get(name, ("",)))
        and (reads_branches or name not in _BRANCH_SETTINGS)
    ]


def changed_methods(key: str, before: Mapping[str, int], now: Mapping[str, int]) -> list[str]:
    """As `changed_settings`, for the versions of the score and of the split. A state of format 1 records none."""
    if not before:
        return ["they were scored by an earlier release"]
    matters = {"score": key == "score", "split": isinstance(metric_of(key), CaseMetric)}
    return [
        f"the {name} had version {before.get(name)} and has {version}"
        for name, version in now.items()
        if matters.get(name, True) and before.get(name) != version
    ]


@dataclass
class CaseSet:
    """What a validation ran on.

    Attributes:
        cases: each one's name and spacing, sorted.
        references: a digest of the references' sizes.
        varies: the references differ from one validation to the next, as random crops do.
    """

    cases: list[str]
    references: str
    varies: bool = False

    @staticmethod
    def of(records: Sequence[CaseRecord]) -> tuple["CaseSet", list[int]]:
        """The set, and for each of its cases the index of its record."""
        # Cases without a name are numbered as they come, and a shuffled loader gives them other numbers each time.
        numbered = {record.name for record in records} == set(map(str, range(len(records))))
        cases = [
            f"{'' if numbered else record.name} {'×'.join(f'{mm:.4g}' for mm in sorted(record.spacing or ()))}"
            for record in records
        ]
        sizes = [sum(row["tp"] + row["fn"] for row in record.rows.values()) for record in records]
        order = sorted(range(len(records)), key=lambda index: (cases[index], sizes[index]))
        digest = hashlib.sha256(" ".join(str(sizes[index]) for index in order).encode()).hexdigest()[:16]
        return CaseSet([cases[index] for index in order], digest), order

    def is_part_of(self, other: "CaseSet") -> bool:
        # A case's name only includes its folder while another file has the same name.
        own, others = (Counter(case.rpartition("/")[2] for case in each.cases) for each in (self, other))
        return own < others

    def difference_from(self, other: "CaseSet") -> str:
        own, others = ([case.rpartition(" ")[0] for case in each.cases] for each in (self, other))
        if len(own) != len(others):
            return f"{len(own)} case{'s' * (len(own) != 1)} in place of {len(others)}"
        return (
            "other cases" if own != others else "another spacing" if self.cases != other.cases else "other references"
        )


class CaseSets:
    """The sets of cases that a run has validated on. A set's number is its place in `known`."""

    def __init__(self, known: Iterable[CaseSet] = ()) -> None:
        self.known = list(known)
        self._new_in_a_row = 0  # A resume resets it, since a change of cases there is on purpose.

    def find(self, cases: CaseSet) -> int | None:
        """The number of the set that these cases are."""
        known = self.known
        if known and not known[-1].cases:  # Validations given as plain numbers are taken to be of these cases.
            known[-1] = cases
        alike = [number for number, each in enumerate(known) if each.cases == cases.cases]
        for number in sorted(alike, key=lambda each: known[each].references != cases.references):
            same = known[number].references == cases.references
            # References that differ between the first two validations on some cases are drawn at random.
            known[number].varies |= not same and self._new_in_a_row > 0 and number == len(known) - 1
            if same or known[number].varies:
                self._new_in_a_row = 0
                return number
        return None

    def add(self, cases: CaseSet) -> int:
        self.known.append(cases)
        self._new_in_a_row += 1
        return len(self.known) - 1

    def drop_transient(self, cases: CaseSet) -> int | None:
        """If every validation has new cases, as from a shuffled loader, forget the latest set and return its number."""
        if self._new_in_a_row < 2 or len(self.known[-1].cases) != len(cases.cases):
            return None
        self.known.pop()
        return len(self.known)

    def may_displace(self, key: str, entry: Epoch, best: Epoch) -> bool:
        """Whether the cases of `entry` choose from now on. They do, unless they are only some of those of `best`."""
        if entry.case_set is None or best.case_set is None:
            return True
        own, fuller = self.known[entry.case_set], self.known[best.case_set]
        if not own.is_part_of(fuller):
            return True
        # A run that drops a faulty case must not stay at an early epoch for good. On most of the cases, a lead beyond
        # the noise is enough.
        before = dict(zip(fuller.cases, best.by_case, strict=False))
        if len(before) < len(fuller.cases) or 2 * len(own.cases) <= len(before) or not entry.by_case:
            return False
        return lead_over(key, entry.by_case, [before.get(case, math.nan) for case in own.cases]).exceeds_noise


class Lead(NamedTuple):
    """By how much one epoch is better than another, with the half width of the paired t test's 95% interval."""

    mean: float
    margin: float
    cases: int

    @property
    def exceeds_noise(self) -> bool:
        return self.mean > self.margin


def lead_over(key: str, own: Sequence[float], others: Sequence[float]) -> Lead:
    """From each case's value in two epochs. A case without a finite value in both is left out."""
    from scipy.special import stdtrit  # Slow to import, and a run without per-case values needs none of it.

    differences = [merit(key, a) - merit(key, b) for a, b in zip(own, others, strict=True) if math.isfinite(a - b)]
    count = len(differences)
    if count < FEWEST_FOR_INTERVAL:
        return Lead(math.nan, math.nan, count)
    margin = float(stdtrit(count - 1, 0.975)) * statistics.stdev(differences) / math.sqrt(count)
    return Lead(statistics.fmean(differences), margin, count)
