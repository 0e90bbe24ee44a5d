"""A prediction under repair: the errors that no cause has claimed yet, and what each repair wins."""

from collections.abc import Mapping, Sized
from dataclasses import replace
from typing import NamedTuple

from ..config.catalogue import DICE
from ..config.metric_types import mean_of
from ..engine.lazy import lazy
from ..engine.masks import Mask
from ..scoring.branch_match import BranchMatch
from ..scoring.measured import MeasuredCase
from ..scoring.record import CaseRecord, Row
from .cause import BRANCH_WEIGHT
from .patterns import Thresholds
from .vessel_states import FOUND, state_of
from .wall import Wall, wall_of

# An error is deep beyond the tolerance plus this many times the wall's median distance. So a poor wall raises the bar.
_USUAL_DISTANCES = 2


class DeepErrors(NamedTuple):
    """Errors that reach beyond the wall's, each with its shallow base. `steps` is that depth in voxels."""

    missed: Mask
    extra: Mask
    steps: list[int]


class Ledger:
    """The causes of one case work on this in turn.

    Attributes:
        pairs, whole: each structure and their union, with the repairs so far.
        branch_rows: what becomes of each branch with those repairs.
        claimed: the voxels that were filled in or erased.
        affected_branches, affected_cost: the branches that a faulty wall took with it, which its finding tells.
        closed: a cause has explained all that was left.
    """

    def __init__(self, record: CaseRecord, measured: MeasuredCase, limits: Thresholds) -> None:
        self.record, self.measured, self.limits, self.grid = record, measured, limits, measured.grid
        self.pairs, self.whole = measured.pairs, measured.whole
        self.branch_rows: list[Row] = record.branches
        self.claimed = Mask.empty(self.grid.shape)
        self.affected_branches: list[str] = []
        self.affected_cost = 0.0
        self.closed = False
        self._scored = [name for name, pair in self.pairs.items() if pair.status != "absent"]

    @property
    def missed(self) -> Mask:
        return self.whole.reference - self.whole.prediction

    @property
    def extra(self) -> Mask:
        return self.whole.prediction - self.whole.reference

    def steps(self, mm: float) -> list[int]:
        """How many voxels fit in this distance along each axis, and at least one."""
        return [max(1, int(mm / step + 1e-3)) for step in self.grid.spacing]

    @lazy
    def tolerance(self) -> list[int]:
        """In voxels along each axis, so that thick slices excuse nothing within the plane."""
        return [max(1, int(self.limits.tolerance_mm(step) / step + 1e-3)) for step in self.grid.spacing]

    @lazy
    def deep(self) -> DeepErrors:
        """Found once, after any shift or flip is undone. Later repairs do not shrink them."""
        whole, steps = self.whole, self.tolerance
        sides = (self.missed, whole.prediction), (self.extra, whole.reference)
        cores = [beyond(errors, other, steps) for errors, other in sides]
        if any(cores) and whole.tp:
            usual_mm = min(side.percentile(50, "higher") for side in whole.distances[:2])
            steps = [
                own + int(_USUAL_DISTANCES * usual_mm / mm) for own, mm in zip(steps, self.grid.spacing, strict=True)
            ]
            cores = [beyond(core, other, steps) for core, (_, other) in zip(cores, sides, strict=True)]
        missed, extra = (errors & core.dilated(steps) for core, (errors, _) in zip(cores, sides, strict=True))
        return DeepErrors(missed, extra, steps)

    @lazy
    def wall(self) -> Wall:
        """Measured when first needed, where no local cause is at work: neither a leak nor a repair counts."""
        return wall_of(self.whole, self.claimed | self.deep.missed | self.deep.extra, self.limits)

    def repair(self, predicted: Mapping[str, Mask], *, rematch: bool = False) -> float:
        """Replace these structures' predictions, and return the cost of what was wrong with them.

        Args:
            rematch: match the faulty branches again, so that those which the repair restores are charged to it.
        """
        before, pair_of = self._loss(self.faulty_branches()), self.measured.pair_of
        self.pairs = self.pairs | {name: pair_of(mask, self.pairs[name].reference) for name, mask in predicted.items()}
        if predicted:
            union = Mask.union([pair.prediction for pair in self.pairs.values()], self.grid.shape)
            self.whole = pair_of(union, self.whole.reference)
        if rematch and (faulty := self.faulty_branches()):
            again = {row["branch"]: row for row in self.matched_branches(tuple(row["branch"] for row in faulty))}
            self.branch_rows = [again.get(row["branch"], row) for row in self.branch_rows]
        return max(0.0, before - self._loss(self.faulty_branches()))

    def claim(self, voxels: Mask, *, rematch: bool = False) -> float:
        """Make the prediction right in these voxels, and return what they cost."""
        self.claimed |= voxels
        touched = {name: (pair, pair.reference & voxels) for name, pair in self.pairs.items()}
        predicted = {
            name: (pair.prediction - voxels) | true
            for name, (pair, true) in touched.items()
            if true or pair.prediction & voxels
        }
        return self.repair(predicted, rematch=rematch)

    def claim_all(self, branches: Sized) -> float:
        """Leave nothing to later causes, and return the cost of the voxels left and of these branches."""
        self.closed = True
        return self._loss(branches)

    def matched_branches(self, names: tuple[str, ...] = ()) -> list[Row]:
        """The rows of these branches, or of all, for the prediction as it is now."""
        if (match := self.measured.branches) is None:
            return []
        # The origins' errors are costly, and no cause reads them.
        scene = replace(match.scene, config=match.scene.config.model_copy(update={"metrics": ()}))
        tree = replace(match.reference, order=names or match.reference.order)
        return BranchMatch(tree, self.pairs, self.whole, scene).rows

    def faulty_branches(self) -> list[Row]:
        return [row for row in self.branch_rows if state_of(row) != FOUND]

    def _loss(self, branches: Sized) -> float:
        pairs = [self.pairs[name] for name in self._scored]
        dice = mean_of([DICE.of(pair) if pair.status != "absent" else 1.0 for pair in pairs])
        return 1 - dice + BRANCH_WEIGHT * len(branches) / max(1, len(self.branch_rows))


def beyond(voxels: Mask, other: Mask, steps: list[int]) -> Mask:
    """The part of `voxels` with nothing of `other` within these steps along the axes."""
    # Most errors touch the other mask, and growing the few that do not is far cheaper than growing all of it.
    voxels = voxels and voxels - other.dilated()
    return voxels and voxels - (other & voxels.dilated(steps)).dilated(steps)
