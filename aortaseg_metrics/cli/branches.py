"""`aortaseg-metrics branches`."""

import io
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..errors import InputError
from .options import Config, Settings, parse_settings


def branches(
    mask: Annotated[Path, Argument(metavar="MASK", help="A mask, or a folder with one file per structure.")],
    out: Annotated[
        Path, Option("--out", "-o", metavar="PATH", help="A folder, or the label map's own name, ending in .nii.gz.")
    ] = Path(),
    config: Config = None,
    settings: Settings = None,
) -> None:
    """Split a mask into its trunk and branches.

    Writes the label map NAME_branches.nii.gz (1 is the trunk; 2, 3, ... are the branches) and a picture of it.
    """
    from ..config import load_config
    from ..io.case_files import CaseFiles, OpenCase
    from ..io.nifti import write_nifti
    from ..io.pairing import existing, name_of, stem_of
    from ..io.volumes import is_volume
    from ..report.pictures import branches_figure
    from ..results.writing import write_whole
    from ..scoring.branch_sources import parts_of
    from ..scoring.case import structures_of

    mask, out = existing(mask, "mask"), out.expanduser()
    target = out if is_volume(out) else out / f"{name_of(mask)}_branches.nii.gz"
    if not target.name.lower().endswith((".nii", ".nii.gz")) or target.resolve() == mask.resolve():
        raise InputError(f"--out is {out}. Give a folder, or a name ending in .nii.gz that is not the mask's.")
    chosen = load_config(config, **parse_settings(settings))
    case = OpenCase(CaseFiles(name_of(mask), None, mask), chosen).read()
    structures = {name: each.reference for name, each in structures_of(case, chosen).named.items()}
    parts = parts_of(structures, case.grid, chosen)
    if not (parts.trunk or parts.branches):
        raise InputError(
            f"{mask} holds no tubular trunk. If it has other organs too, choose the vessels with --config."
        )

    write_nifti(target, case.grid.label_map([parts.trunk, *parts.branches.values()]), case.grid.affine)
    picture, png = target.with_name(f"{stem_of(target)}.png"), io.BytesIO()
    branches_figure(parts.trunk, parts.branches, case.grid).savefig(png, format="png", dpi=150)
    write_whole(picture, png.getvalue())
    for label, (name, part) in enumerate([("trunk", parts.trunk), *parts.branches.items()], start=1):
        print(f"{label:3}  {name:30} {part.count * case.grid.voxel_ml:8.2f} mL")
    print(f"Wrote {target} and {picture}.")
