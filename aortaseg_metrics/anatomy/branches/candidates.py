"""Find the candidate branches: the parts of the centreline tree outside a trunk that are shaped like vessels.

A stub whose shape is ambiguous gets negative log odds, and becomes a branch only if it also fits a name.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import chain, combinations

import numpy as np

from ..graph import Floats, norms, unit_vectors
from ..pose import nearest_balls
from ..skeleton.lumen import FLAP_MM
from ..skeleton.rooted import RADIUS_ERROR_MM, RootedTree
from .trunk import Trunk

# The funnel at a vessel's opening is at most this many times as wide as the vessel.
MAX_FUNNEL_WIDTH_RATIO = 2.0
# In an adult, a vessel's radius and direction are measured over these lengths.
_RADIUS_LENGTH_MM, DIRECTION_LENGTH_MM = 40.0, 70.0
# The stem of a bovine arch forks within this length, and an innominate later.
_EARLY_FORK_MM = 18.0
# A sub-branch is clear of its stem once its axis is this far outside it. If it is then still this close to the trunk's
# wall, it has its own origin. The left carotid of a bovine arch parts higher up.
_MIN_STEM_CLEARANCE_RADII, _MAX_ORIGIN_HEIGHT_RADII = 0.3, 0.9

# A vessel reaches at least this far beyond an adult's wall, and has at least this radius.
_MIN_REACH_MM, _MIN_RADIUS_MM = 5.0, 0.75
# A dome is as high as its radius. A vessel must be higher, and far higher if it is wide enough to be a sac.
_MIN_REACH_RADII, _MIN_SAC_REACH_RADII = 1.25, 3.0
# A saccular aneurysm has at least this share of the trunk's radius, and a flat piece of false lumen the second.
_MIN_SAC_RADIUS_SHARE, _MIN_FLAT_SAC_RADIUS_SHARE = 0.7, 0.5
# A lumen is flat if under this share of its length is tubular.
_MAX_FLAT_TUBE_SHARE = 0.34
# The log odds that a stub is a vessel start from a logistic fit to the stubs, ridges and rims of the test masks: an
# intercept, a weight for the reach, and a weight for the tubular share minus the waist.
_STUB_ODDS, _ODDS_PER_MM, _TUBE_ODDS = -3.1, 0.73, 11.0
# The odds fall at an end of the trunk, and most for a stub that points straight on. A label that stops at a fork
# leaves such horns.
_RIM_ODDS, _HORN_ODDS = -3.0, -11.0
# A detached piece shows no waist, so it gets that of a usual vessel.
_USUAL_WAIST = 0.7
# An ambiguous stub's negative log odds start at the first value. No name can make up for more than the second.
_MIN_NEG_LOG_ODDS, _MAX_NEG_LOG_ODDS = 3.0, 7.5

# Two candidates are compared over this length from their starts.
_START_RADII = 9.0
# The axes of touching vessels lie the sum of their radii apart. Axes within this share of that sum share a lumen.
_MAX_SHARED_LUMEN_DISTANCE = 0.75
# The edge of a flat vessel gets a centreline of its own for under this share of the vessel's length.
_MAX_EDGE_LENGTH_SHARE = 0.33


@dataclass(frozen=True)
class Candidate:
    """A candidate branch: a vessel that would leave a given trunk. Lengths are in mm.

    Attributes:
        first: its first node outside the wall. It holds that node's subtree, except other candidates within it.
        origin: the index on the trunk's path at which it leaves.
        side: the vector from there to its opening.
        aim: the vector from there to its point `DIRECTION_LENGTH_MM` further on.
        length: from the wall to its tip.
        forks_early: whether a vessel forks from it near the wall, or None if it is too short to tell.
        neg_log_odds: the negative log odds that it is a vessel, or 0 if it is clearly one.
        fragments: the first nodes of its detached fragments, such as a second lumen or the edge of a flat one.
    """

    first: int
    origin: int
    radius: float
    side: Floats
    aim: Floats
    length: float
    forks_early: bool | None
    neg_log_odds: float
    fragments: tuple[int, ...] = ()


def candidates_from(trunk: Trunk, first: int, gap: float) -> list[Candidate]:
    """Find the candidates in the subtree of `first`, a node outside the wall. `gap` is its piece's gap to the wall."""
    tree, stem, radius = trunk.tree, trunk.tree.onward(first), _radius_of(trunk, first)
    if tree.area_radii[first] > MAX_FUNNEL_WIDTH_RATIO * radius and not trunk.gap_at(first):
        # This is still the trunk, which is oval here or goes on past the end of its course.
        children = first + np.flatnonzero(tree.parents[first : tree.stops[first]] == first)
        found = (candidates_from(trunk, child, max(gap, trunk.gap_at(child))) for child in children.tolist())
        return list(chain.from_iterable(found))
    neg_log_odds, early = _neg_log_odds(trunk, stem, radius), tree.node_after(first, _EARLY_FORK_MM * trunk.scale)
    candidates: list[Candidate] = []
    opening, forks_early = tree.node_after(first, radius), False if early < tree.tips[first] else None
    for fork in (stem.stop + np.flatnonzero(tree.parents[stem.stop : tree.stops[first]] < stem.stop)).tolist():
        # A vessel can also leave from a bulge, which is then no stem.
        is_own = bool(neg_log_odds) or _has_own_origin(trunk, stem, fork, gap)
        if is_own or tree.parents[fork] < early:
            sub_branches = [candidate for candidate in candidates_from(trunk, fork, gap) if not candidate.neg_log_odds]
            if sub_branches and is_own:
                candidates, opening = candidates + sub_branches, max(opening, int(tree.parents[fork]))
            elif any(candidate.length > _EARLY_FORK_MM * trunk.scale for candidate in sub_branches):
                forks_early = True
    if neg_log_odds > _MAX_NEG_LOG_ODDS:
        return candidates
    # Where two vessels start together, their positions along the trunk differ only further out.
    origin = int(trunk.places[opening if candidates or trunk.heights[tree.parents[first]] > 0 else first])
    side, aim = tree.points[[opening, tree.node_after(first, DIRECTION_LENGTH_MM * trunk.scale)]] - trunk.points[origin]
    length = float(np.ptp(tree.along[stem]) + tree.radii[stem][-1])
    return [*candidates, Candidate(first, origin, radius, side, aim, length, forks_early, neg_log_odds)]


