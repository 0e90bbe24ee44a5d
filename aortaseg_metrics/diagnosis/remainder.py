"""What is left when the local causes are repaired: a fault of the wall, or else the last resort."""

from collections.abc import Iterator

import numpy as np

from ..config.catalogue import DICE
from ..scoring.pair import Pair
from ..scoring.record import Row
from .cause import Cause, names_words
from .last_resort import unexplained
from .ledger import Ledger
from .places import length_words, place_words

# A structure with less than this share of its voxels below its surface is one or two voxels thick.
_INNER_SHARE = 0.1


def wall_fault(ledger: Ledger) -> Iterator[Cause]:
    """A wall that is too far out, too far in or rough. It takes all the errors that are left."""
    wall, affected_branches = ledger.wall, ledger.affected_branches
    if wall.kind is None:
        return
    offset = length_words(wall.offset_mm, ledger.grid)
    if wall.kind == "wall_rough":
        evidence = f"It is off by {offset} on average, both ways, which leaves a Dice of {DICE.of(ledger.whole):.2f}."
    else:
        verb = "adds {:.0%} to" if wall.volume_change > 0 else "takes {:.0%} from"
        evidence = f"It is off by {offset} on average, which {verb.format(abs(wall.volume_change))} the volume."
    evidence += f" That affects {names_words(affected_branches)}." if affected_branches else ""
    yield Cause(wall.kind, evidence, ledger.affected_cost + ledger.claim_all(affected_branches))


def last_resort(ledger: Ledger) -> Iterator[Cause]:
    """Structures whose Dice is still low, or whose HD95 is still high, after all repairs."""
    high_mm = ledger.limits.tolerance_mm(max(ledger.grid.spacing))

    def row_of(name: str, pair: Pair) -> Row:
        row: Row = {"status": pair.status, "tp": pair.tp, "fp": pair.fp, "fn": pair.fn}
        doubtful = DICE.of(pair) < ledger.limits.good_dice or ledger.record.row(name).get("hd95", 0) > high_mm
        if doubtful and pair.status == "scored" and ledger.grid.array_spacing:
            row["hd95"] = pair.hausdorff(95)
            row["thin"] = (
                pair.reference.eroded(axes=ledger.grid.spatial_axes).count < _INNER_SHARE * pair.reference.count
            )
        return row

    def place_of(name: str) -> str:
        return place_words(ledger.measured, np.array(ledger.pairs[name].distances.worst_voxel))

    rows = {name: row_of(name, pair) for name, pair in ledger.pairs.items()}
    yield from unexplained(rows, ledger.limits, high_mm, place_of)
