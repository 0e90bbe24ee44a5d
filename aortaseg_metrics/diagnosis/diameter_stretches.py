"""Stretches of the trunk that a prediction makes too narrow or too wide."""

from typing import Literal, NamedTuple

import numpy as np

from ..anatomy.diameters.profile import STEP_MM, UNNAMED_SEGMENT, runs_of
from ..anatomy.diameters.rays import to_voxels
from ..scoring.diameters import DiameterMatch

# A stretch is off by 3 mm and a voxel all along. At its worst it is off by the 5 mm within which readers agree, or in
# a small vessel by a quarter of the diameter.
_LEAST_ERROR_MM = 3.0
_LEAST_PEAK_MM, _LEAST_PEAK_SHARE = 5.0, 0.25
_SHORTEST_MM = 5.0


class Stretch(NamedTuple):
    """The diameters are those of the worst place, which lies at the mask index `voxel`."""

    kind: Literal["narrowed", "widened"]
    segment: str
    start_mm: float
    length_mm: float
    reference_mm: float
    prediction_mm: float
    voxel: tuple[float, ...]


def stretches(match: DiameterMatch | None) -> list[Stretch]:
    """Worst first. An error that the whole trunk shares makes none, and nor does a place that the prediction lacks."""
    if match is None or not match.prediction.diameters_mm.any():
        return []
    profile, true, predicted = match.profile, match.reference.diameters_mm, match.prediction.diameters_mm
    errors, missing = predicted - true, predicted == 0
    usual = float(np.median(errors[~missing]))
    distances, segments = profile.distances_mm[profile.whole], profile.segments[profile.whole]
    kinds: dict[Literal["narrowed", "widened"], int] = {"narrowed": -1, "widened": 1}
    found = []
    for kind, sign in kinds.items():
        excess = sign * errors - max(sign * usual, 0)
        off = excess > max(_LEAST_ERROR_MM, min(match.grid.spacing))
        for run in runs_of(off):
            worst = run.start + int(excess[run].argmax())
            length_mm = float(distances[run][-1] - distances[run][0]) + STEP_MM
            # The sections just beside a gap, or at an end that is cut a little short, are narrow for that reason.
            beside_gap = kind == "narrowed" and missing[max(run.start - 1, 0) : run.stop + 1].any()
            at_end = (run.start == 0 or run.stop == len(off)) and length_mm < true[worst] / 2
            grave = excess[worst] >= min(_LEAST_PEAK_MM, _LEAST_PEAK_SHARE * true[worst])
            if off[worst] and grave and length_mm >= _SHORTEST_MM and not (beside_gap or at_end):
                voxel = tuple(to_voxels(match.reference.centres[worst], match.grid).tolist())
                segment = "" if segments[worst] == UNNAMED_SEGMENT else str(segments[worst])
                diameters = float(true[worst]), float(predicted[worst])
                found.append(Stretch(kind, segment, float(distances[run.start]), length_mm, *diameters, voxel))
    return sorted(found, key=lambda each: -abs(each.prediction_mm - each.reference_mm))
