"""A CT-like image of a phantom."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from aortaseg_metrics.phantoms.canvas import Canvas, Labels, bounding_box
from aortaseg_metrics.phantoms.courses import Courses
from aortaseg_metrics.phantoms.tubes import Tube, paint_tube

_LUMEN, _BONE, _DISC, _VEIN = 1, 2, 3, 4
_SOFT_TISSUE_HU = 40.0
_SCANNER_BLUR_MM = 0.5


def _neighbours(body: Courses) -> tuple[Tube, Tube]:
    """The spine behind the descending aorta, and the vena cava on its right."""
    size, trunk = body.size, body.trunk
    beside = [body.descending(height * size) for height in (0, 45, 100, 160, 220, 280, 330)]
    points, radii = trunk.points[beside], trunk.radii[beside][:, None]
    behind = points + (radii + 22 * size) * (0.35, -0.94, 0)
    knots = np.vstack([behind[0] + np.array([0, -25, -70]) * size, behind, behind[-1] + np.array([0, 10, 130]) * size])
    spine = Tube.through(knots, np.linspace(19, 13, len(knots)) * size, _BONE, 6 * size)
    spine.labels[4::5] = _DISC
    right = (points + (radii + 14 * size) * (1, 0.15, 0))[:5]
    return spine, Tube.through(right, np.full(len(right), 10 * size), _VEIN, 6 * size)


def render(labels: Labels, canvas: Canvas, body: Courses, seed: int) -> NDArray[np.float32]:
    rng = np.random.default_rng(seed)
    hounsfield = np.zeros(5, np.float32)
    hounsfield[[_LUMEN, _BONE, _DISC, _VEIN]] = rng.uniform((300, 450, 80, 110), (400, 650, 100, 160)) - _SOFT_TISSUE_HU
    tissue = np.minimum(labels, _LUMEN)
    for tube in _neighbours(body):
        paint_tube(tissue, canvas, tube)
    image = rng.standard_normal(labels.shape, dtype=np.float32)
    image *= rng.uniform(15, 25)
    image += _SOFT_TISSUE_HU
    # The scanner's blur, and the averaging over a voxel's own width; in voxels.
    sigma = np.hypot(_SCANNER_BLUR_MM / canvas.spacing, 0.4)
    box = bounding_box(tissue, np.ceil(3 * sigma).astype(np.int64))
    if box is not None:
        image[box] += ndimage.gaussian_filter(hounsfield[tissue[box]], sigma.tolist(), mode="nearest", truncate=3)
    return image
