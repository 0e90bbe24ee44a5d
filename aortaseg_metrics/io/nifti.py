"""NIfTI-1 and NIfTI-2. nibabel reads the header, and the voxels are inflated slab by slab."""

import logging
import math
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip

from ..engine.grid import Floats
from ..engine.scan import Array
from ..errors import InputError, format_mm
from ..inputs.metadata import mm_per_nifti_unit
from ..results.writing import write_whole
from .header import SLAB_BYTES, Header, Slabs

_SILENT = logging.Logger("nibabel's header repairs", logging.CRITICAL + 1)


def open_nifti(path: Path) -> Header:
    with _opened(path) as file:
        block = file.read(nib.Nifti2Header.sizeof_hdr)
    kind: Any = next((each for each in (nib.Nifti1Header, nib.Nifti2Header) if each.may_contain_header(block)), None)
    if kind is None:
        raise InputError("it does not start with a NIfTI header. Check its suffix, or copy or export it again.")
    header = kind(block[: kind.sizeof_hdr], check=False)
    sizes = [int(size) for size in header.get_data_shape()]
    pixdim = np.abs(header["pixdim"][1:4][: len(sizes)]).astype(np.float64)  # Before nibabel turns 0 into 1.
    header.check_fix(_SILENT)
    affine, notes = _affine(header, pixdim)

    stored = header.get_data_dtype()
    if stored.kind not in "iuf" or stored.itemsize > 8:
        raise InputError(f"its voxels are {header.get_value_label('datatype')}. Save labels as whole numbers.")
    slope, intercept = header.get_slope_inter()
    scaled = slope is not None and (slope, intercept) != (1, 0)
    voxels, channels = math.prod(sizes[:3]), math.prod(sizes[3:])

    def slabs() -> Slabs:
        buffer = np.empty(SLAB_BYTES // stored.itemsize, stored)
        with _opened(path) as file:
            file.seek(max(header.get_data_offset(), header.single_vox_offset))
            for _ in range(channels):
                for start in range(0, voxels, len(buffer)):
                    slab = buffer[: voxels - start]
                    if file.readinto(slab.view(np.uint8)) < slab.nbytes:
                        raise EOFError("it ends before its last voxel")
                    yield slab * np.float64(slope) + intercept if scaled else slab
            file.read(1)  # The checksum is only compared at the end.

    step = abs(slope) if scaled and stored.kind != "f" else 0.0
    dtype = np.dtype(np.float32) if scaled else stored
    return Header(tuple(sizes[:3]), affine, channels, dtype, (path,), slabs, step, notes=notes)


def write_nifti(path: Path, labels: Array, affine: Floats | None) -> None:
    image = nib.Nifti1Image(labels, affine)
    image.set_qform(affine, "scanner")
    image.set_sform(affine, "scanner")
    image.header.set_xyzt_units("mm")
    content = image.to_bytes()
    write_whole(path, igzip.compress(content, mtime=0) if path.suffix.lower() == ".gz" else content)


def _opened(path: Path) -> Any:
    return igzip.IGzipFile(path, "rb") if path.suffix.lower() == ".gz" else path.open("rb")  # type: ignore[no-untyped-call]


def _affine(header: Any, pixdim: Floats) -> tuple[Floats, tuple[str, ...]]:
    usable = bool(np.isfinite(pixdim).all() and pixdim.all())
    if not header["sform_code"] and not usable:
        raise InputError(f"its header gives a spacing of {format_mm(pixdim)} and no sform. Repair the header.")
    affine: Floats = header.get_best_affine().astype(np.float64)
    unit = mm_per_nifti_unit(header["xyzt_units"])
    affine[:3] *= unit
    steps = np.linalg.norm(affine[:3, : len(pixdim)], axis=0)
    if np.allclose(steps, pixdim * unit, rtol=1e-3, atol=0):
        return affine, ()
    return affine, (
        f"its sform gives a spacing of {format_mm(steps)} mm, but its pixdim {format_mm(pixdim * unit)} mm. "
        "The sform was used.",
    )
