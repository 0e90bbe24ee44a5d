"""Which parts of what lies outside the trunk's wall are vessels, and which are only bulges of the wall."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..engine.masks import Mask, Spacing
from ..engine.nearest import nearest_distances
from .graph import Floats, Graph, groups
from .grid import depths_in

Nodes = NDArray[np.intp]

MIN_REACH_MM = 5.0
MIN_WIDTH_MM = 2.0
# A wall is this rough, so what lies lower says nothing about a vessel's shape.
_SKIN_MM = 2.0
# Three times the width of a vessel: enough of it to tell its shape at the origin.
_STEM_MM = 15.0
# No branch of the aorta is much wider than the innominate artery.
_WIDEST_BRANCH_MM = 16.0
_NECK_SHARE = 0.75


@dataclass(frozen=True)
class Vessel:
    """A vessel's voxels, the middle of its first millimetres and its furthest point."""

    mask: Mask
    origin_mm: Floats
    tip_mm: Floats


@dataclass(frozen=True)
class Outside:
    """The voxels outside the wall, with for each one, in mm:

    `heights`, its straight distance from the wall; `depths`, its distance from the background;
    `reaches`, its distance from the wall through the mask; and `steps`, the last step of that way.
    """

    graph: Graph
    heights: Floats
    depths: Floats
    reaches: Floats
    steps: Floats
    spacing: Floats

    def area(self, nodes: Nodes, low: float, high: float) -> float:
        """The mean cross-section of `nodes` between two reaches, in mm²."""
        ends, steps = self.reaches[nodes], self.steps[nodes]
        shares = np.clip(np.minimum(ends, high) - np.maximum(ends - steps, low), 0.0, None) / steps
        return float(shares.sum() * self.spacing.prod() / (high - low))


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
        sources = np.flatnonzero(heights <= heights.min() + _SKIN_MM)
    else:
        sources = np.flatnonzero(wall.dilated().contains(voxels))
    paths = graph.paths_from(sources, tolls=np.ones(len(graph)), head_start=heights[sources])
    steps = np.where(paths.parents < 0, np.minimum(heights, voxel_mm.max()), graph.steps_mm(paths))
    depths = np.minimum(depths_in(whole, rest, spacing), _WIDEST_BRANCH_MM)
    outside = Outside(graph, heights, depths, paths.costs, steps, voxel_mm)
    vessels = []
    for nodes in _find_vessels(outside, gap_mm):
        points, reaches = graph.points[nodes], paths.costs[nodes]
        origin = points[reaches <= reaches.min() + _SKIN_MM].mean(axis=0)
        vessels.append(Vessel(Mask.from_voxels(voxels[nodes], rest.shape), origin, points[reaches.argmax()]))
    return vessels


def _find_vessels(outside: Outside, gap_mm: float) -> list[Nodes]:
    """The voxels of each vessel. What is no vessel is tried again from higher up, as one may stand on a bulge."""
    vessels: list[Nodes] = []
    wall = 0.0
    nodes = np.flatnonzero(np.isfinite(outside.reaches))
    while len(nodes):
        graph, reaches = outside.graph.part(nodes), outside.reaches[nodes]
        tops = graph.pieces(reaches >= wall + MIN_REACH_MM)
        sources = np.flatnonzero(tops >= 0)
        down = graph.paths_from(sources, tolls=np.ones(len(nodes)))
        owners = np.where(down.costs <= MIN_REACH_MM + outside.spacing.max(), down.summed(tops + 1.0) - 1, -1)
        # The voxels straight below a top are its foot; those further aside are the trunk's rough wall.
        below = (tops >= 0) | (reaches + down.costs <= reaches[_sources_of(down.parents)] + _SKIN_MM / 2)
        again = np.zeros(len(nodes), dtype=np.bool_)
        for group in groups(owners.astype(np.int64)):
            if _is_vessel(outside, nodes[group], wall):
                vessels += _part_at_necks(outside, nodes[group[below[group]]], gap_mm)
            else:
                again[group] = True
        wall += _SKIN_MM
        nodes = nodes[again & (reaches > wall)]
    return vessels


def _sources_of(parents: NDArray[np.int32]) -> Nodes:
    sources = np.where(parents < 0, np.arange(len(parents)), parents)
    while not np.array_equal(further := sources[sources], sources):
        sources = further
    return sources


def _width(area: float) -> float:
    return float(2 * np.sqrt(area / np.pi))


def _is_vessel(outside: Outside, nodes: Nodes, wall: float) -> bool:
    """Whether `nodes` rise from `wall` as a tube does, and not as a dome, a cone, a pouch or a speck."""
    reaches = outside.reaches[nodes]
    start = max(wall, float((reaches - outside.steps[nodes]).min()))
    length = float(reaches.max()) - start
    height = float(outside.heights[nodes].max()) - wall
    if height < MIN_REACH_MM or length < MIN_REACH_MM or reaches.max() - outside.steps[nodes].max() < start + 0.5:
        return False
    stem = min(length, _STEM_MM)
    lower = outside.area(nodes, start + max(0.2 * stem, _SKIN_MM), start + max(0.45 * stem, _SKIN_MM + 1))
    upper = outside.area(nodes, start + 0.55 * stem, start + 0.8 * stem)
    width = _width((lower + upper) / 2)
    if width < 0.9 * MIN_WIDTH_MM or upper < 0.35 * lower:
        return False
    return height >= width * float(np.interp(width, (_WIDEST_BRANCH_MM / 2, _WIDEST_BRANCH_MM), (0.8, 1.3)))


def _part_at_necks(outside: Outside, nodes: Nodes, gap_mm: float) -> list[Nodes]:
    """Part vessels that only touch: a neck lies between them, and each starts at the trunk."""
    graph, depths = outside.graph.part(nodes), outside.depths[nodes]
    heights, reaches = outside.heights[nodes], outside.reaches[nodes]
    labels = graph.basins(depths, neck_share=_NECK_SHARE, noise_mm=0.5 * float(outside.spacing.min()))
    basins = groups(labels)
    if len(basins) == 1:
        return [nodes]
    starters = [
        basin
        for basin in basins
        if heights[basin].min() <= gap_mm
        and np.ptp(heights[basin]) >= MIN_REACH_MM
        and 2 * depths[basin].max() >= MIN_WIDTH_MM
    ]
    starters.sort(key=lambda basin: reaches[basin].min())
    kept = starters[:1]
    for basin in starters[1:]:
        # Past a narrowing, one vessel goes on where the other stops. Vessels that touch run side by side.
        entry = reaches[basin].min()
        if entry <= gap_mm or any(reaches[other].max() > entry + 2 * MIN_REACH_MM for other in kept):
            kept.append(basin)
    if len(kept) < 2:
        return [nodes]
    seeds = np.zeros(len(nodes))
    for number, basin in enumerate(kept, start=1):
        seeds[basin] = number
    owners = graph.paths_from(np.flatnonzero(seeds), tolls=depths**-2.0).summed(seeds)
    return [nodes[group] for group in groups(np.maximum(owners, 0).astype(np.int64) - 1)]
