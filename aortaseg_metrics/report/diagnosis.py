"""From numbers to what is wrong, for each case and for the cohort."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from ..config import EvalConfig
from ..config.catalogue import DICE, metric_named
from ..config.metric_types import ratio
from ..errors import format_some
from ..results import Results
from ..scoring.record import WORST_POINT_COLUMNS, CaseRecord, Row
from .exhibit import Exhibit, exhibits_of
from .formats import counted, number
from .patterns import PATTERNS, Thresholds, ThresholdsLike, load_thresholds

_FROM_COUNTS = ("dice", "precision", "recall", "rvd")
_FROM_MASKS = ("hd95", "assd", "far_islands", "hd95_without_islands", "missing_slices")
_LISTED_STRUCTURES = 2
_RARE_SHARE = 0.1
_FOLLOWED_SHARE = 0.9


@dataclass(frozen=True)
class Finding:
    """One kind of failure, a key of `PATTERNS`, with the evidence for it and the cases that show it."""

    kind: str
    evidence: str
    cases: tuple[str, ...]

    @property
    def title(self) -> str:
        return PATTERNS[self.kind].title

    @property
    def advice(self) -> str:
        return PATTERNS[self.kind].advice

    def __str__(self) -> str:
        return f"{self.title}. {self.evidence} {self.advice}"


class Diagnosis(NamedTuple):
    """`cases` follows the order of the records. `unchecked` counts, by kind, the cases that lacked its metric."""

    cohort: list[Finding]
    cases: list[list[Finding]]
    unchecked: dict[str, int]


@dataclass(frozen=True)
class _Sign:
    """A pattern met in one structure, or in the case as a whole."""

    kind: str
    structure: str | None = None
    values: Mapping[str, float] = field(default_factory=dict)
    remark: str = ""


def diagnose(
    results: Results, thresholds: ThresholdsLike = None, *, exhibits: Sequence[Exhibit] | None = None
) -> Diagnosis:
    """Check each case against `PATTERNS`. The few that kept their masks are measured for what their rows lack."""
    limits = load_thresholds(thresholds)
    measured = {id(each.record): each for each in (exhibits_of(results) if exhibits is None else exhibits)}
    rated = {record.name: record for record in results.raters.records} if results.raters else {}
    widened = results.with_metrics(_FROM_COUNTS)
    several = len(results.structures) > 1
    signs, unchecked = [], Counter[str]()
    for original, record in zip(results.records, widened.records, strict=True):
        exhibit = measured.get(id(original))
        rows = {name: _remeasured(row, exhibit, name) for name, row in record.rows.items()}
        found = list(_case_signs(record, rows, exhibit, results.config, limits))
        lost_branch = not several and any(sign.kind == "small_vessels_ignored" for sign in found)
        high_mm = max(limits.high_hd95_mm, limits.high_hd95_voxels * max(record.spacing or [0]))
        for name, row in rows.items():
            rater = rated[record.name].row(name) if record.name in rated else {}
            found += _structure_signs(name, row, rater, limits, high_mm, lost_branch)
        signs.append(found)
        scored = [row for row in rows.values() if row["status"] == "scored"]
        unchecked.update(
            kind for kind, each in PATTERNS.items() if each.needs and any(each.needs not in row for row in scored)
        )

    cases = [
        [
            Finding(kind, _case_evidence(own, several), (record.name,))
            for kind in PATTERNS
            if (own := [sign for sign in found if sign.kind == kind])
        ]
        for record, found in zip(results.records, signs, strict=True)
    ]
    return Diagnosis(_cohort_findings(results, signs, unchecked), cases, dict(unchecked))


def _remeasured(row: Row, exhibit: Exhibit | None, structure: str) -> Row:
    if exhibit is None or row["status"] != "scored":
        return row
    pair = exhibit.pairs[structure]
    lacking = [metric_named(name) for name in _FROM_MASKS if name not in row]
    row = row | {each.name: each.of(pair) for each in lacking if pair.grid.array_spacing or not each.needs_spacing}
    if "hd95" in row and WORST_POINT_COLUMNS[0] not in row and pair.distances.worst_voxel:
        row |= zip(WORST_POINT_COLUMNS, pair.grid.world_mm(pair.distances.worst_voxel), strict=True)
    return row


def _structure_signs(
    name: str, row: Row, rater: Row, limits: Thresholds, high_mm: float, lost_branch: bool
) -> Iterator[_Sign]:
    def sign(kind: str, *metrics: str, remark: str = "") -> _Sign:
        return _Sign(kind, name, {metric: row[metric] for metric in metrics if metric in row}, remark)

    if row["status"] == "missed":
        yield sign("under_segmentation", remark="missed altogether")
    elif row["status"] == "spurious":
        yield sign("over_segmentation", remark="predicted, but not in the reference")
    if row["status"] != "scored":
        return

    good, far = row["dice"] >= limits.good_dice, row.get("hd95", 0) > high_mm
    low_recall, low_precision = row["recall"] < limits.low_recall, row["precision"] < limits.low_precision
    biased = abs(row["rvd"]) > limits.high_ravd
    inflated = row["recall"] >= limits.high_recall and low_precision and biased
    if not good and (far or "hd95" not in row):
        if low_recall and low_precision and not biased:
            kind = "misplaced" if row["dice"] < limits.poor_dice else "rough_or_broken"
            yield sign(kind, "dice", "hd95", "recall", "precision")
        elif low_recall and (row["rvd"] < 0 or not low_precision):
            yield sign("under_segmentation", "dice", "hd95", "recall")
        elif low_precision:
            yield sign("over_segmentation", "dice", "hd95", "precision")
    elif biased and (good or not inflated):
        yield sign("volume_too_large" if row["rvd"] > 0 else "volume_too_small", "dice", "rvd")
    if inflated:
        yield sign("inflation", "recall", "precision", "rvd")

    if row.get("missing_slices"):
        yield sign("slice_breaks", remark=f"{counted(int(row['missing_slices']), 'slice')} left empty")
    if row.get("far_islands"):
        yield sign("stray_islands", "hd95", "hd95_without_islands", remark=counted(int(row["far_islands"]), "island"))
    # Islands and a lost branch have their own findings, which explain the distance better.
    if good and far and row.get("hd95_without_islands", math.inf) > high_mm:
        assd = row.get("assd", math.inf)
        local = assd <= limits.low_assd_share * row["hd95"]
        if local and lost_branch:
            return
        if not local or assd > limits.low_assd_mm:
            yield sign("rough_or_broken", "dice", "hd95", "assd")
        else:
            place = ", ".join(f"{row[column]:.0f}" for column in WORST_POINT_COLUMNS if column in row)
            second = f" (second rater's HD95 {number(rater['hd95'], 'hd95')} mm)" if "hd95" in rater else ""
            yield sign("local_outlier", "dice", "assd", "hd95", remark=f"worst point at ({place}) mm{second}")


def _case_signs(
    record: CaseRecord, rows: Mapping[str, Row], exhibit: Exhibit | None, config: EvalConfig, limits: Thresholds
) -> Iterator[_Sign]:
    if any(row["status"] == "diverged" for row in rows.values()):
        yield _Sign("diverged", remark="the prediction holds NaN")
    branches = record.branches
    missed = [branch for branch in branches if not branch["detected"]]
    if missed and (rate := 1 - len(missed) / len(branches)) < limits.low_branch_rate:
        metric, dice = _trunk_dice(record, exhibit, config)
        if dice >= limits.good_dice:
            faults = _branch_faults(missed, exhibit.arch_branches() if exhibit else set())
            total = counted(len(branches), "branch", "branches")
            remark = f"the aorta is good ({_measurement(metric, dice)}), but {faults}: {len(missed)} of its {total}"
            yield _Sign("small_vessels_ignored", None, {metric: dice, "branch_detection_rate": rate}, remark)
    if broken := [branch["branch"] for branch in branches if branch["detected"] and not branch["connected"]]:
        yield _Sign("rough_or_broken", remark=f"found but cut off from the trunk: {format_some(broken, 6)}")


def _branch_faults(missed: Sequence[Row], arch: set[str]) -> str:
    """A branch that is followed all along still fails when it is flooded, or drawn as a thread."""
    followed = [row["branch"] for row in missed if row["centreline_found"] >= _FOLLOWED_SHARE]
    lacking = [row["branch"] for row in missed if row["branch"] not in followed]
    at_arch, rest = [name for name in lacking if name in arch], [name for name in lacking if name not in arch]
    lacks = [f"{counted(len(at_arch), 'arch vessel')} ({format_some(at_arch, 6)})"] if at_arch else []
    lacks += [format_some(rest, 6)] if rest else []
    faults = [f"lacks {' and '.join(lacks)}"] if lacks else []
    faults += [f"gets the width of {format_some(followed, 6)} wrong"] if followed else []
    return " and ".join(faults)


def _trunk_dice(record: CaseRecord, exhibit: Exhibit | None, config: EvalConfig) -> tuple[str, float]:
    """Where the trunk was not measured alone, the Dice of the structures that hold it, with their counts pooled."""
    if "trunk_dice" in record.ratios:
        return "trunk_dice", ratio(*record.ratios["trunk_dice"])
    if exhibit and (trunk := exhibit.measured.part("trunk")):
        return "trunk_dice", DICE.of(trunk)
    names = [name for name in config.trunk or () if name in record.rows]
    rows = [record.rows[name] for name in names or record.rows if name not in config.branch_structures]
    tp, errors = sum(row["tp"] for row in rows), sum(row["fp"] + row["fn"] for row in rows)
    return "dice", ratio(2 * tp, 2 * tp + errors)


def _measurement(name: str, value: float) -> str:
    if name == "rvd":
        return f"volume {value:+.0%}".replace("-", "−")
    metric = metric_named(name)
    titles = {"trunk_dice": "trunk Dice", "branch_detection_rate": "branch rate"}
    title = titles.get(name, name if name in ("precision", "recall") else metric.title)
    return f"{title} {number(value, name)} {metric.unit}".rstrip()


def _case_evidence(signs: Sequence[_Sign], several: bool) -> str:
    """Structures with the same evidence share a sentence, and only the worst few get one."""
    sentences: dict[str, list[str]] = {}
    for sign in sorted(
        signs,
        key=lambda sign: (sign.values.get("dice", 0), sign.values.get("precision", 0), -sign.values.get("hd95", 0)),
    ):
        values = [] if sign.structure is None else [_measurement(*item) for item in sign.values.items()]
        names = sentences.setdefault(", ".join(filter(None, [sign.remark, *values])), [])
        names += [sign.structure] if several and sign.structure is not None else []
    parts = [
        f"{_subject(names)}: {text}." if names else f"{text[0].upper()}{text[1:]}." for text, names in sentences.items()
    ]
    if rest := [name for names in list(sentences.values())[_LISTED_STRUCTURES:] for name in names]:
        parts[_LISTED_STRUCTURES:] = [f"Also {format_some(rest, 3)}."]
    return " ".join(parts)


def _subject(names: Sequence[str]) -> str:
    """A bare number would read as a measurement."""
    return f"Label{'s' * (len(names) > 1)} " * names[0].isdecimal() + format_some(names, 6)


def _cohort_findings(results: Results, signs: Sequence[Sequence[_Sign]], unchecked: Counter[str]) -> list[Finding]:
    records, findings = results.records, []
    rows = [row for record in records for row in record.rows.values()]
    if any(row["tp"] for row in rows) and not any(row["fp"] or row["fn"] for row in rows):
        evidence = f"Not one voxel differs in {counted(len(records), 'case')}."
        findings.append(Finding("self_comparison", evidence, tuple(record.name for record in records)))
    for kind in PATTERNS:
        by_case = [(record, [s for s in own if s.kind == kind]) for record, own in zip(records, signs, strict=True)]
        names = tuple(record.name for record, own in sorted(by_case, key=lambda item: item[0].quality()) if own)
        if not names:
            continue
        found = [sign for _, own in by_case for sign in own]
        checked = max(len(names), len(records) - unchecked[kind])
        sentences = [f"In {len(names)} of {counted(checked, 'case')}{' checked' if unchecked[kind] else ''}."]
        if len(records) == 1:
            sentences.clear()
        if len(names) == 1:
            sentences.append(_case_evidence(found, len(results.structures) > 1))
        else:
            sentences += _in_common(kind, found, results)
        findings.append(Finding(kind, " ".join(sentences), names))
    # The gravest first, except that what few cases show comes after what many do.
    return sorted(findings, key=lambda finding: len(finding.cases) < _RARE_SHARE * len(records))


def _in_common(kind: str, signs: Sequence[_Sign], results: Results) -> list[str]:
    sentences = []
    values: dict[str, list[float]] = {}
    for sign in signs:
        for name, value in sign.values.items():
            values.setdefault(name, []).append(value)
    if values:
        sentences.append(f"Median there: {', '.join(_measurement(k, median(v)) for k, v in values.items())}.")
    unmeasured = sum(not sign.values for sign in signs)
    what = {"under_segmentation": "Missed altogether", "over_segmentation": "Not in the reference"}
    if unmeasured and kind in what:
        sentences.append(f"{what[kind]}: {counted(unmeasured, 'structure')}.")
    if unmeasured and kind == "rough_or_broken":
        sentences.append(f"A branch is cut off in {counted(unmeasured, 'case')}.")
    places = Counter(sign.structure for sign in signs if sign.structure is not None and len(results.structures) > 1)
    if kind == "small_vessels_ignored":
        places = Counter({row["branch"]: row["missed"] for row in results.branch_summary_rows() if row["missed"]})
    if places:
        commonest = (f"{name} ({counted(count, 'case')})" for name, count in places.most_common(3))
        sentences.append(f"Structures most often affected: {', '.join(commonest)}.")
    return sentences
