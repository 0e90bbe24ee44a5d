"""A prediction's diameters against its reference's.

Errors along the trunk are measured in the reference's planes, so the places agree. The largest diameter is each mask's
own, as `measure_aorta` gives it.
"""

import itertools
import logging
import math
from dataclasses import dataclass

import numpy as np

from ..anatomy.cache import references
from ..anatomy.diameters.profile import Profile, profile_of
from ..anatomy.diameters.rays import RayCaster
from ..anatomy.diameters.sections import Sections
from ..anatomy.graph import Flags
from ..engine.grid import Grid
from ..engine.lazy import lazy
from .branch_sources import ReferenceAnatomy
from .pair import Pair

# Only the first case without diameters is mentioned, since training meets it again in every epoch.
_unmeasured = itertools.count()


@dataclass(frozen=True)
class DiameterMatch:
    """The trunk of one case in both masks. Where the prediction is missing, its diameters are 0."""

    profile: Profile
    prediction: Sections
    grid: Grid
    whole: Pair
    is_identical: bool

    @lazy
    def own_profile(self) -> Profile | None:
        """The prediction, measured without the reference. None if it is no vessel."""
        return self.profile if self.is_identical else profile_of(self.whole.predicted_tree, self.grid)

    @property
    def reference(self) -> Sections:
        return self.profile.sections

    def largest_mm(self, segment: str | None = None) -> tuple[float, float]:
        """The longest chord of the reference and of the prediction. NaN for a segment that is not in view."""
        chosen = self._in(segment)
        if not chosen.any():
            return math.nan, math.nan
        if segment is not None:
            predicted = self.prediction.chords_mm[chosen].max()
        else:
            predicted = self.own_profile.sections.chords_mm.max() if self.own_profile else 0.0
        return float(self.reference.chords_mm[chosen].max()), float(predicted)

    def largest_error_mm(self, segment: str | None = None) -> float:
        reference, prediction = self.largest_mm(segment)
        return abs(prediction - reference)

    def mean_error_mm(self, segment: str | None = None) -> float:
        errors = np.abs(self.prediction.diameters_mm - self.reference.diameters_mm)[self._in(segment)]
        return float(errors.mean()) if len(errors) else math.nan

    def _in(self, segment: str | None) -> Flags:
        segments = self.profile.segments[self.profile.whole]
        return np.ones(len(segments), np.bool_) if segment is None else np.asarray(segments == segment)


def reference_profile(anatomy: ReferenceAnatomy) -> Profile | None:
    """None for a mask that is no vessel, and without a spacing."""
    if anatomy.grid.array_spacing is None:
        return None
    return references.get(
        ("profile", anatomy.key), lambda: profile_of(anatomy.split, anatomy.grid), lambda it: it.nbytes if it else 0
    )


def match_diameters(anatomy: ReferenceAnatomy, whole: Pair, case: str) -> DiameterMatch | None:
    """None where the reference has no profile."""
    profile = reference_profile(anatomy)
    if profile is None:
        if anatomy.grid.array_spacing and any(anatomy.structures.values()) and next(_unmeasured) == 0:
            logging.getLogger(__name__).warning(
                "case %s: the reference is no vessel in 3D, so its diameters are NaN, as for any such case.", case
            )
        return None
    caster = RayCaster(whole.prediction - profile.off_trunk, anatomy.grid)
    is_identical = whole.prediction.digest() == (anatomy.split.trunk | profile.off_trunk).digest()
    return DiameterMatch(profile, profile.planes.measure(caster), anatomy.grid, whole, is_identical)
