"""Vessels whose diameters are known by construction, as formulas that any grid can sample."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation


@dataclass(frozen=True)
class Shape:
    """In its own frame, in mm. `inside` takes x, y and z, and `diameter` the same of points on the centreline."""

    inside: Callable
    diameter: Callable
    largest_mm: float
    half_box: tuple[float, float, float]
    tilt_degrees: float = 0.0

    def sampled(self, spacing, seed=0):
        """The mask, and the affine to the shape's frame. The seed turns the shape and moves it by part of a voxel."""
        rng = np.random.default_rng(seed)
        turn = Rotation.from_euler("yz", [self.tilt_degrees, rng.uniform(0, 360)], degrees=True).as_matrix()
        half = np.abs(turn) @ self.half_box + 2 * np.array(spacing)
        affine = np.eye(4)
        affine[:3, :3], affine[:3, 3] = turn.T * spacing, turn.T @ (rng.uniform(0, spacing) - half)
        i, j, k = (axis.astype(np.float32) for axis in np.ogrid[tuple(map(slice, np.ceil(2 * half / spacing)))])
        return self.inside(*(a * i + b * j + (c * k + d) for a, b, c, d in affine[:3].tolist())), affine


def tube(diameter=lambda z: 24 + 0 * z, largest_mm=24.0, *, flattening=1.0, tilt_degrees=0.0, length=130):
    """Along z, with flat ends. `flattening` is the short axis over the long one, which `diameter` gives."""
    return Shape(
        lambda x, y, z: (np.hypot(x, y / flattening) <= diameter(z) / 2) & (np.abs(z) <= length / 2),
        lambda x, y, z: diameter(z) * flattening**0.5,
        largest_mm,
        (largest_mm / 2, largest_mm / 2, length / 2),
        tilt_degrees,
    )


def bell(base_mm, peak_mm, sigma_mm):
    return lambda z: base_mm + (peak_mm - base_mm) * np.exp(-(z**2) / (2 * sigma_mm**2))


def arch(diameter=26.0, bend_mm=35.0):
    """A half ring with two straight limbs."""
    return Shape(
        lambda x, y, z: (np.hypot(np.hypot(x, np.maximum(z - 10, 0)) - bend_mm, y) <= diameter / 2) & (z >= -55),
        lambda x, y, z: diameter + 0 * z,
        diameter,
        (bend_mm + diameter / 2, diameter / 2, max(55, 10 + bend_mm + diameter / 2)),
    )


def winding(diameter=20.0, swing_mm=9.0, wavelength_mm=100.0):
    """A helix, as the union of balls along it."""

    def inside(x, y, z):
        rate, nearest = 2 * np.pi / wavelength_mm, z
        for _ in range(8):
            sideways = swing_mm * rate * (y * np.cos(rate * nearest) - x * np.sin(rate * nearest))
            nearest = nearest + 0.6 * (z - nearest + sideways)
        across = np.hypot(x - swing_mm * np.cos(rate * nearest), y - swing_mm * np.sin(rate * nearest))
        return (np.hypot(across, z - nearest) <= diameter / 2) & (np.abs(z) <= 70)

    return Shape(inside, lambda x, y, z: diameter + 0 * z, diameter, (*[swing_mm + diameter / 2] * 2, 70))


def saccular(radius=11.0, sac_mm=11.0, offset_mm=10.0, tilt_degrees=0.0):
    """A ball on the side of a tube."""

    def diameter(x, y, z):
        sac = np.sqrt(np.maximum(sac_mm**2 - z**2, 1e-9))
        lens = 0
        for near, far in ((radius, sac), (sac, radius)):
            angle = np.arccos(np.clip((offset_mm**2 + near**2 - far**2) / (2 * offset_mm * near), -1, 1))
            lens = lens + near**2 * (angle - np.sin(2 * angle) / 2)
        return 2 * np.sqrt(radius**2 + sac**2 - lens / np.pi)

    straight = tube(lambda z: 2 * radius).inside
    return Shape(
        lambda x, y, z: straight(x, y, z) | ((x - offset_mm) ** 2 + y**2 + z**2 <= sac_mm**2),
        diameter,
        radius + offset_mm + sac_mm,
        (offset_mm + sac_mm, max(radius, sac_mm), 65),
        tilt_degrees,
    )


def branched(branch_mm=6.0, degrees=90.0, length_mm=35.0, height_mm=0.0, tilt_degrees=10.0):
    """A tube 22 mm wide with a branch at this angle to it, which reaches `length_mm` beyond the wall."""
    trunk, sine, cosine = tube(lambda z: 22 + 0 * z, 22), np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    reach = 11 / sine + length_mm

    def inside(x, y, z):
        along, across = x * sine + (z - height_mm) * cosine, x * cosine - (z - height_mm) * sine
        return trunk.inside(x, y, z) | ((np.hypot(across, y) <= branch_mm / 2) & (along >= 0) & (along <= reach))

    return Shape(inside, trunk.diameter, 22.0, (reach + branch_mm, 11, 65), tilt_degrees)


def errors_mm(shape, profile):
    """Of `diameter_mm` in each section, and of the largest diameter."""
    true = shape.diameter(*profile[["x_mm", "y_mm", "z_mm"]].to_numpy().T)
    return profile.diameter_mm.to_numpy() - true, profile.max_diameter_mm.max() - shape.largest_mm


SHAPES = {
    "straight": tube(),
    "slanted": tube(tilt_degrees=40),
    "lying": tube(tilt_degrees=88),
    "arch": arch(),
    "winding": winding(),
    "oval": tube(lambda z: 32 + 0 * z, 32, flattening=0.7, tilt_degrees=20),
    "fusiform": tube(bell(22, 51, 16), 51, tilt_degrees=15, length=160),
    "saccular": saccular(tilt_degrees=10),
    "narrowing": tube(bell(24, 10, 7), tilt_degrees=25),
    "branched": branched(12, 60),
}
