"""All that matching needs to know of a reference's branches. It depends on no prediction, so it is cached."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..anatomy.cache import references
from ..anatomy.diameters.origins import BranchSections
from ..anatomy.skeleton.centreline import Centreline, centreline_bytes, centreline_of
from ..anatomy.tree import Tree
from ..engine.components import components
from ..engine.grid import Grid
from ..engine.masks import Mask
from ..engine.nearest import nearest_distances
from ..engine.surfaces import surface_of
from ..engine.threads import parallel_map
from .branch_sources import ReferenceAnatomy

# A branch's neighbourhood reaches its own radius beyond its wall, and at least this far and this many voxels.
_MARGIN_MM = 3.0
_MARGIN_VOXELS = 2
# A piece of the predicted trunk counts as trunk from this share of the reference's, so a severed stump does not.
_TRUNK_PIECE = 0.1
# Distances that differ by less than this are equal.
_TIE_MM = 1e-9


class Reach(NamedTuple):
    """How a mask fills a branch's neighbourhood.

    Attributes:
        joined: the part of `inside` with a way to the trunk through the vessels that feed this one.
        loose_pieces: how many other pieces lie on the centreline.
    """

    inside: Mask
    joined: Mask
    loose_pieces: int


@dataclass(frozen=True)
class Branch:
    """One branch of a reference.

    Attributes:
        parent: the branch that feeds it, or None for the trunk and for a branch that touches nothing.
        neighbourhood: the branch, and the background around it that is nearer to it than to any other vessel.
        rim: the outer skin of the neighbourhood, which only a flood covers.
        border: the voxels just outside the neighbourhood.
        attached: the part that the reference itself joins to the trunk.
    """

    mask: Mask
    parent: str | None
    neighbourhood: Mask
    rim: Mask
    border: Mask
    centreline: Centreline
    centreline_mask: Mask
    sections: BranchSections
    origin_voxel: tuple[float, ...]
    attached: Mask
    loose_pieces: int = 0

    @property
    def length_mm(self) -> float:
        return float(self.centreline.lengths_mm.sum())


@dataclass(frozen=True)
class ReferenceTree:
    """A reference's trunk and branches, ready for matching.

    Attributes:
        trunk_zone: the trunk and the background just around it, less the branches' neighbourhoods.
        branches: each parent before its children; `order` is the order to report them in.
        all_branches, neighbourhoods: the unions over the branches.
        unassigned: what belongs to neither the trunk nor a branch. Empty for a mask that is no vessel.
    """

    trunk: Mask
    trunk_zone: Mask
    branches: dict[str, Branch]
    order: tuple[str, ...]
    all_branches: Mask
    neighbourhoods: Mask
    unassigned: Mask

    def reach_of(self, foreground: Mask) -> dict[str, Reach]:
        trunk_pieces = components(self.trunk_zone & foreground)
        trunk = trunk_pieces.select(trunk_pieces.sizes() >= _TRUNK_PIECE * self.trunk.count)
        reaches: dict[str, Reach] = {}
        for name, branch in self.branches.items():
            inside = branch.neighbourhood & foreground
            contact = branch.border & (trunk if branch.parent is None else reaches[branch.parent].joined)
            pieces = components(inside | contact)
            joined = pieces.overlaps(contact) > 0
            loose = np.count_nonzero(~joined & (pieces.overlaps(branch.centreline_mask) > 0))
            reaches[name] = Reach(inside, inside & pieces.select(joined), int(loose))
        return reaches

    def nbytes(self) -> int:
        fields = [*vars(self).values(), *(each for branch in self.branches.values() for each in vars(branch).values())]
        masks = sum(each.nbytes for each in fields if isinstance(each, Mask))
        return masks + sum(centreline_bytes(branch.centreline) for branch in self.branches.values())


def reference_tree_of(anatomy: ReferenceAnatomy) -> ReferenceTree:
    return references.get(("tree", anatomy.key), lambda: _describe(anatomy.parts, anatomy.grid), ReferenceTree.nbytes)


def nearer_to_other(voxels: Mask, own: Mask, other: Mask, grid: Grid) -> Mask:
    """The part of `voxels` outside `own` that lies in `other`, or nearer to it than to `own`."""
    if not voxels or not other:
        return Mask.empty(grid.shape)
    own_surface = surface_of(own, grid)
    both_surfaces = own_surface | surface_of(other, grid)

    def nearer(piece: Mask) -> Mask:
        outside = piece - own - other
        as_near_mm = nearest_distances(outside, both_surfaces, grid.spacing) + _TIE_MM
        to_own_mm = nearest_distances(outside, own_surface, grid.spacing, limits=as_near_mm + _TIE_MM)
        return ((piece & other) - own) | outside.select(to_own_mm > as_near_mm)

    return voxels.piecewise(nearer)


def _describe(parts: Tree, grid: Grid) -> ReferenceTree:
    nothing = Mask.empty(grid.shape)
    unassigned = parts.unassigned if parts.trunk else nothing
    if not parts.branches:
        return ReferenceTree(parts.trunk, parts.trunk.dilated(_margin(0, grid)), {}, (), nothing, nothing, unassigned)
    all_branches = Mask.union(parts.branches.values(), grid.shape)
    whole = parts.trunk | all_branches
    parents = _parents(parts)

    def describe(name: str) -> Branch:
        parent = parents[name]
        feeder = parts.trunk if parent is None else parts.branches[parent]
        return _branch(parts.branches[name], parent, feeder, whole, grid)

    branches = dict(zip(parents, parallel_map(describe, list(parents)), strict=True))
    neighbourhoods = Mask.union([branch.neighbourhood for branch in branches.values()], grid.shape)
    trunk_zone = parts.trunk.dilated(_margin(0, grid)) - neighbourhoods
    tree = ReferenceTree(
        parts.trunk, trunk_zone, branches, (*parts.branches,), all_branches, neighbourhoods, unassigned
    )
    for name, reach in tree.reach_of(whole).items():
        branches[name] = replace(branches[name], attached=reach.joined, loose_pieces=reach.loose_pieces)
    return tree


def _parents(parts: Tree) -> dict[str, str | None]:
    """Outwards from the trunk: each branch hangs on what it touches most among the vessels one step nearer."""
    waiting = {name: mask.dilated() for name, mask in parts.branches.items()}
    parents: dict[str, str | None] = {}
    feeders: dict[str | None, Mask] = {None: parts.trunk}
    while feeders and waiting:
        reached: dict[str | None, Mask] = {}
        for name, grown in list(waiting.items()):
            contacts = {feeder: (grown & mask).count for feeder, mask in feeders.items()}
            if any(contacts.values()):
                parents[name], reached[name] = max(contacts, key=contacts.__getitem__), parts.branches[name]
                del waiting[name]
        feeders = reached
    return parents | dict.fromkeys(waiting)


def _margin(radius_mm: float, grid: Grid) -> list[int]:
    return [max(_MARGIN_VOXELS, math.ceil(max(radius_mm, _MARGIN_MM) / step - 1e-3)) for step in grid.spacing]


def _branch(mask: Mask, parent: str | None, feeder: Mask, whole: Mask, grid: Grid) -> Branch:
    origin = _origin(mask, feeder, grid)
    origin_voxel = tuple(origin.voxels().mean(axis=0).tolist()) if origin else (math.nan,) * 3
    centreline = centreline_of(mask, grid, start=origin)
    radius_mm = float(np.median(centreline.radii_mm))
    margin = _margin(radius_mm, grid)
    halo = mask.dilated(margin)
    others = (halo.dilated(margin) & whole) - mask
    around = halo - whole
    contested = around & others.dilated(margin)
    neighbourhood = mask | (around - nearer_to_other(contested, mask, others, grid))
    return Branch(
        mask=mask,
        parent=parent,
        neighbourhood=neighbourhood,
        rim=(neighbourhood & surface_of(halo, grid)) - mask,
        border=neighbourhood.dilated() - neighbourhood,
        centreline=centreline,
        centreline_mask=Mask.from_voxels(centreline.voxels, grid.shape),
        sections=BranchSections(mask, feeder, whole, origin_voxel, centreline, grid),
        origin_voxel=origin_voxel,
        attached=mask,
    )


def _origin(mask: Mask, feeder: Mask, grid: Grid) -> Mask:
    """The largest patch where a branch touches what feeds it, or else its voxels nearest to it."""
    touching = mask & (mask.dilated() & feeder).dilated()
    if touching or not feeder:
        pieces = components(touching)
        return pieces.select(pieces.sizes() == pieces.sizes().max(initial=0))
    surface = surface_of(mask, grid)
    apart_mm = nearest_distances(surface, surface_of(feeder, grid), grid.spacing)
    return surface.select(apart_mm <= apart_mm.min() + min(grid.spacing) + _TIE_MM)
