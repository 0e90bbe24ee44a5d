"""Vessels that are missed, cut off, lost beyond their origin or drawn at the wrong width."""

import math
from collections.abc import Iterator, Sequence

from ..engine.components import components
from ..engine.masks import Mask
from ..scoring.record import CaseRecord, Row
from ..scoring.reference_tree import Branch
from ..wording import counted
from .cause import BRANCH_WEIGHT, Cause, names_words, sentence
from .ledger import Ledger
from .patterns import Thresholds
from .vessel_states import FAULTS, FOUND, state_of

# The kind of finding for each state of a branch.
KINDS = dict(zip(FAULTS, ("vessels_missed", "vessels_cut_off", "vessels_lost"), strict=True))
# A branch that is not detected although this much of its centreline is predicted is a flood or a thread.
_FOLLOWED_SHARE = 0.9
_ABSENT_SHARE = 0.1
# A faulty wall is still the cause if less than this is lost of the stretches that are wide enough to survive it.
_EXCUSED_MM = 10.0


def kind_of(row: Row) -> str:
    """The finding for a faulty branch."""
    followed = not row["detected"] and row["centreline_found"] >= _FOLLOWED_SHARE
    return "vessels_misdrawn" if followed else KINDS[state_of(row)]


def worth_telling(rows: Sequence[Row], limits: Thresholds) -> list[Row]:
    """The faulty branches, unless enough are sound."""
    faulty = [row for row in rows if state_of(row) != FOUND]
    return faulty if faulty and 1 - len(faulty) / len(rows) < limits.low_branch_rate else []


def vessel_cause(kind: str, rows: Sequence[Row], total: int, dice_cost: float, labels: Sequence[str]) -> Cause:
    """`labels` are the structures that went with these branches, of which the case has `total`."""
    names = [row["branch"] for row in rows]
    words, several = names_words(names), len(rows) > 1
    lost_mm = sum(row.get("lost_mm", math.nan) for row in rows)
    text = {
        "vessels_missed": f"the prediction lacks {words}",
        "vessels_cut_off": f"{words} {'are' if several else 'is'} found, but not joined to the trunk",
        "vessels_lost": f"the prediction lacks {'part' if math.isnan(lost_mm) else f'{lost_mm:.0f} mm'} of {words}",
        "vessels_misdrawn": f"{words} {'are' if several else 'is'} followed, but far too wide or too thin",
    }[kind]
    text += f": {len(rows)} of {counted(total, 'branch', 'branches')}" * several
    others = [label for label in labels if label not in names]
    evidence = sentence(text) + (f" That leaves {names_words(others)} empty." if others else "")
    return Cause(kind, evidence, dice_cost + BRANCH_WEIGHT * len(rows) / total, tuple(names))


def empty_structures(record: CaseRecord) -> list[str]:
    return [name for name, row in record.rows.items() if row["status"] == "missed"]


def faulty_branches(ledger: Ledger) -> Iterator[Cause]:
    """Those that no earlier cause has restored, and that a fault of the whole wall does not explain."""
    if not ledger.record.ratios and ledger.whole.fn and ledger.grid.array_spacing and ledger.deep.missed:
        ledger.branch_rows = ledger.matched_branches()  # No metric looked for them.
    if not (rows := worth_telling(ledger.branch_rows, ledger.limits)) or not (match := ledger.measured.branches):
        return
    branches, total, shape = match.reference.branches, len(ledger.branch_rows), ledger.grid.shape
    faulty = {row["branch"] for row in rows}
    by_kind: dict[str | None, list[Row]] = {}
    for row in rows:
        branch = branches[row["branch"]]
        if _is_the_walls_doing(row, branch, ledger):
            by_kind.setdefault(None, []).append(row)
        elif kind_of(row) != "vessels_cut_off" or branch.parent not in faulty:
            by_kind.setdefault(kind_of(row), []).append(row)
    references = {name: ledger.pairs[name].reference for name in empty_structures(ledger.record)}
    for kind, own in by_kind.items():
        voxels = Mask.union([_errors_of(kind_of(row), branches[row["branch"]], ledger) for row in own], shape)
        labels = [name for name, mask in references.items() if 2 * (mask & voxels).count > mask.count]
        cost = ledger.claim(Mask.union([voxels, *(references[name] for name in labels)], shape))
        if kind:
            yield vessel_cause(kind, own, total, cost, labels)
        else:
            ledger.affected_branches, ledger.affected_cost = [row["branch"] for row in own], cost


def _errors_of(kind: str, branch: Branch, ledger: Ledger) -> Mask:
    missed = ledger.missed & branch.mask.dilated(ledger.tolerance)
    if kind != "vessels_misdrawn":
        return missed
    extra = ledger.extra
    return (
        missed | (extra & branch.neighbourhood) | components(extra & ledger.deep.extra).touching(branch.neighbourhood)
    )


def _is_the_walls_doing(row: Row, branch: Branch, ledger: Ledger) -> bool:
    """A faulty wall explains a wrong width, and the loss of what is too thin to survive it."""
    wall, line = ledger.wall, branch.centreline
    if not wall.erosion_depth_mm or kind_of(row) == "vessels_misdrawn":
        return bool(wall.kind) and kind_of(row) == "vessels_misdrawn"
    if wall.kind == "wall_rough" and row["centreline_found"] < _ABSENT_SHARE:
        return False
    wide = line.radii_mm > wall.erosion_depth_mm + min(ledger.grid.spacing) / 2
    return bool(line.lengths_mm[wide & ~ledger.whole.prediction.contains(line.voxels)].sum() < _EXCUSED_MM)
