"""Divide the centreline tree into a possible trunk and the candidate branches that would leave it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...engine.grid import arc_lengths
from ..graph import Flags, Floats
from ..pose import nearest_balls
from ..skeleton.rooted import AORTA_RADIUS_MM, Nodes, RootedTree
from .candidates import MAX_FUNNEL_WIDTH_RATIO, Candidate, candidates_from, merge_fragments
from .trunk import Trunk

# An adult's aorta has this median radius and this length. The priors shrink for one that is both thinner and shorter.
_ADULT_RADIUS_MM = 10.0
_ADULT_LENGTH_MM = 530.0
# The trunk's radius is smoothed over this many radii each way, which spans an aneurysm.
_SMOOTHING_RADII = 5.0
# Balls up to this far off the axis count as trunk. They fill an oval trunk, yet hardly bulge into a branch.
_MAX_OFF_AXIS_RADII = 0.6
# A false lumen is this wide, and follows the trunk this closely for this long. A mesenteric artery is thinner, and the
# origins of the arch vessels span less. The length is counted in bins along the trunk.
_MIN_FALSE_LUMEN_WIDTH_MM = 10.0
_MAX_FALSE_LUMEN_GAP_MM = 6.0
_MIN_FALSE_LUMEN_LENGTH_MM = 55.0
_LENGTH_BIN_MM = 5.0
# The funnel at a vessel's opening is at most this many of its radii long.
_MAX_FUNNEL_LENGTH_RADII = 3.0
# A twig is no longer than this many radii of its vessel.
_MAX_TWIG_RADII = 5.0


@dataclass(frozen=True)
class Division:
    """A possible trunk and its candidate branches.

    Attributes:
        wall: the nodes whose balls make up the trunk, including those of a false lumen.
    """

    trunk: Trunk
    wall: Nodes
    candidates: list[Candidate]

    def owners(self) -> Nodes:
        """Return the index of the candidate that owns each node, or -1 for the trunk."""
        tree = self.trunk.tree
        owners = np.full(len(tree.radii), -1)
        firsts = np.array([candidate.first for candidate in self.candidates], dtype=np.intp)
        tips = tree.tips[firsts]
        starts = [(node, index) for index, candidate in enumerate(self.candidates) for node in candidate.fragments]
        for index, candidate in enumerate(self.candidates):
            # A candidate also owns its funnel inside the wall, as far back as that is narrow and leads to no other.
            foot = tree.path_to(candidate.first)[:-1]
            is_own = ((foot[:, None] <= tips) & (tips < tree.stops[foot, None])).sum(axis=1) == 1
            is_own &= ~np.isin(foot, self.trunk.path) & (tree.radii[foot] <= MAX_FUNNEL_WIDTH_RATIO * candidate.radius)
            is_own &= tree.along[candidate.first] - tree.along[foot] <= _MAX_FUNNEL_LENGTH_RADII * candidate.radius
            starts.append((int(foot[-count]) if (count := int(is_own[::-1].argmin())) else candidate.first, index))
        # One candidate can start within another's subtree, so later nodes overwrite earlier ones.
        for node, index in sorted(starts):
            owners[node : tree.stops[node]] = index
        # A twig may be the side of an oval vessel, traced from its neighbour, so it goes to the stem it touches.
        twigs = tree.side_children()
        forks = tree.parents[twigs]
        is_short = tree.along[tree.tips[twigs]] - tree.along[forks] <= _MAX_TWIG_RADII * tree.radii[forks]
        twigs = twigs[is_short & (owners[forks] >= 0)]
        in_twig = tree.in_subtrees(twigs[~tree.leads_to(np.isin(np.arange(len(owners)), tips))[twigs]])
        stems = np.flatnonzero((owners >= 0) & ~in_twig)
        nearest, heights = nearest_balls(tree.points[in_twig], tree.points[stems], tree.radii[stems])
        owners[in_twig] = np.where(heights <= tree.radii[in_twig], owners[stems[nearest]], owners[in_twig])
        return owners


def running_quantile(along: Floats, radii: Floats, start: float, stop: float, quantile: float) -> Floats:
    """Return, at each point, a quantile of the radii from `start` to `stop` mm further along, to the nearest decile."""
    low, high = np.clip(along[:, None] + start, 0, along[-1]), np.clip(along[:, None] + stop, 0, along[-1])
    deciles = np.sort(np.interp(low + (high - low) * np.linspace(0, 1, 11), along, radii), axis=1)
    return deciles[:, round(10 * quantile)]


def division_along(tree: RootedTree, path: Nodes, heights: Floats | None = None) -> Division:
    """Divide the tree with `path` as its trunk. `heights` gives each node's distance outside a known trunk."""
    points, radii = tree.points[path], tree.radii[path]
    along = arc_lengths(points)
    radius = min(float(np.median(radii)), AORTA_RADIUS_MM)
    smoothed_radii = running_quantile(along, radii, -_SMOOTHING_RADII * radius, _SMOOTHING_RADII * radius, 0.4)

    on_path = np.zeros(len(tree.radii), dtype=np.bool_)
    on_path[path] = True
    aside = np.flatnonzero(~on_path)
    places, above = np.zeros(len(on_path), dtype=np.intp), np.full(len(on_path), -np.inf)
    places[aside], above[aside] = nearest_balls(tree.points[aside], points, radii)
    is_wall = (above <= (_MAX_OFF_AXIS_RADII - 1) * radii[places]) | _false_lumens(tree, above, along[places], on_path)
    if heights is None:
        heights, more = above, is_wall & ~on_path
        to_more = nearest_balls(tree.points[aside], tree.points[more], tree.radii[more])[1]
        heights[aside] = np.minimum(above[aside], to_more)

    scale = min(max(radius / _ADULT_RADIUS_MM, along[-1] / _ADULT_LENGTH_MM), 1.0)
    trunk = Trunk(tree, path, along, smoothed_radii, scale, places, heights)
    outside = tree.in_subtrees(np.flatnonzero((heights > 0) & ~on_path))
    firsts = np.flatnonzero(outside & ~outside[tree.parents]).tolist()
    found = [candidate for first in firsts for candidate in candidates_from(trunk, first, trunk.gap_at(first))]
    return Division(trunk, np.flatnonzero(is_wall), merge_fragments(trunk, found))


def _false_lumens(tree: RootedTree, heights: Floats, along: Floats, on_path: Flags) -> Flags:
    """Flag the nodes of false lumens, which are wide and run long beside the trunk, and the paths to them."""
    is_wide = tree.radii >= _MIN_FALSE_LUMEN_WIDTH_MM / 2
    is_against = ~on_path & is_wide & (heights - tree.radii <= _MAX_FALSE_LUMEN_GAP_MM)
    nodes, firsts = np.flatnonzero(is_against), np.flatnonzero(~on_path & on_path[tree.parents])
    is_lumen = np.zeros(len(on_path), dtype=np.bool_)
    for own in np.split(nodes, np.searchsorted(nodes, firsts)):
        is_lumen[own] = len(set(along[own] // _LENGTH_BIN_MM)) * _LENGTH_BIN_MM >= _MIN_FALSE_LUMEN_LENGTH_MM
    return tree.leads_to(is_lumen)
