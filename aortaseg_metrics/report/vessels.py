"""What became of each vessel: in one case, and by name over the cohort."""

from collections import Counter

from ..config import EvalConfig
from ..results import Results
from ..scoring.record import CaseRecord, Row
from ..scoring.recording import METHODS
from .formats import Table, counted, number, vessel_words

FOUND = "found"
FAULTS = ("missed", "cut off", "lost further on")


def state_of(branch: Row) -> str:
    """`FOUND`, or the gravest of its `FAULTS`. Format 1 did not record how far a branch was followed."""
    passed = branch["detected"], branch["connected"], branch.get("complete", True)
    return next((fault for fault, test in zip(FAULTS, passed, strict=True) if not test), FOUND)


def split_has_changed(record: CaseRecord, config: EvalConfig) -> bool:
    """Whether another version of the split found the record's branches, which today's need not find again."""
    found = config.branch_source == "found" and bool(record.branches or record.unassigned_voxels)
    return found and record.methods.get("split") != METHODS["split"]


def faults_of(record: CaseRecord) -> dict[str, list[str]]:
    """For each fault that the case shows, its vessels."""
    names = {fault: [row["branch"] for row in record.branches if state_of(row) == fault] for fault in FAULTS}
    return {fault: own for fault, own in names.items() if own}


def states_by_vessel(results: Results) -> dict[str, Counter[str]]:
    """For each named vessel that some reference has, from the root down: in how many cases it had each state."""
    states = {name: Counter[str]() for name in results.vessel_rates}
    for record in results.records:
        for row in record.branches:
            if row["branch"] in states:
                states[row["branch"]][state_of(row)] += 1
    return states


def vessel_sentences(results: Results) -> list[str]:
    """Such as `The left renal artery was missed in 5 of 40 cases.`, from the vessel that is missed most often."""
    faulty = {name: states for name, states in states_by_vessel(results).items() if states[FOUND] < states.total()}
    sentences = []
    for name, states in sorted(faulty.items(), key=lambda item: [-item[1][fault] for fault in FAULTS]):
        first, *rest = (f"{fault} in {states[fault]}" for fault in FAULTS if states[fault])
        words = vessel_words(name)
        subject = f"Label {name}" if name.isdecimal() else words if words == name else words.capitalize()
        sentences.append(", ".join([f"{subject} was {first} of {counted(states.total(), 'case')}", *rest]) + ".")
    return sentences


def vessel_table(results: Results) -> Table | None:
    """None where no vessel has a name."""
    if not (by_vessel := states_by_vessel(results)):
        return None
    measured = all("complete" in row for record in results.records for row in record.branches)
    faults = FAULTS if measured else FAULTS[:2]
    rows = [
        [
            name,
            number(results.vessel_rates[name], "branch_detection_rate"),
            *(f"{states[fault]} of {states.total()}" for fault in faults),
        ]
        for name, states in by_vessel.items()
    ]
    caption = "Each named vessel, in the cases whose reference has it. Cut off: detected, but not joined to the trunk."
    caption += " Lost further on: joined, but not followed to its end." * measured
    return Table(["Vessel", "Detection rate", *map(str.capitalize, faults)], rows, caption)


def unassigned_words(record: CaseRecord) -> str:
    """Such as `2 parts (35 voxels)`."""
    return f"{counted(record.unassigned_parts, 'part')} ({counted(record.unassigned_voxels, 'voxel')})"
