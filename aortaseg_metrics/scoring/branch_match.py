"""One rule for every source of branches: which of a reference's branches does a prediction hold?"""

import math
from collections.abc import Callable
from typing import Any

from ..anatomy.tracing import share_inside
from ..config import EvalConfig
from ..config.catalogue import ASSD, DICE, HD95, IOU, Metric, Ratio
from ..engine.components import components
from ..engine.grid import Grid
from ..engine.lazy import lazy
from ..engine.masks import Mask
from .branch_sources import parts_of
from .case import Structures
from .reference_tree import Reach, nearer_to, reference_tree_of

BRANCH_COLUMNS = (
    "branch",
    "detected",
    "connected",
    "iou",
    "centreline_found",
    "breaks",
    "found_as",
    "length_mm",
    "diameter_mm",
    "origin_x_mm",
    "origin_y_mm",
    "origin_z_mm",
    "dice",
    "hd95",
    "assd",
)

# A vessel followed beyond the reference's end covers little of the neighbourhood's rim. A flood covers it all.
_FLOODED_RIM = 0.4
# A branch is connected when this share of what was found has a way to the trunk, which forgives a loose tip.
_JOINED_SHARE = 0.9


class BranchMatch:
    """A prediction against the branches of its reference. `pair_of` measures a predicted and a reference mask."""

    def __init__(
        self, structures: Structures, grid: Grid, config: EvalConfig, pair_of: Callable[[Mask, Mask], Any]
    ) -> None:
        self._grid, self._config, self._pair_of = grid, config, pair_of
        self._predicted = {name: each.prediction for name, each in structures.scored.items()}
        self._labelled = config.prediction_labels != "binary"
        self._by_label = self._labelled and isinstance(config.branches, tuple)
        self._foreground = Mask.union(self._predicted.values(), grid.shape)
        self.reference = reference_tree_of(
            {name: each.reference for name, each in structures.named.items()}, grid, config
        )

    @lazy
    def rows(self) -> list[dict[str, Any]]:
        reaches = self.reference.reach_of(self._foreground) if self.reference.branches else {}
        return [self._row(name, reaches[name]) for name in self.reference.order]

    def share(self, *columns: str) -> Ratio:
        """How many branches have all these columns true, and how many there are."""
        return sum(all(row[column] for column in columns) for row in self.rows), len(self.rows)

    def _row(self, name: str, reach: Reach) -> dict[str, Any]:
        branch, in_mm = self.reference.branches[name], self._grid.array_spacing is not None
        found = self._predicted[name] if self._by_label else reach.inside
        pair = self._pair_of(found, branch.mask)
        flooded = not self._by_label and (branch.rim & found).count > _FLOODED_RIM * branch.rim.count
        detected = IOU.of(pair) >= self._config.branch_iou and not flooded
        reached = (branch.attached & reach.inside).count
        joined = reached > 0 and (branch.attached & reach.joined).count >= _JOINED_SHARE * reached
        values = (
            name,
            detected,
            detected and (joined or not branch.attached),
            IOU.of(pair),
            share_inside(branch.centreline, found),
            max(0, reach.loose_pieces - branch.loose_pieces),
            self._other_label(name) if self._by_label and not detected else "",
            float(branch.centreline.lengths_mm.sum()) if in_mm else math.nan,
            branch.diameter_mm if in_mm else math.nan,
            *self._grid.world_mm(branch.origin_voxel),
            DICE.of(pair),
            *(metric.of(pair) if in_mm else math.nan for metric in (HD95, ASSD)),
        )
        return dict(zip(BRANCH_COLUMNS, values, strict=True))

    def _other_label(self, name: str) -> str:
        """The other branch's label under which this one would be detected, as when left and right are swapped."""
        mask = self.reference.branches[name].mask
        others = [other for other in self._config.branch_structures if self._predicted.get(other)]
        overlaps = {other: IOU.of(self._pair_of(self._predicted[other], mask)) for other in others}
        best = max(overlaps, key=overlaps.__getitem__, default="")
        return best if best and overlaps[best] >= self._config.branch_iou else ""

    @lazy
    def _parts(self) -> dict[str, Any]:
        trunk, shape = self.reference.trunk, self._grid.shape
        branches = Mask.union([branch.mask for branch in self.reference.branches.values()], shape)
        if self._by_label:
            predicted = parts_of(self._predicted, self._grid, self._config)
            in_trunk, in_branches = predicted.trunk, Mask.union(predicted.branches.values(), shape)
        else:
            outside = self._foreground - trunk - branches
            in_trunk = (self._foreground & trunk) | nearer_to(outside, trunk, branches, self._grid)
            in_branches = self._foreground - in_trunk
        return {"trunk": self._pair_of(in_trunk, trunk), "branches": self._pair_of(in_branches, branches)}

    def of_part(self, part: str, metric: Metric) -> Ratio:
        """A metric of the trunk or of all branches together, where the reference has that part."""
        if not (self.reference.trunk if part == "trunk" else self.reference.branches):
            return 0, 0
        value = metric.of(self._parts[part])
        return (0, 0) if math.isnan(value) else (value, 1)

    @property
    def extra_labels(self) -> list[str]:
        """The named branches that only the prediction has."""
        names = self._config.branch_structures if self._by_label else ()
        return [name for name in names if self._predicted.get(name) and name not in self.reference.branches]

    def extra_count(self) -> Ratio:
        """Predicted branches that lie mostly outside the reference and meet none of its branches."""
        if self._by_label:
            return len(self.extra_labels), 1
        if not (self.reference.trunk or self.reference.branches):
            return 0, 0
        shape, config = self._grid.shape, self._config
        known = Mask.union([branch.mask for branch in self.reference.branches.values()], shape)
        if self._labelled and isinstance(config.branches, dict):
            pieces = [components(self._predicted[name]) for name in config.branch_structures if name in self._predicted]
            return sum(int((each.overlaps(known) == 0).sum()) for each in pieces), 1
        found = parts_of({"": self._foreground}, self._grid, EvalConfig()).branches.values()
        return sum(not mask & known and 2 * (mask & self.reference.trunk).count < mask.count for mask in found), 1
