"""Whether what stands out from the trunk is shaped like a vessel, and not like a dome, a sac, a ridge or a rim."""

from __future__ import annotations

import numpy as np

from ..graph import norms, unit_vectors
from ..skeleton.rooted import RADIUS_ERROR_MM
from .trunk import Trunk

# A vessel reaches this far beyond an adult's wall, and has at least this radius.
LEAST_REACH_MM = 5.0
_LEAST_RADIUS_MM = 0.75
# A dome is as high as its radius. A vessel is higher, and far higher if it has this share of the trunk's radius, as a
# saccular aneurysm does, or the second share and is flat, as a false lumen is.
_LEAST_REACH_RADII, _SAC_REACH_RADII = 1.25, 3.0
_SAC_SHARE, _FLAT_SAC_SHARE = 0.7, 0.5
# A flat lumen is a round tube for under this share of its length.
FLAT_SHARE = 0.34
# The log odds of a vessel start from a logistic fit to the stubs, ridges and rims of the test masks. They rise with the
# reach, and with the share that is a tube less the waist. They fall at an end of the trunk, and most for what points
# straight on, like the horns that a label leaves where it stops at a fork.
_STUB_ODDS, _ODDS_PER_MM, _TUBE_ODDS = -3.1, 0.73, 11.0
_RIM_ODDS, _HORN_ODDS = -3.0, -11.0
# A detached piece shows no waist, so it gets a usual vessel's.
_USUAL_WAIST = 0.7
# A stub that fails by its shape must fit a name by these log odds, besides those that its shape lacks.
_LEAST_DOUBT = 3.0


def doubt_about(trunk: Trunk, stem: slice, radius: float) -> float:
    """The log odds against a vessel along the nodes `stem`, or 0 if its shape leaves no doubt."""
    tree, place = trunk.tree, trunk.places[stem.start]
    joint = tree.parents[stem.start]
    heights = trunk.heights[stem] - max(trunk.gap_at(joint), trunk.gap_at(stem.start))
    if trunk.heights[joint] > 0:
        heights = np.minimum(heights, norms(tree.points[stem] - tree.points[joint]) - tree.radii[joint])
    reach = float((heights + tree.radii[stem]).max())
    # A child's wall is rougher for its size, since the voxels shrink less than it does.
    adult_reach = reach / trunk.scale**0.5
    if adult_reach < LEAST_REACH_MM or radius < _LEAST_RADIUS_MM * trunk.scale:
        return np.inf
    odds = _STUB_ODDS + _ODDS_PER_MM * adult_reach + _TUBE_ODDS * (tree.is_tube[stem].mean() - _waist(trunk, stem))
    if trunk.is_at_end(stem.start):
        inwards = np.copysign(2 * trunk.smoothed_radii[place], trunk.along[-1] / 2 - trunk.along[place])
        inner = trunk.path[np.abs(trunk.along - trunk.along[place] - inwards).argmin()]
        onward, own = unit_vectors(
            tree.points[[trunk.path[place], stem.stop - 1]] - tree.points[[inner, trunk.path[place]]]
        )
        odds += _RIM_ODDS + _HORN_ODDS * max(onward @ own, 0.0)
    # A sac on a neck is widest at its end.
    radius = max(radius, tree.radii[stem][-1])
    share = _SAC_SHARE if tree.is_tube[stem].mean() >= FLAT_SHARE else _FLAT_SAC_SHARE
    is_sac = radius > share * trunk.smoothed_radii[place] and place < len(trunk.path) - 1
    if reach < radius * (_SAC_REACH_RADII if is_sac else _LEAST_REACH_RADII):
        odds = min(odds, 0.0)
    return 0.0 if odds > 0 else float(_LEAST_DOUBT - odds)


def _waist(trunk: Trunk, stem: slice) -> float:
    """How narrow the way out gets, as a share of the cone from the trunk's ball to a ball further on.

    A corner or a bulge of the trunk is convex, and holds all of that cone.
    """
    tree, centre = trunk.tree, trunk.path[trunk.places[stem.start]]
    nodes = np.setdiff1d(tree.path_to(stem.stop - 1), trunk.path, assume_unique=True)
    away, radii = norms(tree.points[nodes] - tree.points[centre]), tree.radii[nodes]
    if trunk.heights[nodes[0]] > radii[0] / 2:
        return _USUAL_WAIST
    slopes = np.minimum.accumulate(((tree.radii[centre] - radii) / np.maximum(away, 1e-9))[::-1])[::-1]
    cone = tree.radii[centre] - slopes * away
    return float(((radii + RADIUS_ERROR_MM) / (cone + RADIUS_ERROR_MM)).min())
