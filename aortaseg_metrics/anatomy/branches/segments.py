"""The five segments of the trunk, between the origins of the named vessels."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from ...config.catalogue import SEGMENTS
from ..graph import Floats

# The limits of the segments in an adult, in mm from the innominate: the root, the innominate, the left subclavian,
# the coeliac, the lowest renal and the bifurcation.
_USUAL_LIMITS_MM = np.array([-75.0, 0.0, 40.0, 270.0, 305.0, 410.0])
# A limit without its vessel is out of view if the trunk ends before its expected position, plus this share of the
# distance from the nearest known limit.
_OUT_OF_VIEW_MARGIN = 0.2


def segments_along(along: Floats, openings: dict[str, tuple[float, float]], scale: float) -> dict[str, slice]:
    """The points of each segment whose limits are both known or out of view.

    Args:
        along: the arc length at each point of the course, in mm.
        openings: where the opening of each named vessel starts and stops.
        scale: the patient's size, where an adult is 1.
    """

    def edge(names: tuple[str, ...], side: int) -> float:
        return max((openings[name][side] for name in names if name in openings), default=np.nan)

    limits = np.array(
        [
            -np.inf,
            edge(("innominate", "right_common_carotid"), 0),
            edge(("left_subclavian",), 1),
            edge(("coeliac",), 0),
            edge(("left_renal", "right_renal"), 1),
            along[-1] + 1e-6 if "left_common_iliac" in openings else np.inf,
        ]
    )
    known = np.flatnonzero(np.isfinite(limits))
    if not len(known):
        return {}
    for index in np.flatnonzero(np.isnan(limits)):
        nearest = known[np.abs(_USUAL_LIMITS_MM[known] - _USUAL_LIMITS_MM[index]).argmin()]
        expected = limits[nearest] + (1 + _OUT_OF_VIEW_MARGIN) * scale * (
            _USUAL_LIMITS_MM[index] - _USUAL_LIMITS_MM[nearest]
        )
        if not known[0] < index < known[-1] and not 0 <= expected <= along[-1]:
            limits[index] = np.copysign(np.inf, expected)
    parts = {
        name: slice(*np.searchsorted(along, ends).tolist())
        for name, ends in zip(SEGMENTS, pairwise(limits), strict=True)
        if not np.isnan(ends).any()
    }
    return {name: part for name, part in parts.items() if part.start < part.stop}
