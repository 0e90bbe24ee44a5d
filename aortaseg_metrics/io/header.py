"""What a file says of itself, in the same terms for every format."""

import math
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..engine.grid import Floats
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
    """A named label: a segment of 3D Slicer, a row of a NIfTI label table, or the file of one structure.

    Attributes:
        names: its name, then any other, such as Slicer's ID.
        value: None for a structure's file, whose value means nothing.
        typed: a person chose the name, so it may be any words for the thing. A label table's come from software.
    """

    names: tuple[str, ...]
    layer: int
    value: int | None
    typed: bool = True

    @property
    def name(self) -> str:
        return self.names[0]


@dataclass(frozen=True, eq=False)
class Header(Geometry):
    """A file whose voxels are not yet read.

    Attributes:
        dtype: of the slabs.
        files: this one, then the data files if the header is detached.
        slabs: reads flat pieces in order, channel after channel. Each is valid until the next is read.
        step: the gap between the values that the file can hold, where it has a scale factor.
        cropped: 3D Slicer may have cut the grid down to the segments.
        scan: the grid that it was cut from, where the file tells.
        forms: by name, each affine of a NIfTI header that can be read in several ways. `affine` is the first.
        oriented: False where the header gives a spacing, but no place in the patient.
    """

    channels: int
    dtype: np.dtype[Any]
    files: tuple[Path, ...]
    slabs: Callable[[], Slabs]
    step: float = 0.0
    segments: tuple[Segment, ...] = ()
    cropped: bool = False
    scan: Geometry | None = None
    forms: Mapping[str, Floats] = field(default_factory=dict)
    oriented: bool = True

    def __post_init__(self) -> None:
        voxels = math.prod(self.shape) * self.channels
        claimed = format_shape([*self.shape, self.channels] if self.channels != 1 else self.shape)
        if len(self.shape) < 2 or min(*self.shape, self.channels) < 1:
            raise InputError(f"its header gives the size {claimed}, which is no 2D or 3D image. Export it again.")
        if voxels > MAX_VOXELS:
            raise InputError(
                f"its header claims {claimed} voxels, over the limit of {MAX_VOXELS:,}. Export it again, or crop it."
            )
        if voxels > _BEST_DEFLATE_RATIO * (size := sum(file.stat().st_size for file in self.files[1:] or self.files)):
            raise InputError(f"it is truncated: {size} bytes cannot hold {claimed} voxels. Copy or export it again.")
        if not np.isfinite(self.affine).all() or np.linalg.matrix_rank(self.affine[:3, :3]) < 3:
            raise InputError(f"its header gives no usable spacing: {self.affine[:3].tolist()}. Repair the header.")

    @property
    def path(self) -> Path:
        return self.files[0]
