"""NIfTI-1 and NIfTI-2. nibabel reads the header, and the voxels are inflated slab by slab."""

import html
import logging
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.affines import voxel_sizes

from ..engine.grid import Floats
from ..engine.scan import Array
from ..errors import InputError, format_mm
from ..inputs.alignment import LPS_TO_RAS, Geometry, find_reorientation
from ..inputs.metadata import mm_per_nifti_unit
from .header import SLAB_BYTES, Header, Segment, Slabs

_SILENT = logging.Logger("nibabel's header repairs", logging.CRITICAL + 1)
# TotalSegmentator's label table takes about 100 bytes per label.
_MAX_EXTENSION_BYTES = 1 << 22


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
    forms = _forms(header, pixdim)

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
    found = Header(tuple(sizes[:3]), next(iter(forms.values())), channels, dtype, (path,), slabs, step)
    forms = {name: affine for name, affine in forms.items() if np.isfinite(affine).all()}
    places = (find_reorientation(Geometry(found.shape, affine), found) for affine in forms.values())
    return replace(
        found,
        segments=_label_table(path, header) if channels == 1 else (),
        forms={} if all(place and place.is_identity(found) for place in places) else forms,
        oriented=bool(header["sform_code"] or header["qform_code"]),
    )


def nifti_bytes(labels: Array, affine: Floats, *, compress: bool, names: Mapping[int, str] | None = None) -> bytes:
    """The content of a file. `names` become a label table, as TotalSegmentator writes one."""
    image = nib.Nifti1Image(labels, affine)
    image.set_qform(affine, "scanner")
    image.set_sform(affine, "scanner")
    image.header.set_xyzt_units("mm")
    if names:
        rows = "".join(f'<Label Key="{label}">{html.escape(name)}</Label>' for label, name in names.items())
        table = f'<VolumeInformation Index="0"><LabelTable>{rows}</LabelTable></VolumeInformation>'
        image.header.extensions.append(
            nib.nifti1.Nifti1Extension(0, f"<CaretExtension>{table}</CaretExtension>".encode())
        )
    content: bytes = image.to_bytes()
    return igzip.compress(content, mtime=0) if compress else content


def _opened(path: Path) -> Any:
    return igzip.IGzipFile(path, "rb") if path.suffix.lower() == ".gz" else path.open("rb")  # type: ignore[no-untyped-call]


def _forms(header: Any, pixdim: Floats) -> dict[str, Floats]:
    """Each affine that some reader takes from this header, in mm. The standard's own comes first."""
    usable = bool(np.isfinite(pixdim).all() and pixdim.all())
    if not header["sform_code"] and not usable:
        raise InputError(f"its header gives a spacing of {format_mm(pixdim)} and no sform. Repair the header.")
    spacing = np.diag([*pixdim, 1.0, 1.0, 1.0][:4])
    forms = {"sform": header.get_sform()} if header["sform_code"] else {}
    if header["qform_code"] and usable:
        try:
            forms["qform"] = header.get_qform()
        except ValueError:
            if not forms:  # Beside an sform, a damaged quaternion does no harm.
                raise
    elif forms and usable:
        steps = voxel_sizes(forms["sform"])[: len(pixdim)]
        if steps.all():
            forms["pixdim"] = forms["sform"] @ np.diag([*pixdim / steps, 1.0, 1.0, 1.0][:4])
    elif not forms:
        forms = {"pixdim": spacing, "ITK": LPS_TO_RAS @ spacing, "nibabel": header.get_base_affine()}
    unit = mm_per_nifti_unit(header["xyzt_units"])
    return {name: np.diag([unit, unit, unit, 1.0]) @ affine for name, affine in forms.items()}


def _label_table(path: Path, header: Any) -> tuple[Segment, ...]:
    """The names in a Caret extension, which TotalSegmentator and Connectome Workbench write."""
    with _opened(path) as file:
        extensions = file.read(min(header.get_data_offset(), _MAX_EXTENSION_BYTES))[header.single_vox_offset :]
    rows = re.findall(
        r'<Label\s[^<>]*?Key="(\d+)"[^<>]*>(?:<!\[CDATA\[)?([^<]*?)(?:\]\]>)?</Label>',
        extensions.decode(errors="replace"),
    )
    return tuple(Segment((html.unescape(name),), 0, int(key), typed=False) for key, name in rows if int(key) and name)
