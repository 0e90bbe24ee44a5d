"""The centreline tree divided into a possible trunk, with its wall, and the arms that would leave it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..graph import Flags, Floats, arc_lengths
from ..pose import nearest_balls
from ..skeleton.rooted import AORTA_RADIUS_MM, Nodes, RootedTree
from .arms import FUNNEL_RADII, Arm, arms_from
from .joining import joined
from .trunk import Trunk

# An adult's aorta has this median radius and this length. The priors shrink for one that is both thinner and shorter.
_ADULT_CALIBRE_MM = 10.0
_ADULT_LENGTH_MM = 530.0
# The trunk's usual radius is taken over this many radii each way, which spans an aneurysm.
_GAUGE_RADII = 5.0
# Balls this share of the radius off the axis fill an oval trunk, yet hardly bulge into a branch.
_OFF_AXIS = 0.6
# A false lumen is this wide and follows the trunk this closely for this long. A mesenteric artery is thinner, and the
# origins of the arch vessels span less. The trunk is counted in stretches of a few points.
_THINNEST_LUMEN_MM = 10.0
_THICKEST_FLAP_MM = 6.0
_SHORTEST_LUMEN_MM = 55.0
_STRETCH_MM = 5.0
# The funnel at a vessel's opening is at most this many of its radii long.
_FUNNEL_LENGTH_RADII = 3.0
# A twig is no longer than this many radii of its vessel.
_TWIG_RADII = 5.0


@dataclass(frozen=True)
class Division:
    """A trunk and its arms.

    Attributes:
        wall: the nodes whose balls make up the trunk.
    """

    trunk: Trunk
    wall: Nodes
    arms: list[Arm]

    def owners(self) -> Nodes:
        """The arm of each node, and -1 for the trunk."""
        tree = self.trunk.tree
        owners = np.full(len(tree.radii), -1)
        firsts = np.array([arm.first for arm in self.arms], dtype=np.intp)
        tips = tree.tips[firsts]
        starts = [(sequel, index) for index, arm in enumerate(self.arms) for sequel in arm.sequels]
        for index, arm in enumerate(self.arms):
            # Within the wall its path is its own too, as far back as that is about as narrow and leads to no other.
            foot = tree.path_to(arm.first)[:-1]
            is_own = ((foot[:, None] <= tips) & (tips < tree.stops[foot, None])).sum(axis=1) == 1
            is_own &= ~np.isin(foot, self.trunk.path) & (tree.radii[foot] <= FUNNEL_RADII * arm.radius)
            is_own &= tree.along[arm.first] - tree.along[foot] <= _FUNNEL_LENGTH_RADII * arm.radius
            starts.append((int(foot[-count]) if (count := int(is_own[::-1].argmin())) else arm.first, index))
        # A part of one arm can lie beyond the start of another.
        for node, index in sorted(starts):
            owners[node : tree.stops[node]] = index
        # A short twig may be the side of an oval vessel, and have grown from the one beside it.
        twigs = tree.side_children()
        lengths = tree.along[tree.tips[twigs]] - tree.along[tree.parents[twigs]]
        twigs = twigs[(owners[tree.parents[twigs]] >= 0) & (lengths <= _TWIG_RADII * tree.radii[tree.parents[twigs]])]
        in_twig = tree.in_subtrees(twigs[~tree.leads_to(np.isin(np.arange(len(owners)), tips))[twigs]])
        stems = np.flatnonzero((owners >= 0) & ~in_twig)
        nearest, heights = nearest_balls(tree.points[in_twig], tree.points[stems], tree.radii[stems])
        owners[in_twig] = np.where(heights <= tree.radii[in_twig], owners[stems[nearest]], owners[in_twig])
        return owners


def running_quantile(along: Floats, radii: Floats, start: float, stop: float, quantile: float) -> Floats:
    """At each point, a quantile of the radii from `start` to `stop` mm further along, as far as they go."""
    low, high = np.clip(along[:, None] + start, 0, along[-1]), np.clip(along[:, None] + stop, 0, along[-1])
    deciles = np.sort(np.interp(low + (high - low) * np.linspace(0, 1, 11), along, radii), axis=1)
    return deciles[:, round(10 * quantile)]


def division_along(tree: RootedTree, path: Nodes, heights: Floats | None = None) -> Division:
    """Take `path` for the trunk. The `heights` of the nodes above the wall are given where the trunk is known."""
    points, radii = tree.points[path], tree.radii[path]
    along = arc_lengths(points)
    calibre = min(float(np.median(radii)), AORTA_RADIUS_MM)
    smoothed_radii = running_quantile(along, radii, -_GAUGE_RADII * calibre, _GAUGE_RADII * calibre, 0.4)

    on_path = np.zeros(len(tree.radii), dtype=np.bool_)
    on_path[path] = True
    aside = np.flatnonzero(~on_path)
    places, above = np.zeros(len(on_path), dtype=np.intp), np.full(len(on_path), -np.inf)
    places[aside], above[aside] = nearest_balls(tree.points[aside], points, radii)
    is_wall = (above <= (_OFF_AXIS - 1) * radii[places]) | _false_lumens(tree, above, along[places], on_path)
    if heights is None:
        heights, more = above, is_wall & ~on_path
        to_more = nearest_balls(tree.points[aside], tree.points[more], tree.radii[more])[1]
        heights[aside] = np.minimum(above[aside], to_more)

    scale = min(max(calibre / _ADULT_CALIBRE_MM, along[-1] / _ADULT_LENGTH_MM), 1.0)
    trunk = Trunk(tree, path, along, smoothed_radii, scale, places, heights)
    outside = tree.in_subtrees(np.flatnonzero((heights > 0) & ~on_path))
    firsts = np.flatnonzero(outside & ~outside[tree.parents]).tolist()
    arms = joined(trunk, [arm for first in firsts for arm in arms_from(trunk, first, trunk.gap_at(first))])
    return Division(trunk, np.flatnonzero(is_wall), arms)


def _false_lumens(tree: RootedTree, heights: Floats, along: Floats, on_path: Flags) -> Flags:
    """Whatever is wide and runs against the trunk for long, with the ways that lead to it."""
    is_against = ~on_path & (tree.radii >= _THINNEST_LUMEN_MM / 2) & (heights - tree.radii <= _THICKEST_FLAP_MM)
    nodes, firsts = np.flatnonzero(is_against), np.flatnonzero(~on_path & on_path[tree.parents])
    is_lumen = np.zeros(len(on_path), dtype=np.bool_)
    for own in np.split(nodes, np.searchsorted(nodes, firsts)):
        is_lumen[own] = len(set(along[own] // _STRETCH_MM)) * _STRETCH_MM >= _SHORTEST_LUMEN_MM
    return tree.leads_to(is_lumen)
