"""The vessels outside the wall: each piece is climbed until it stands clear, then parted from its neighbours."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..engine.masks import Mask, Spacing
from ..engine.nearest import nearest_distances
from .graph import Flags, Floats, Graph, groups, norms
from .outside import MIN_REACH_MM, MIN_WIDTH_MM, SKIN_MM, WIDEST_BRANCH_MM, Nodes, Outside, Stem, roots_of
from .pose import depths_in

# Vessels that only touch have a neck between them, at most this share of the thinner one's radius.
_NECK_SHARE = 0.75
# A common stem shorter than this many of its widths is no vessel, but the origins of two that lie side by side.
_SHORTEST_STEM = 0.8
# What is thinner than this share of a stem is a twig of it.
_TWIG_SHARE = 0.3
# What decides where a vessel starts lies this near to the wall.
_NEAR_MM = 40.0


@dataclass(frozen=True)
class Vessel:
    """A vessel's voxels, the middle of its first millimetres, its furthest point and its largest radius."""

    mask: Mask
    origin_mm: Floats
    tip_mm: Floats
    radius_mm: float


def vessels_on(
    wall: Mask, rest: Mask, whole: Mask, spacing: Spacing, gap_mm: float, *, detached: bool = False
) -> list[Vessel]:
    """The vessels in `rest`, a part of `whole` that touches `wall`, or else is one `detached` piece."""
    if not rest:
        return []
    voxels, voxel_mm = rest.voxels(), np.array(spacing)
    graph = Graph.of(voxels, voxel_mm)
    heights = nearest_distances(rest, wall - wall.eroded(), spacing)
    if detached:
        if not wall.dilated((np.maximum(gap_mm / voxel_mm, 2) + 1).astype(int).tolist()) & rest:
            return []
        if heights.min() > max(gap_mm + voxel_mm.min(), 3 * voxel_mm.max()):
            return []
        sources = np.flatnonzero(heights <= heights.min() + SKIN_MM)
    else:
        sources = np.flatnonzero(wall.dilated().contains(voxels))
    paths = graph.paths_from(sources, tolls=np.ones(len(graph)), head_start=heights[sources])
    steps = np.where(paths.parents < 0, np.minimum(heights, voxel_mm.max()), graph.steps_mm(paths))
    depths = np.minimum(depths_in(whole, rest, spacing), WIDEST_BRANCH_MM)
    mouths = depths[roots_of(paths.parents)]
    outside = Outside(
        graph, np.arange(len(graph)), heights, depths, paths.costs, paths.parents, steps, mouths, voxel_mm
    )
    vessels = []
    for nodes in _with_feet(outside, _tubes(outside, gap_mm)):
        points, reaches = graph.points[nodes], paths.costs[nodes]
        origin = points[reaches <= reaches.min() + SKIN_MM].mean(axis=0)
        mask = Mask.from_voxels(voxels[nodes], rest.shape)
        vessels.append(Vessel(mask, origin, points[reaches.argmax()], float(depths[nodes].max())))
    return vessels


def _tubes(outside: Outside, gap_mm: float) -> list[Nodes]:
    """What is no tube is tried again from higher up, as one may stand on a bulge."""
    tubes = []
    waiting = [(piece, SKIN_MM) for piece in outside.tall_pieces(SKIN_MM)]
    while waiting:
        piece, level = waiting.pop()
        stem = Stem.of(piece, level)
        if not stem.is_foot and (parts := _parted(piece, stem, gap_mm)):
            waiting += [(part, level) for part in parts]
        elif not stem.is_foot and stem.is_tube(piece):
            tubes.append(piece.numbers)
        elif level < _NEAR_MM:
            level = stem.start + SKIN_MM / 2
            waiting += [(top, level) for top in piece.tall_pieces(level)]
    return tubes


def _with_feet(outside: Outside, tubes: list[Nodes]) -> list[Nodes]:
    """Each tube with the voxels straight below it. Those further aside are the trunk's rough wall."""
    if not tubes:
        return []
    owners = np.full(len(outside.graph), -1)
    for number, tube in enumerate(tubes):
        owners[tube] = number
    low = outside.where((owners < 0) | (outside.parents < 0) | (owners[outside.parents] < 0))
    down = low.graph.paths_from(np.flatnonzero(owners[low.numbers] >= 0), tolls=np.ones(len(low.graph)))
    tops = roots_of(down.parents)
    below = (down.costs <= 2 * MIN_REACH_MM) & (low.reaches + down.costs <= low.reaches[tops] + SKIN_MM / 2)
    owners[low.numbers[below]] = owners[low.numbers[tops[below]]]
    return groups(owners)


