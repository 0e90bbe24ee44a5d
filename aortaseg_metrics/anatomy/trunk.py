"""The trunk's body: the balls that fit inside the mask along its axis. A mask without one is no vessel tree."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..engine.components import components
from ..engine.masks import Mask, Spacing
from .axis import Axis, trunk_along, widest_way
from .graph import Floats, Graph, groups, norms
from .pose import block_for, closed, depths_in, inside_balls, sampled, to_faces

# A dissection flap is up to 3 mm thick. Gaps of twice this are closed, so that both lumens are one trunk.
_HALF_FLAP_MM = 1.5
# About 2 mm apart in an adult, which is fine enough for the trunk and the iliacs.
_SAMPLES = 70_000
# Balls this far off the axis fill an oval trunk, yet bulge into a branch by under a fifth of the trunk's radius.
_OFF_AXIS = 0.6
_MOST_PIECES = 4
_WIDEST_ILIAC_MM = 15.0
# An aorta with an aneurysm 11 cm wide holds about a litre.
_MOST_BODY_MM3 = 1e6
# A mesenteric artery can also follow the trunk, but is thinner. The origins of the arch vessels span less.
_THINNEST_LUMEN_MM = 10.0
_SHORTEST_LUMEN_MM = 70.0
_WIDEST_FLAP_MM = 6.0


@dataclass(frozen=True)
class Body:
    """The trunk as far as balls can fill it, points along its axis in the direction of flow, and its radius."""

    mask: Mask
    axis_mm: Floats
    radius_mm: float
    radii_mm: Floats


def find_body(mask: Mask, spacing: Spacing, gap_mm: float) -> Body | None:
    """The body of the largest piece of `mask`, and of any other as wide, as when the scan misses the arch."""
    voxel_mm = np.array(spacing)
    thick = (voxel_mm > _HALF_FLAP_MM * 1.5) & (voxel_mm > voxel_mm.min() * 1.5)
    filled = closed(mask, np.where(thick, 0, _HALF_FLAP_MM / np.maximum(voxel_mm, 0.2) + 0.5).astype(np.int64))
    block = block_for(filled.count, voxel_mm, _SAMPLES)
    samples = sampled(filled, block)
    if not samples:
        return None
    voxels = samples.voxels()
    graph = Graph.of((voxels // block).astype(np.int32), block * voxel_mm)
    depths = depths_in(filled, samples, spacing)
    depths = np.minimum(depths, np.minimum(depths, to_faces(voxels, mask.shape, voxel_mm)).max())

    labels = graph.pieces()
    sizes = np.bincount(labels)
    large = np.argsort(-sizes, kind="stable")[:_MOST_PIECES]
    axes: list[Axis] = []
    balls = []
    for piece in large[sizes[large] >= sizes.max() / 20]:
        nodes = np.flatnonzero(labels == piece)
        way = widest_way(graph.part(nodes), depths[nodes])
        if axes and not _is_more_trunk(way, axes[0]):
            continue
        beside = np.flatnonzero(~inside_balls(samples, voxel_mm, way.points, way.radii).contains(voxels))
        axis = trunk_along(way, graph.part(beside), depths[beside], gap_mm)
        if not axes and not _is_tube(axis):
            return None
        near = inside_balls(samples, voxel_mm, axis.points, _OFF_AXIS * axis.radii)
        lumen = beside[_second_lumen(axis, graph.part(beside), depths[beside])]
        # Balls deep in this core lie within the others.
        cells = Mask.from_voxels(near.voxels() // block, mask.shape)
        rim = (cells - cells.eroded()).voxels() * block
        balls += [
            (axis.points, axis.radii),
            (graph.points[lumen], depths[lumen]),
            (rim * voxel_mm, depths[Mask.from_voxels(rim, mask.shape).contains(voxels)]),
        ]
        axes.append(axis)
    centres, radii = (np.concatenate(column) for column in zip(*balls, strict=True))
    body = inside_balls(filled, voxel_mm, centres, radii)
    # Closing also joins a branch that stops short of the trunk, and turns noise into a solid.
    pieces = components(mask)
    inside = pieces.overlaps(body)
    solid = body & pieces.select((2 * inside >= pieces.sizes()) | (inside == inside.max()))
    if solid.count < 0.75 * body.count or not mask.count / 5 <= solid.count <= _MOST_BODY_MM3 / voxel_mm.prod():
        return None
    radii = np.concatenate([axis.radii for axis in axes])
    return Body(solid, np.concatenate([axis.points for axis in axes]), axes[0].calibre(quantile=0.75), radii)


def _second_lumen(axis: Axis, graph: Graph, depths: Floats) -> NDArray[np.intp]:
    """The samples in the middle of anything wide that runs against the trunk for long, as a false lumen does."""
    wide = np.flatnonzero(depths >= _THINNEST_LUMEN_MM / 2)
    places, heights = axis.nearest(graph.points[wide])
    against = heights - depths[wide] <= _WIDEST_FLAP_MM
    along = axis.along[places[against]]
    pieces = groups(graph.part(wide[against]).pieces())
    long = [piece for piece in pieces if np.ptp(along[piece]) >= _SHORTEST_LUMEN_MM]
    return wide[against][np.concatenate(long)] if long else wide[:0]


def _is_tube(axis: Axis) -> bool:
    """At least twice as long as it is wide, and no wider than an aneurysm."""
    length, width = axis.along[-1] + axis.radii[0] + axis.radii[-1], 2 * axis.calibre(quantile=0.75)
    return bool(length >= 2 * width and 2 * axis.calibre(quantile=0.25) <= 60 and 2 * axis.radii.max() <= 120)


def _is_more_trunk(way: Axis, main: Axis) -> bool:
    """Whether a separate piece is as wide as the end of the main one that it goes on from, or too wide for a branch."""
    calibre = main.calibre()
    for end in (main, main[::-1]):
        if (norms(way.points - end.points[0]) - way.radii).min() < 2 * end.radii[0] + 10:
            calibre = min(calibre, end.calibre(0, 30))
    # The iliacs can make up most of a piece's length, but not of its bulk.
    radii = np.sort(way.radii)
    bulk = np.cumsum(radii**3)
    by_bulk = radii[np.searchsorted(bulk, bulk[-1] / 2)]
    return way.calibre(quantile=0.75) >= 0.85 * calibre or bool(
        by_bulk >= min(0.75 * main.calibre(), _WIDEST_ILIAC_MM / 2)
    )
