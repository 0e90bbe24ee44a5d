"""A case that kept its masks, measured again for its pictures and for the place of its errors."""

import numpy as np
from numpy.typing import NDArray

from ..config import EvalConfig
from ..engine.components import components
from ..engine.grid import Floats
from ..engine.lazy import lazy
from ..engine.masks import Mask
from ..engine.nearest import nearest_distances
from ..engine.surfaces import surface_of
from ..errors import InputError
from ..results import Results
from ..scoring.branch_match import BranchMatch
from ..scoring.measured import MeasuredCase
from ..scoring.pair import Pair
from ..scoring.record import PICTURED_CASES, CaseRecord
from .views import View, box_around, mask_affine, middle_of, views_of

# This far below the top of an arch, an axial slab cuts the aorta twice, in limbs farther apart than two lumens are.
_BELOW_ARCH_MM = (42.0, 52.0)
_LIMBS_APART_MM = 35.0


class Exhibit:
    def __init__(self, record: CaseRecord, config: EvalConfig) -> None:
        if record.masks is None:
            raise InputError(
                f"case {record.name}: its masks were not kept, since only the {PICTURED_CASES} worst cases keep "
                "theirs. Score it alone with evaluate_case, and draw that record."
            )
        self.record, self.config, self.case, self.grid = record, config, record.masks, record.masks.grid
        self.measured = MeasuredCase(self.case, config)
        self.pairs, self.prediction, self.reference = (
            self.measured.pairs,
            self.measured.whole.prediction,
            self.measured.whole.reference,
        )

    @lazy
    def views(self) -> list[View]:
        return views_of(self.grid, box_around(self.prediction | self.reference, self.grid))

    @lazy
    def regions(self) -> dict[str, Mask]:
        """Every voxel of either mask, by what became of it."""
        both = self.prediction & self.reference
        differing = [(p.prediction | p.reference) - (p.prediction & p.reference) for p in self.pairs.values()]
        confused = both & Mask.union(differing, self.grid.shape)
        missed, extra = self.reference - both, self.prediction - both
        return {"agreement": both - confused, "missed": missed, "extra": extra, "wrong label": confused}

    @lazy
    def match(self) -> BranchMatch | None:
        return self.measured.branches if self.record.branches else None

    @lazy
    def missed_branches(self) -> dict[str, Mask]:
        branches = self.match.reference.branches if self.match else {}
        names = [row["branch"] for row in self.record.branches if not row["detected"]]
        return {name: branches[name].mask for name in names if name in branches}

    @lazy
    def measurable(self) -> dict[str, Pair]:
        """The structures that have surface distances in mm, from the largest HD95 down."""
        scored = [item for item in self.pairs.items() if item[1].status == "scored" and self.grid.array_spacing]
        return dict(sorted(scored, key=lambda item: (-item[1].hausdorff(95), -item[1].hausdorff(100))))

    @lazy
    def surface_points(self) -> tuple[NDArray[np.int32], Floats]:
        """The surface voxels of both masks of each measurable structure, and how far each is from the other mask."""
        voxels, distances = [], []
        for pair in self.measurable.values():
            surfaces = [
                surface_of(mask, self.grid, self.config.neighbourhood, self.measured.scene.ignored)
                for mask in (pair.prediction, pair.reference)
            ]
            for own, other in (surfaces, surfaces[::-1]):
                voxels.append(own.voxels())
                distances.append(nearest_distances(own, other, self.grid.spacing))
        return np.concatenate(voxels), np.concatenate(distances)

    @lazy
    def worst_point(self) -> tuple[tuple[float, float, float], float] | None:
        """The mask index of the largest surface distance, and that distance."""
        points = [
            (pair.distances.worst_voxel, float(max(side.values[-1] for side in pair.distances[:2])))
            for pair in self.measurable.values()
            if pair.distances.worst_voxel
        ]
        return max(points, key=lambda point: point[1], default=None)

    def focus(self) -> tuple[str, NDArray[np.int64]]:
        """What slices should pass through, in words and as a mask index."""
        if self.missed_branches:
            return "a missed branch", middle_of(max(self.missed_branches.values(), key=lambda mask: mask.count))
        if self.worst_point:
            return "the worst point", np.clip(self.worst_point[0], 0, None).astype(np.int64)
        errors = max(list(self.regions.values())[1:], key=lambda mask: mask.count)
        if errors:
            return "the largest error", middle_of(components(errors).largest())
        return "the middle", middle_of(self.reference) if self.reference else np.array(self.grid.shape) // 2

    def arch_branches(self) -> set[str]:
        """The branches that leave the aortic arch, where an affine says which way is up and the arch is in view."""
        affine = mask_affine(self.grid)
        if affine is None or self.match is None or not (trunk := self.match.reference.trunk):
            return set()
        heights = trunk.voxels() @ affine[2, :3] + affine[2, 3]
        below = heights.max() - heights
        limbs = components(trunk.select((below > _BELOW_ARCH_MM[0]) & (below < _BELOW_ARCH_MM[1])))
        centres = [limbs.one(limb).voxels().mean(axis=0) for limb in np.argsort(-limbs.sizes())[:2]]
        if len(centres) < 2 or np.linalg.norm(affine[:3, :3] @ (centres[0] - centres[1])) < _LIMBS_APART_MM:
            return set()
        lowest = heights.max() - _BELOW_ARCH_MM[0]
        return {row["branch"] for row in self.record.branches if row["origin_z_mm"] > lowest}


def exhibits_of(results: Results) -> list[Exhibit]:
    """The worst cases that still have their masks. However many have, only a few are measured again."""
    holding = sorted((record for record in results.records if record.masks), key=CaseRecord.rank)
    return [Exhibit(record, results.config) for record in holding[:6]]
