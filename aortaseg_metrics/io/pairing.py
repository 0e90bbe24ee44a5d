"""Finding the cases in a folder, and matching the files of two folders by case name."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from ..errors import InputError, format_some
from ..inputs.batches import case_name
from ..results.writing import PathLike
from .volumes import SUFFIXES, is_volume

Item = TypeVar("Item")

_MASK = (
    "labels?|labelmap|lbl|segs?|segmentations?|masks?|preds?|predictions?|predicted|refs?|reference|gt|"
    "ground[-_]?truth|truth|probs?|probabilities|probability|logits|softmax"
)
_IMAGE = "cta?|img|images?|imaging|volume"
_MASK_SUFFIX = re.compile(rf"(?<=.)([-_. ]({_MASK}))+$", re.IGNORECASE)
# nnU-Net ends an image's name in _0000, but case_0000 is a case.
_IMAGE_SUFFIX = re.compile(rf"(^|[-_. ])({_IMAGE})$|(?<=\d)_0000$", re.IGNORECASE)
_PREFIX = re.compile(rf"^({_MASK}|{_IMAGE})([-_. ]|(?=\d))", re.IGNORECASE)


def existing(path: PathLike, role: str) -> Path:
    found = Path(path).expanduser()
    if not found.exists():
        raise InputError(f"the {role} path {found} does not exist. Check it.")
    return found


def stem_of(path: Path) -> str:
    # macOS stores an accent apart from its letter.
    return unicodedata.normalize("NFC", case_name(path.name) if is_volume(path) else path.resolve().name)


def name_of(path: Path) -> str:
    """The case that a file or folder belongs to: `s01_label.nii.gz` is `s01`."""
    return without_mask_suffix(stem_of(path))


def without_mask_suffix(name: str) -> str:
    return _MASK_SUFFIX.sub("", name)


def volumes_in(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if is_volume(path) and not path.is_dir()]


def structure_files(folder: Path) -> list[Path]:
    """The masks in a case's folder."""
    return [path for path in volumes_in(folder) if not _is_image(path)]


def find_cases(folder: Path, *, images: bool = False) -> dict[str, Path]:
    """By case name: a file, or a folder with one file per structure. With `images`, the CTs in place of the masks."""
    if not folder.is_dir():
        return {name_of(folder): folder}
    found = [(name_of(path), path) for path in _masks_or_images(volumes_in(folder), images)]
    for inner in filter(Path.is_dir, _visible(folder)):
        found += [(without_mask_suffix(inner.name), path) for path in _of_case_folder(inner, images)]
    if not found:
        held = format_some([path.name for path in _visible(folder)], 4) or "nothing"
        raise InputError(f"{folder} holds {held}, and no file ending in {', '.join(SUFFIXES)}. Check the path.")
    cases = _grouped(found)
    if repeated := [f"case {name}: {format_some(paths)}" for name, paths in cases.items() if len(paths) > 1]:
        raise _ambiguous(repeated)
    return {name: cases[name][0] for name in sorted(cases)}


def match_cases(names: Iterable[str], files: Mapping[str, Path]) -> dict[str, Path]:
    """The file of each name that has one. What is left after equal names matches without prefixes and capitals."""
    names = list(names)
    matched = {name: files[name] for name in names if name in files}
    left = _grouped((_loosely(name), name) for name in files if name not in matched)
    for key, wanting in _grouped((_loosely(name), name) for name in names if name not in matched).items():
        if offered := [files[name] for name in left.get(key, [])]:
            if len(offered) > 1 or len(wanting) > 1:
                raise _ambiguous([f"case {' or '.join(wanting)}: {format_some(offered)}"])
            matched[wanting[0]] = offered[0]
    return matched


def find_both(pred: Path, ref: Path, structures: Collection[str] = ()) -> tuple[dict[str, Path], dict[str, Path]]:
    """The predictions and the references by case name. Two files are one case, whatever their names.

    A folder is one case too when it holds several files named as `structures`, or stands against a file and
    holds no case of that file's name.
    """
    single = [not path.is_dir() or _holds_structures(path, structures) for path in (pred, ref)]
    if single[0] != single[1]:
        one, other = (pred, ref) if single[0] else (ref, pred)
        alone, cases = {name_of(one): one}, find_cases(other)
        if match_cases(alone, cases) or not structure_files(other):
            return (alone, cases) if single[0] else (cases, alone)
    if not any(single):
        return find_cases(pred), find_cases(ref)
    return {name_of(ref): pred}, {name_of(ref): ref}


def _holds_structures(folder: Path, structures: Collection[str]) -> bool:
    return sum(stem_of(path) in structures and not stem_of(path).isdecimal() for path in volumes_in(folder)) > 1


def _visible(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
    except OSError as error:
        raise InputError(f"{folder} cannot be listed: {error.strerror}. Check its permissions.") from None


def _is_image(path: Path) -> bool:
    return bool(_IMAGE_SUFFIX.search(stem_of(path))) and not _is_slicer(path)


def _is_slicer(path: Path) -> bool:
    return path.name.lower().endswith(".seg.nrrd")


def _masks_or_images(files: list[Path], images: bool) -> list[Path]:
    """Data sets keep `s1_CTA.mha` beside `s1_label.mha`, and `D1.nrrd` beside `D1.seg.nrrd`."""
    marked = {path for path in files if _is_slicer(path) or name_of(path) != stem_of(path)}
    labelled, segmented = ({_loosely(name_of(path)) for path in each} for each in (marked, filter(_is_slicer, files)))
    pictures = {
        path
        for path in files
        if path not in marked and _loosely(name_of(path)) in (labelled if _is_image(path) else segmented)
    }
    return [path for path in files if path not in (marked if images else pictures)]


def _of_case_folder(folder: Path, images: bool) -> list[Path]:
    files = volumes_in(folder)
    own = [path for path in files if _loosely(name_of(path)) in (_loosely(folder.name), "")]
    if images:
        return [path for path in files if _is_image(path)] or _masks_or_images(own, True)
    if (folder / "segmentations").is_dir():
        return [folder / "segmentations"]
    masks = _masks_or_images(structure_files(folder), False)
    return [path for path in masks if path in own] or ([folder] if masks else files)


def _loosely(name: str) -> str:
    """Empty for a name such as `label`, which says nothing of the case."""
    name = _PREFIX.sub("", _IMAGE_SUFFIX.sub("", unicodedata.normalize("NFC", without_mask_suffix(name))))
    return "" if re.fullmatch(_MASK, name, re.IGNORECASE) else name.casefold()


def _grouped(pairs: Iterable[tuple[str, Item]]) -> dict[str, list[Item]]:
    groups: dict[str, list[Item]] = {}
    for key, item in pairs:
        groups.setdefault(key, []).append(item)
    return groups


def _ambiguous(candidates: list[str]) -> InputError:
    listed = "; ".join(candidates[:3]) + (f"; and {len(candidates) - 3} more cases" if len(candidates) > 3 else "")
    return InputError(f"the pairing is ambiguous. {listed}. Keep one file per case, or list the pairs in a manifest.")
