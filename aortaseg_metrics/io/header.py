"""What a file says of itself, in the same terms for every format."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..engine.scan import Array
from ..errors import InputError, format_shape
from ..inputs.alignment import Geometry

# Eight times a whole-body CT of 512×512×2048.
MAX_VOXELS = 2**32
# A slab stays in a core's cache between inflating and scanning.
SLAB_BYTES = 1 << 19
_BEST_DEFLATE_RATIO = 1032

Slabs = Generator[Array, None, None]


class Segment(NamedTuple):
    """One segment of a 3D Slicer file. `names` holds its name, then its ID."""

    names: tuple[str, ...]
    layer: int
    value: int


@dataclass(frozen=True, eq=False)
class Header(Geometry):
    """A file whose voxels are not yet read.

    Attributes:
        dtype: of the slabs.
        files: this one, then the data file if the header is detached.
        slabs: reads flat pieces in order, channel after channel. Each is valid until the next is read.
        step: the gap between the values that the file can hold, where it has a scale factor.
        cropped: 3D Slicer may have cut the grid down to the segments.
    """

    channels: int
    dtype: np.dtype[Any]
    files: tuple[Path, ...]
    slabs: Callable[[], Slabs]
    step: float = 0.0
    segments: tuple[Segment, ...] = ()
    cropped: bool = False
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        voxels = math.prod(self.shape) * self.channels
        claimed = format_shape([*self.shape, self.channels] if self.channels != 1 else self.shape)
        if len(self.shape) < 2 or min(*self.shape, self.channels) < 1:
            raise InputError(f"its header gives the size {claimed}, which is no 2D or 3D image. Export it again.")
        if voxels > MAX_VOXELS:
            raise InputError(
                f"its header claims {claimed} voxels, over the limit of {MAX_VOXELS:,}. Export it again, or crop it."
            )
        if voxels > _BEST_DEFLATE_RATIO * (size := self.files[-1].stat().st_size):
            raise InputError(f"it is truncated: {size} bytes cannot hold {claimed} voxels. Copy or export it again.")
        if not np.isfinite(self.affine).all() or np.linalg.matrix_rank(self.affine[:3, :3]) < 3:
            raise InputError(f"its header gives no usable spacing: {self.affine[:3].tolist()}. Repair the header.")

    @property
    def path(self) -> Path:
        return self.files[0]