def _parted(piece: Outside, stem: Stem, gap_mm: float) -> list[Outside]:
    """The vessels in a piece that holds several, which touch, cross or share a short stem. Otherwise nothing."""
    beyond, entries = piece.reaches - stem.start, piece.reaches - piece.steps - stem.start
    near = (piece.heights - piece.depths <= gap_mm + piece.voxel_mm.min()) & (piece.reaches < _NEAR_MM)
    # What to look at, where a vessel may start in it, and how far up the stem that is.
    views = [(piece.heights < _NEAR_MM, (entries <= 0) | near, 0.0)]
    if not stem.fed.all():
        # Vessels that cross leave no neck, but are apart nearer to the wall.
        views.append((beyond < _NEAR_MM / 2, entries <= 0, 0.0))
    for rise in np.array([0.5, 1.0]) * _SHORTEST_STEM * stem.width:
        views.append(((beyond > rise) & (beyond < rise + _NEAR_MM / 2), stem.fed & (entries <= rise), rise))
    for seen, starts, rise in views:
        least_width = _TWIG_SHARE * stem.width if rise else 0.0
        seeds = _starting_tubes(piece.where(seen), starts[seen], stem.start + rise, least_width)
        if len(seeds) > 1:
            owners = _owners(piece, [np.flatnonzero(seen)[seed] for seed in seeds])
            return [piece.part(nodes) for nodes in groups(owners)]
    return []


def _starting_tubes(piece: Outside, starts: Flags, level: float, least_width: float) -> list[Nodes]:
    """The stretches between necks with which a tube starts, at one of `starts`."""
    labels = piece.graph.basins(piece.depths, neck_share=_NECK_SHARE, noise_mm=0.5 * float(piece.voxel_mm.min()))
    # By its middle, because a stretch may trail a thin strip of wall down the one before.
    starts = starts & (piece.depths >= 0.5 * piece.depths[labels])
    seeds = [
        basin
        for basin in groups(np.where(np.isin(labels, labels[starts]), labels, -1))
        if np.ptp(piece.heights[basin]) >= MIN_REACH_MM - SKIN_MM and 2 * piece.depths[basin].max() >= MIN_WIDTH_MM
    ]
    if len(seeds) < 2:
        return []
    # A stretch further on follows its deepest voxel, or two seeds would share it lengthwise.
    parts = [piece.part(nodes) for nodes in groups(_owners(piece, seeds)[labels])]
    main = int(np.argmax([piece.mouths[seed].max() for seed in seeds]))
    kept = []
    for index, (seed, part) in enumerate(zip(seeds, parts, strict=True)):
        stem = Stem.of(part, level)
        if (
            stem.width >= least_width
            and (stem.is_tube(part) or _holds_tube(part, stem))
            and not any(_leads_into(part, other, stem.width) for other in parts if other is not part)
            and (index == main or least_width or not _passes_by(part, float(piece.depths[seed].max())))
        ):
            kept.append(seed)
    return kept


def _holds_tube(part: Outside, stem: Stem) -> bool:
    """Whether it is one from a little higher up, or too wide to tell from so short a stretch."""
    if np.ptp(part.heights) > WIDEST_BRANCH_MM and not stem.is_foot:
        return True
    level = stem.start + SKIN_MM
    return any(Stem.of(top, level).is_tube(top) for top in part.tall_pieces(level))


def _leads_into(part: Outside, other: Outside, width: float) -> bool:
    """Whether one stops where the other starts, as the two sides of a narrowing do."""
    points, others = part.graph.points, other.graph.points
    return bool(
        other.heights.min() > part.heights.min() + SKIN_MM / 2
        and norms(others - points[part.heights.argmax()]).min() < width
        and norms(points - others[other.heights.argmin()]).min() < width
    )


def _passes_by(part: Outside, radius: float) -> bool:
    """Whether it comes to the wall and leaves again, where a vessel that starts there only leaves."""
    for away in (part.heights, part.reaches):
        clear = away.min() + 2 * radius + SKIN_MM
        if len(np.unique(part.graph.pieces(away > clear)[away > clear + MIN_REACH_MM])) > 1:
            return True
    return False


def _owners(piece: Outside, seeds: list[Nodes]) -> Nodes:
    """For each voxel, the seed that is nearest along the middles of the vessels, or -1."""
    owners = np.zeros(len(piece.graph))
    for number, seed in enumerate(seeds, start=1):
        owners[seed] = number
    owners = piece.graph.paths_from(np.flatnonzero(owners), tolls=piece.depths**-2.0).summed(owners)
    return np.maximum(owners, 0).astype(np.intp) - 1
