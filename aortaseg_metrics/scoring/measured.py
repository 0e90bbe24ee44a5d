"""One case under one config. Each thing is measured when a metric or a picture first asks for it, and once."""

from ..config import EvalConfig
from ..config.catalogue import SEGMENTS
from ..engine.lazy import lazy
from ..engine.masks import Mask
from .branch_match import BranchMatch
from .branch_sources import ReferenceAnatomy
from .case import Case, SoftRegion, structures_of
from .combined_score import ScoreFactors, score_factors
from .diameters import DiameterMatch, match_diameters
from .pair import Pair, Scene, SharedDistances, SoftOverlap
from .parts import segment_pairs, trunk_and_branches
from .reference_tree import reference_tree_of
from .trunk_match import reference_trunk_of


class MeasuredCase:
    """What every formula of the catalogue and every picture of the report reads.

    Attributes:
        structures: the config's structures, after clean-up and without the ignored voxels.
        scene: the grid and settings that all its pairs share.
    """

    def __init__(self, case: Case, config: EvalConfig, shared: SharedDistances | None = None) -> None:
        self.case, self.config, self.grid = case, config, case.grid
        self.structures = structures_of(case, config)
        self.scene = Scene(case.grid, config, self.structures.ignored, case.diverged, shared)

    def pair_of(self, prediction: Mask, reference: Mask) -> Pair:
        """Any two masks on this case's grid."""
        return Pair(prediction, reference, self.scene)

    @lazy
    def pairs(self) -> dict[str, Pair]:
        """One for each row of the results."""
        soft = self._soft_overlaps()
        return {
            name: Pair(each.prediction, each.reference, self.scene, name, soft.get(name))
            for name, each in self.structures.scored.items()
        }

    @lazy
    def whole(self) -> Pair:
        """The union of all predicted structures against the union of all the reference's."""
        pairs, shape = list(self.pairs.values()), self.grid.shape
        if len(pairs) == 1:
            return pairs[0]
        prediction = Mask.union([pair.prediction for pair in pairs], shape)
        return self.pair_of(prediction, Mask.union([pair.reference for pair in pairs], shape))

    @lazy
    def anatomy(self) -> ReferenceAnatomy:
        """What the reference is: its split, with the trunk's course and segments, whatever the source of branches."""
        references = {name: each.reference for name, each in self.structures.named.items()}
        return ReferenceAnatomy(references, self.grid, self.config)

    @lazy
    def branches(self) -> BranchMatch | None:
        """The prediction against the reference's branches. None under `branches: none`."""
        if self.config.branch_source == "none":
            return None
        return BranchMatch(reference_tree_of(self.anatomy), self.pairs, self.whole, self.scene)

    @lazy
    def diameters(self) -> DiameterMatch | None:
        """Both masks' diameters along the reference's trunk. None for a mask that is no vessel, or has no spacing."""
        return match_diameters(self.anatomy, self.whole, self.case.name)

    def part(self, name: str) -> Pair | None:
        """`trunk`, `branches` or a segment by itself. None where the reference has no such part."""
        return (self._segments if name in SEGMENTS else self._trunk_and_branches).get(name)

    @lazy
    def _trunk_and_branches(self) -> dict[str, Pair]:
        return trunk_and_branches(self.branches) if self.branches else {}

    @lazy
    def _segments(self) -> dict[str, Pair]:
        trunk = self.part("trunk")
        return segment_pairs(trunk, self.anatomy.segments) if trunk else {}

    @lazy
    def score_factors(self) -> ScoreFactors:
        """Their product is the score."""
        trunk = reference_trunk_of(self.anatomy)
        errors = trunk.errors_of(self.whole.prediction) if trunk else None
        return score_factors(self.pairs, errors, self.branches, self.config, diverged=self.case.diverged)

    def _soft_overlaps(self) -> dict[str, SoftOverlap]:
        if self.case.soft is None or "soft_dice" not in self.config.metrics:
            return {}
        scored, ignored = self.structures.scored, self.scene.ignored or Mask.empty(self.grid.shape)
        regions = [
            SoftRegion(each.prediction_labels, within)
            for each in scored.values()
            for within in (each.reference, None, ignored)
        ]
        sums = self.case.soft(regions)
        return {
            name: SoftOverlap(inside, total - left_out)
            for name, inside, total, left_out in zip(scored, sums[::3], sums[1::3], sums[2::3], strict=True)
        }
