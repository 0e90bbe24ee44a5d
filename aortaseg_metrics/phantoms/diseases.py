"""Aneurysms and dissections."""

from dataclasses import replace

import numpy as np

from aortaseg_metrics.phantoms.canvas import Floats
from aortaseg_metrics.phantoms.courses import Branches, Courses, FieldOfView
from aortaseg_metrics.phantoms.numbering import ILIACS

from ..engine.grid import arc_lengths
from .tubes import Flap, Tube


def _widened(tube: Tube, position: Floats, radius: float) -> Tube:
    """The tube with a fusiform bulge, which runs from -1 to 1 in `position`."""
    bulge = np.cos(np.pi / 2 * np.clip(position, -1, 1)) ** 2
    return replace(tube, radii=tube.radii + bulge * (radius - tube.radii))


def with_aneurysm(rng: np.random.Generator, body: Courses, view: FieldOfView) -> Tube:
    """The trunk with a bulge at a site that is in view."""
    trunk, size = body.trunk, body.size
    along = arc_lengths(trunk.points) / size
    infrarenal = (along[body.descending(45 * size)], 44.0)
    thoracic = (along[body.descending(rng.uniform(240, 290) * size)], rng.uniform(55, 75))
    ascending = (58.0, 44.0)
    sites = [infrarenal] * 2 * (view != "chest") + [thoracic, ascending] * (view != "abdomen")
    centre, half_length = sites[rng.integers(len(sites))]
    return _widened(trunk, (along - centre) / half_length, rng.uniform(21, 27.5) * size)


def with_iliac_aneurysm(rng: np.random.Generator, body: Courses) -> Branches:
    """The branches, with a bulge in one common iliac that is wider than the aorta above it."""
    name = ILIACS[rng.integers(2)]
    stem, *forks = body.branches[name]
    along = arc_lengths(stem.points)
    position = (along / along[-1] - rng.uniform(0.58, 0.68)) / 0.5
    # A short artery has no room for the widest sac, which would swallow the bifurcation.
    radius = min(rng.uniform(11, 17) * body.size, 0.32 * along[-1])
    return body.branches | {name: (_widened(stem, position, radius), *forks)}


def make_flap(rng: np.random.Generator, body: Courses) -> Flap:
    """A flap from just below the arch into the abdomen, so that every field of view sees one of its ends."""
    first, last = (body.descending(height * body.size) for height in rng.uniform((300, 30), (340, 150)))
    points = body.trunk.points[first:last]
    tangents = np.gradient(points, axis=0)
    twist = rng.uniform(-np.pi, np.pi) * rng.integers(2)
    angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, twist, len(points))
    normals = np.cross(tangents, np.stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)], axis=1))
    return Flap(
        points=points,
        radii=body.trunk.radii[first:last],
        normals=normals / np.linalg.norm(normals, axis=1, keepdims=True),
        offset=rng.uniform(0.15, 0.35),
        thickness_mm=rng.uniform(1.5, 2.0) if body.size >= 0.75 else rng.uniform(1.0, 1.5),
        tears=tuple(rng.integers(5, len(points) - 5, rng.integers(3)).tolist()),
    )
