"""Tubes and dissection flaps in mm, and how they become voxels."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import CubicSpline

from aortaseg_metrics.phantoms.canvas import Canvas, Floats, Labels
from aortaseg_metrics.phantoms.ripple import RIPPLE_LIMIT, Ripple

from ..engine.grid import arc_lengths

THINNEST_RADIUS_MM = 1.25
# A wall moves by at most this share of the radius, so roughness never pinches a vessel off.
_ROUGHEST_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class Tube:
    """A centreline, with a radius and a label at each of its points. Its ends are round."""

    points: Floats
    radii: Floats
    labels: NDArray[np.uint8]

    @classmethod
    def through(cls, knots: ArrayLike, radii: ArrayLike, label: int, step_mm: float) -> "Tube":
        """A smooth tube through `knots`, with one radius at each."""
        corners = np.asarray(knots, dtype=np.float64)
        along = arc_lengths(corners)
        samples = np.linspace(0, along[-1], int(np.ceil(along[-1] / step_mm)) + 1)
        points = CubicSpline(along, corners, bc_type="natural")(samples)
        widths = np.interp(samples, along, np.asarray(radii, dtype=np.float64))
        return cls(points, np.maximum(widths, THINNEST_RADIUS_MM), np.full(len(samples), label, np.uint8))

    @classmethod
    def ball(cls, centre: Floats, radius: float, label: int) -> "Tube":
        return cls(np.array([centre, centre + 1e-3]), np.full(2, radius), np.full(2, label, np.uint8))

    def first(self, count: int) -> "Tube":
        return replace(self, points=self.points[:count], radii=self.radii[:count], labels=self.labels[:count])

    def nearest(self, point: Floats) -> int:
        """The index of the centreline's point that is nearest to `point`."""
        return int(np.linalg.norm(self.points - point, axis=1).argmin())

    def clearance(self, points: Floats) -> Floats:
        """How far each point lies outside the wall."""
        return np.asarray((np.linalg.norm(points[:, None] - self.points, axis=2) - self.radii).min(axis=1))


@dataclass(frozen=True, eq=False)
class Flap:
    """A sheet along a stretch of the trunk, `offset` radii from its centreline, with round tears in it."""

    points: Floats
    radii: Floats
    normals: Floats
    offset: float
    thickness_mm: float
    tears: tuple[int, ...]


def paint_tube(
    volume: Labels, canvas: Canvas, tube: Tube, ripple: Ripple | None = None, roughness_mm: float = 0.0
) -> None:
    """Draw a tube into the background of `volume`. Where its label changes, it does so on a flat cross-section."""
    radii, labels = tube.radii.tolist(), tube.labels.tolist()
    for index in range(len(radii) - 1):
        start, stop = tube.points[index], tube.points[index + 1]
        narrow, wide = sorted(radii[index : index + 2])
        sway = min(roughness_mm * RIPPLE_LIMIT, _ROUGHEST_SHARE * wide, narrow - THINNEST_RADIUS_MM)
        box = canvas.box(np.minimum(start, stop) - wide - sway, np.maximum(start, stop) + wide + sway)
        view = volume[box]
        if not view.size:
            continue
        x, y, z = canvas.offsets(box, start)
        dx, dy, dz = (stop - start).tolist()
        squared = dx * dx + dy * dy + dz * dz
        along = x * (dx / squared) + y * (dy / squared) + z * (dz / squared)
        nearest = np.clip(along, 0, 1)
        radius = radii[index] + nearest * (radii[index + 1] - radii[index])
        if ripple is not None and sway > 0:
            radius += np.clip(ripple.sample(canvas, box) * min(roughness_mm, sway / 1.5), -sway, sway)
        inside = x * x + y * y + z * z - squared * nearest * (2 * along - nearest) <= radius * radius
        free = view == 0
        # The round end of the stretch before reaches into this one, and gives way to it.
        for earlier in set(labels[max(index - 8, 0) : index]) - {labels[index]}:
            free |= (view == earlier) & (along >= 0)
        view[inside & free] = labels[index]


def paint_centreline(volume: Labels, canvas: Canvas, tube: Tube) -> None:
    """Draw the voxels that the centreline crosses, so that a vessel thinner than a slice stays in one piece."""
    along = arc_lengths(tube.points)
    samples = np.arange(0, along[-1], canvas.spacing.min() / 2)
    path = np.stack([np.interp(samples, along, axis) for axis in tube.points.T], axis=1)
    voxels = np.rint((path - canvas.origin) / canvas.spacing).astype(np.int64)
    labels = tube.labels[np.searchsorted(along, samples, side="right") - 1][1:]
    for moved in (1, 2, 3):  # One axis at a time, so that the voxels share faces.
        step = np.hstack([voxels[1:, :moved], voxels[:-1, moved:]])
        seen = np.all((step >= 0) & (step < canvas.shape), axis=1)
        where = tuple(step[seen].T)
        volume[where] = np.where(volume[where] == 0, labels[seen], volume[where])


def carve_flap(volume: Labels, canvas: Canvas, flap: Flap, lumen: tuple[int, ...]) -> None:
    """Clear the flap's voxels from those that carry a `lumen` label."""
    is_lumen = np.isin(np.arange(256), lumen)
    tears = [(flap.points[i] + flap.normals[i] * flap.offset * flap.radii[i], 0.4 * flap.radii[i]) for i in flap.tears]
    for index in range(len(flap.points) - 1):
        start, stop = flap.points[index], flap.points[index + 1]
        reach = (1 + _ROUGHEST_SHARE) * flap.radii[index : index + 2].max()
        box = canvas.box(np.minimum(start, stop) - reach, np.maximum(start, stop) + reach)
        x, y, z = canvas.offsets(box, start)
        (dx, dy, dz), (nx, ny, nz) = (stop - start) / np.sum((stop - start) ** 2), flap.normals[index]
        across = x * nx + y * ny + z * nz - flap.offset * flap.radii[index]
        sheet = np.abs(across) <= flap.thickness_mm / 2
        # Stretches overlap a little, or the outside of a bend would leak.
        sheet &= np.abs(x * dx + y * dy + z * dz - 0.5) <= 0.8
        for centre, radius in tears:
            if np.linalg.norm(centre - start) < reach + radius:
                x, y, z = canvas.offsets(box, centre)
                sheet &= x * x + y * y + z * z > radius**2
        view = volume[box]
        view[sheet & is_lumen[view]] = 0
