"""A smooth random field in mm, which makes walls rough."""

import numpy as np

from aortaseg_metrics.phantoms.canvas import Box, Canvas, Floats

# No displacement exceeds this many standard deviations, so a rough wall grows no spikes.
RIPPLE_LIMIT = 2.5
_PERIOD = 64


class Ripple:
    """Random values on a lattice `scale_mm` apart, blended smoothly: mean 0, standard deviation 1.

    It is a function of position, so every box and every spacing sees the same field.
    """

    def __init__(self, rng: np.random.Generator, scale_mm: float) -> None:
        self._lattice = rng.standard_normal((_PERIOD,) * 3, dtype=np.float32)
        self._scale_mm = scale_mm

    def sample(self, canvas: Canvas, box: Box) -> Floats:
        """The field at the voxel centres of a box that is not empty."""
        positions = [axis.ravel() / self._scale_mm for axis in canvas.offsets(box, np.zeros(3))]
        nodes = [np.arange(int(np.floor(axis[0])) - 2, int(np.ceil(axis[-1])) + 3) for axis in positions]
        field: Floats = self._lattice[np.ix_(*(axis % _PERIOD for axis in nodes))]
        for position, node in zip(positions, nodes, strict=True):
            weights = np.exp(-((node[:, None] - position) ** 2)).astype(np.float32)
            # Each product consumes the first axis and appends the voxels', so three restore the order.
            field = np.tensordot(field, weights / np.linalg.norm(weights, axis=0), axes=(0, 0))
        return np.clip(field, -RIPPLE_LIMIT, RIPPLE_LIMIT)