def _radius_of(trunk: Trunk, first: int) -> float:
    """Return a trimmed mean of the radius, which leaves out the funnel at the opening, and an aneurysm."""
    tree, tip = trunk.tree, trunk.tree.tips[first]
    near = slice(first, tree.node_after(first, _RADIUS_LENGTH_MM * trunk.scale) + 1)
    # At a cut end the path runs out to the rim, where the radii are too small.
    count = np.count_nonzero(2 * (tree.radii[near] - tree.radii[tip]) < tree.along[tip] - tree.along[near])
    area_radii = np.sort(tree.area_radii[near][: max(count, 1)])
    return float(area_radii[len(area_radii) // 5 : len(area_radii) * 7 // 10 + 1].mean())


def _has_own_origin(trunk: Trunk, stem: slice, fork: int, gap: float) -> bool:
    """Return whether the side branch at `fork` is a separate vessel that only touches `stem`."""
    tree, sub_branch, radius = trunk.tree, trunk.tree.onward(fork), _radius_of(trunk, fork)
    # `gap` is measured at the piece's nearest point, and its other vessels may stop further off.
    is_low = trunk.heights[sub_branch] - tree.radii[sub_branch] <= 2 * gap + _MAX_ORIGIN_HEIGHT_RADII * radius
    if not is_low.any():
        return False
    clearances = nearest_balls(tree.points[sub_branch], tree.points[stem], tree.radii[stem])[1]
    is_clear = clearances >= _MIN_STEM_CLEARANCE_RADII * tree.radii[sub_branch]
    clear = int(is_clear.argmax())
    return bool(is_clear[clear] and is_low[clear : tree.node_after(fork + clear, 2 * radius) - fork + 1].any())


def _neg_log_odds(trunk: Trunk, stem: slice, radius: float) -> float:
    """Return the negative log odds that `stem` is a vessel, and no dome, sac, ridge or rim. 0 means clearly one."""
    tree, place = trunk.tree, trunk.places[stem.start]
    joint = tree.parents[stem.start]
    heights = trunk.heights[stem] - max(trunk.gap_at(joint), trunk.gap_at(stem.start))
    if trunk.heights[joint] > 0:
        heights = np.minimum(heights, norms(tree.points[stem] - tree.points[joint]) - tree.radii[joint])
    reach = float((heights + tree.radii[stem]).max())
    # A child's wall is rougher for its size, since the voxels shrink less than it does.
    adult_reach = reach / trunk.scale**0.5
    if adult_reach < _MIN_REACH_MM or radius < _MIN_RADIUS_MM * trunk.scale:
        return np.inf
    odds = _STUB_ODDS + _ODDS_PER_MM * adult_reach + _TUBE_ODDS * (tree.is_tube[stem].mean() - _waist(trunk, stem))
    if trunk.is_at_end(stem.start):
        inwards = np.copysign(2 * trunk.smoothed_radii[place], trunk.along[-1] / 2 - trunk.along[place])
        inner = trunk.path[np.abs(trunk.along - trunk.along[place] - inwards).argmin()]
        end = trunk.path[place]
        onward, own = unit_vectors(tree.points[[end, stem.stop - 1]] - tree.points[[inner, end]])
        odds += _RIM_ODDS + _HORN_ODDS * max(onward @ own, 0.0)
    # A sac on a neck is widest at its end.
    radius = max(radius, tree.radii[stem][-1])
    share = _MIN_SAC_RADIUS_SHARE if tree.is_tube[stem].mean() >= _MAX_FLAT_TUBE_SHARE else _MIN_FLAT_SAC_RADIUS_SHARE
    is_sac = radius > share * trunk.smoothed_radii[place] and place < len(trunk.path) - 1
    if reach < radius * (_MIN_SAC_REACH_RADII if is_sac else _MIN_REACH_RADII):
        odds = min(odds, 0.0)
    return 0.0 if odds > 0 else float(_MIN_NEG_LOG_ODDS - odds)


def _waist(trunk: Trunk, stem: slice) -> float:
    """Return the narrowest radius on the way out, as a share of the cone from the trunk's ball to a ball further on.

    A corner or a bulge of the trunk is convex, so it holds all of that cone and has a waist of 1.
    """
    tree, centre = trunk.tree, trunk.path[trunk.places[stem.start]]
    nodes = np.setdiff1d(tree.path_to(stem.stop - 1), trunk.path, assume_unique=True)
    away, radii = norms(tree.points[nodes] - tree.points[centre]), tree.radii[nodes]
    if trunk.heights[nodes[0]] > radii[0] / 2:
        return _USUAL_WAIST
    slopes = np.minimum.accumulate(((tree.radii[centre] - radii) / np.maximum(away, 1e-9))[::-1])[::-1]
    cone = tree.radii[centre] - slopes * away
    return float(((radii + RADIUS_ERROR_MM) / (cone + RADIUS_ERROR_MM)).min())


def merge_fragments(trunk: Trunk, candidates: list[Candidate]) -> list[Candidate]:
    """Merge the candidates that are fragments of one vessel. The clear vessels come first, largest first."""
    tree = trunk.tree
    candidates = sorted(candidates, key=lambda candidate: (candidate.neg_log_odds > 0, -tree.bulk[candidate.first]))
    heads, firsts = np.arange(len(candidates)), np.array([candidate.first for candidate in candidates], dtype=np.intp)
    for own, part in combinations(range(len(candidates)), 2):
        if heads[part] == part and _are_one_vessel(tree, candidates[own], candidates[part]):
            heads[heads == part] = heads[own]
    return [
        replace(candidate, fragments=tuple(firsts[(heads == index) & (firsts != candidate.first)].tolist()))
        for index, candidate in enumerate(candidates)
        if heads[index] == index
    ]


def _start_of(tree: RootedTree, candidate: Candidate) -> slice:
    return slice(candidate.first, tree.node_after(candidate.first, _START_RADII * candidate.radius) + 1)


def _are_one_vessel(tree: RootedTree, candidate: Candidate, part: Candidate) -> bool:
    """Return whether `part` runs in the candidate's oval lumen, along its edge, or behind its dissection flap."""
    if math.dist(tree.points[candidate.first], tree.points[part.first]) > 2 * (candidate.radius + part.radius):
        return False
    start, stem = _start_of(tree, part), tree.onward(candidate.first)
    apart = np.linalg.norm(tree.points[start, None] - tree.points[stem], axis=2)
    widths = np.add.outer(tree.radii[start], tree.radii[stem])
    if np.median((apart / widths).min(axis=1)) <= _MAX_SHARED_LUMEN_DISTANCE:
        return True
    if part.length < _MAX_EDGE_LENGTH_SHARE * candidate.length:
        own, whole = tree.onward(part.first), slice(candidate.first, tree.stops[candidate.first])
        heights = nearest_balls(tree.points[own], tree.points[whole], tree.radii[whole])[1]
        if (heights - tree.radii[own]).max() <= _MIN_REACH_MM:
            return True
    is_flat = any(tree.is_tube[_start_of(tree, each)].mean() < _MAX_FLAT_TUBE_SHARE for each in (candidate, part))
    return bool(is_flat and start.stop <= tree.tips[part.first] and np.median((apart - widths).min(axis=1)) <= FLAP_MM)
