"""One file of any format, read as an array or as a mask per label."""

import math
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from isal import igzip_lib
from nibabel.spatialimages import HeaderDataError

from ..engine.grid import Floats
from ..engine.masks import Mask
from ..engine.scan import Array, Runs, edges_in, find_runs, masks_from_runs
from ..errors import InputError
from ..paths import user_path
from ..results.writing import PathLike
from .header import Header, Slabs
from .nifti import open_nifti

SUFFIXES = (".nii", ".nii.gz", ".mha", ".mhd", ".nrrd", ".nhdr")
# Of one label along a row. A whole CT of TotalSegmentator's labels has under 3 million.
MAX_RUNS = 2**26
# An ignore label may be -1 or -100. Air in a CT is -1000.
_LOWEST_LABEL = -255
_INFLATE_ERROR: Any = igzip_lib.IsalError  # Its stub declares an instance.
_DAMAGE = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    OverflowError,
    HeaderDataError,
    _INFLATE_ERROR,
    BadZipFile,
    zlib.error,
)


def is_volume(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever the libraries raise for a damaged file into an error that names it."""
    try:
        yield
    except InputError as error:
        error.args = (f"{path}: {error}",)
        raise
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"{error.filename or path} cannot be opened: {error.strerror}. Check the path.") from None
        cause = str(error).strip().rpartition("\n")[2].rstrip(".")
        raise InputError(
            f"{path} cannot be read ({cause}). If it is truncated or damaged, copy it again; else export it as NIfTI."
        ) from None


def open_volume(path: Path) -> Header:
    """Read the header alone."""
    with reading(path):
        if not is_volume(path):
            raise InputError(f"it has none of the suffixes {', '.join(SUFFIXES)}. Save it with a header, as NIfTI.")
        if path.name.lower().endswith((".nii", ".nii.gz")):
            return open_nifti(path)
        from .itk import open_itk  # SimpleITK is slow to import.

        return open_itk(path)


def read_volume(path: PathLike) -> tuple[Array, Floats]:
    """The voxels of a NIfTI, MetaImage or NRRD file, with any channels last, and the affine to RAS mm."""
    header = open_volume(user_path(path))
    shape = header.shape if header.channels == 1 else (*header.shape, header.channels)
    return read_channels(header).T.reshape(shape), header.affine


def read_channels(header: Header) -> Array:
    """(channel, plane, row, column), as in the file."""
    with reading(header.path), closing(header.slabs()) as slabs:
        voxels, at = np.empty(header.channels * math.prod(header.shape), header.dtype.newbyteorder("=")), 0
        for slab in slabs:
            voxels[at : at + len(slab)] = slab
            at += len(slab)
    return voxels.reshape(header.channels, *header.mask_shape)


def read_labels(header: Header) -> list[dict[int, Mask]]:
    """For each channel, a mask per label. The voxels are never held whole."""
    size, shape, edges = math.prod(header.shape), header.mask_shape, 0

    def one_channel(slabs: Slabs) -> Iterator[Runs]:
        nonlocal edges
        at = 0
        while at < size:
            runs = find_runs(_unscaled(slab := next(slabs), header.step), at, shape)
            at, edges = at + len(slab), edges + edges_in(runs)
            _refuse_image(edges // 2, min(runs, default=0))
            yield runs

    with reading(header.path), closing(header.slabs()) as slabs:
        channels = [masks_from_runs(one_channel(slabs), shape) for _ in range(header.channels)]
        next(slabs, None)  # A file's checksum is compared after its last slab.
    return channels


def holds_only(header: Header, values: tuple[int, ...]) -> bool:
    """Whether every voxel has one of these values. It stops at the first slab that has another."""
    with reading(header.path), closing(header.slabs()) as slabs:
        return all(np.isin(slab, values).all() for slab in slabs)


def _unscaled(slab: Array, step: float) -> Array:
    """nibabel stretches float labels over an integer type's range, which moves each by up to half a step."""
    if not 0 < step < 0.5:
        return slab
    whole = np.rint(slab)
    return np.where(np.abs(slab - whole) <= 0.51 * step, whole, slab)


def _refuse_image(runs: int, lowest: int) -> None:
    if lowest < _LOWEST_LABEL:
        raise InputError(f"it holds the value {lowest}, as a CT does. Pass the segmentation, not the image.")
    if runs > MAX_RUNS:
        raise InputError(
            f"its rows hold more than {MAX_RUNS:,} runs of equal values, which is the limit for a mask. "
            "Pass the segmentation, not the image."
        )
