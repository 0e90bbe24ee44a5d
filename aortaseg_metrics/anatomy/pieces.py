"""Pieces that do not touch the trunk: a branch that stops short of it, the rest of a broken one, or neither."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..engine.components import Components, components
from ..engine.masks import Mask, Spacing
from ..engine.nearest import nearest_distances
from .graph import Floats, Indices, groups, norms
from .outside import MIN_REACH_MM
from .vessels import Vessel, vessels_on

# A piece goes on from a branch across a break of up to its own length, and never more than this.
_LONGEST_BREAK_MM = 30.0
# More pieces than this are debris; the largest are looked at.
_MOST_PIECES = 64


def add_loose_pieces(
    vessels: list[Vessel], trunk: Mask, loose: Mask, whole: Mask, spacing: Spacing, gap_mm: float
) -> list[Vessel]:
    """`vessels` with their detached continuations, and after them the vessels that start near `trunk`."""
    if not loose:
        return vessels
    vessels, voxel_mm = list(vessels), np.array(spacing)
    pieces = _without_specks(components(loose), voxel_mm)
    heights = nearest_distances(Mask.union(pieces, loose.shape), trunk - trunk.eroded(), spacing)
    cells = Mask.union(pieces, loose.shape).cells()
    nearness = [float(heights[np.searchsorted(cells, piece.cells())].min()) for piece in pieces]
    waiting = []
    for index in np.argsort(nearness, kind="stable"):
        piece = pieces[index]
        near = nearness[index] <= 2 * gap_mm + 3 * voxel_mm.max()
        if near and not any(_follows(piece, vessel, nearness[index], voxel_mm) for vessel in vessels):
            found = vessels_on(trunk, piece, whole, spacing, gap_mm, detached=True)
            vessels += found
            piece -= Mask.union((vessel.mask for vessel in found), piece.shape)
        if piece:
            waiting.append(piece)
    return _continued(vessels, waiting, spacing)


def _extent(voxels: Indices, voxel_mm: Floats) -> float:
    return float(np.linalg.norm(np.ptp(voxels, axis=0) * voxel_mm))


def _without_specks(pieces: Components, voxel_mm: Floats) -> list[Mask]:
    largest = np.sort(np.argsort(-pieces.sizes(), kind="stable")[:_MOST_PIECES])
    kept = pieces.select(np.isin(np.arange(pieces.count), largest))
    edges = kept.edges.reshape(-1, 2)
    masks = [Mask(kept.shape, edges[runs].ravel()) for runs in groups(components(kept).run_labels)]
    return [mask for mask in masks if _extent(mask.voxels(), voxel_mm) >= MIN_REACH_MM]


def _follows(piece: Mask, vessel: Vessel, to_trunk_mm: float, voxel_mm: Floats) -> bool:
    """Whether `piece` starts nearer to the tip of `vessel` than to the trunk."""
    return bool(norms(piece.voxels() * voxel_mm - vessel.tip_mm).min() < to_trunk_mm)


def _continued(vessels: list[Vessel], pieces: list[Mask], spacing: Spacing) -> list[Vessel]:
    """Join each piece to the nearest vessel, shortest break first, so that a vessel broken twice is one."""
    if not vessels or not pieces:
        return vessels
    rest = Mask.union(pieces, pieces[0].shape)
    cells = rest.cells()
    places = [np.searchsorted(cells, piece.cells()) for piece in pieces]

    def breaks_from(mask: Mask) -> Floats:
        distances = nearest_distances(rest, mask, spacing)
        return np.array([distances[place].min() for place in places])

    breaks = np.array([breaks_from(vessel.mask) for vessel in vessels])
    limits = np.array([_extent(piece.voxels(), np.array(spacing)) for piece in pieces])
    limits = np.minimum(limits + max(spacing), _LONGEST_BREAK_MM)
    while (breaks <= limits).any():
        owner, index = np.unravel_index(np.argmin(np.where(breaks <= limits, breaks, np.inf)), breaks.shape)
        vessels[owner] = replace(vessels[owner], mask=vessels[owner].mask | pieces[index])
        breaks[owner] = np.minimum(breaks[owner], breaks_from(pieces[index]))
        limits[index] = -1.0
    return vessels
