"""Finding the cases in a folder, and matching the files of two folders by case name."""

import functools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from ..errors import InputError, format_some
from ..inputs.batches import case_name
from ..paths import user_path
from ..results.store import ARCHIVE
from ..results.writing import PathLike
from .naming import is_anatomical, plain
from .volumes import SUFFIXES, is_volume

Item = TypeVar("Item")

_MASK = (
    "labels?|labelmap|lbl|segs?|segmentations?|masks?|preds?|predictions?|predicted|refs?|reference|gt|"
    "ground[-_]?truth|truth|probs?|probabilities|probability|logits|softmax|trans"
)
_IMAGE = "cta?|img|images?|imaging|volume"
_MASK_SUFFIX = re.compile(rf"(?<=.)([-_. ]({_MASK}))+$", re.IGNORECASE)
# nnU-Net ends an image's name in _0000, but case_0000 is a case.
_IMAGE_SUFFIX = re.compile(rf"(^|[-_. ])({_IMAGE})$|(?<=\d)_0000$", re.IGNORECASE)
_PREFIX = re.compile(rf"^({_MASK}|{_IMAGE})([-_. ]|(?=\d))", re.IGNORECASE)
# Formats of masks that are not read. Such a file is named, in case it was meant to be scored.
_OTHER_FORMATS = (".hdr", ".nii.bz2", ".nii.zst", ".mgz", ".mnc", ".vtk", ".vti", ".npy", ".dcm", ".tif", ".tiff")
_DEEPEST_LEVEL = 5


def existing(path: PathLike, role: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"the {role} is a {type(path).__name__}. Give a path, or score arrays with evaluate_case.")
    found = user_path(path)
    if not found.exists():
        raise InputError(f"the {role} path {found} does not exist. Check it.")
    return found


def stem_of(path: Path) -> str:
    if is_volume(path) or path.suffix == ".npz":
        return _stem(path.name)
    return unicodedata.normalize("NFC", path.resolve().name)


@functools.lru_cache(maxsize=4096)
def _stem(file: str) -> str:
    return unicodedata.normalize("NFC", case_name(file))  # macOS stores an accent apart from its letter.


def name_of(path: Path) -> str:
    """The case that a file or folder belongs to: `s01_label.nii.gz` is `s01`."""
    return without_mask_suffix(stem_of(path))


@functools.lru_cache(maxsize=4096)
def without_mask_suffix(name: str) -> str:
    return _MASK_SUFFIX.sub("", name)


def volumes_in(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if is_volume(path) and not path.is_dir()]


def structure_names(file: Path) -> tuple[str, ...]:
    """What a file in a case's folder may be called in a config: `s1/s1_aorta_mask.nii` is `aorta` first."""
    return _structure_names(file.name, *(folder.name for folder in file.parents[:2]))


@functools.lru_cache(maxsize=4096)
def _structure_names(file: str, *folders: str) -> tuple[str, ...]:
    stem = _stem(file)
    name = whole = without_mask_suffix(stem)
    for folder in filter(None, folders):
        name = re.sub(rf"(?i)^{re.escape(unicodedata.normalize('NFC', folder))}[-_. ]+(?=.)", "", name)
    return tuple(dict.fromkeys([name, whole, stem]))


def find_cases(folder: Path, known: Collection[str] = (), *, images: bool = False) -> dict[str, Path]:
    """By case name: a file, or a folder with one file per structure. Of two cases of one name, the shallower counts.

    Args:
        known: the plain names of the config's structures.
        images: find the CTs in place of the masks.
    """
    if not folder.is_dir():
        return {name_of(folder): folder}
    cases: dict[str, Path] = {}
    found, level = [(name_of(path), path) for path in _masks_or_images(volumes_in(folder), images)], [folder]
    for _ in range(_DEEPEST_LEVEL):
        held = {inner: case_sources(inner, known, images=images) for each in level for inner in _folders_in(each)}
        found += [
            (without_mask_suffix(unicodedata.normalize("NFC", inner.name)), path)
            for inner, paths in held.items()
            for path in paths
        ]
        new = {name: paths for name, paths in _grouped(found).items() if name not in cases}
        if repeated := [f"case {name}: {format_some(paths)}" for name, paths in new.items() if len(paths) > 1]:
            raise _ambiguous(repeated)
        cases |= {name: paths[0] for name, paths in new.items()}
        found, level = [], [inner for inner, paths in held.items() if not paths]
    # nnU-Net's probabilities, where its masks were not kept.
    cases = cases or {
        name_of(path): path for path in _visible(folder) if path.suffix == ".npz" and path.name != ARCHIVE
    }
    if not cases:
        listed = format_some([path.name for path in _visible(folder)], 4) or "nothing"
        raise InputError(f"{folder} holds {listed}, and no file ending in {', '.join(SUFFIXES)}. Check the path.")
    return dict(sorted(cases.items()))


def case_sources(folder: Path, known: Collection[str], *, images: bool = False) -> list[Path]:
    """What stands for the case in its own folder: a label map, or a folder with a file per structure."""
    files = volumes_in(folder)
    own = [path for path in files if _loosely(name_of(path)) in (_loosely(folder.name), "")]
    if images:
        pictures = [path for path in files if is_named_as_image(path)]
        return [path for path in pictures if path in own] or pictures or _masks_or_images(own, True)
    masks = _masks_or_images(
        [path for path in files if not is_named_as_image(path) or _is_declared(path, known)], False
    )
    nested = [each for each in _folders_in(folder) if _loosely(each.name) in (_loosely(folder.name), "")]
    if (folder / "segmentations").is_dir() or (len(nested) == 1 and not masks and volumes_in(nested[0])):
        inner = folder / "segmentations" if (folder / "segmentations").is_dir() else nested[0]
        maps = [path for path in volumes_in(inner) if _loosely(name_of(path)) in (_loosely(folder.name), "")]
        return _masks_or_images(maps, False) if maps == volumes_in(inner) else [inner]
    if maps := [path for path in masks if path in own and not _is_declared(path, known)]:
        return maps
    # MONAI's SaveImage writes s1/s1_POSTFIX.nii.gz.
    if len(masks) == 1 and structure_names(masks[0])[0] != name_of(masks[0]) and not _is_structure(masks[0], known):
        return masks
    return [folder] if masks or len(files) > 1 else files


def refuse_doubtful_folders(cases: Mapping[str, Collection[Path]], known: Collection[str], root: Path) -> None:
    """A folder of masks may be one case's structures, or a centre's cases. Names must show that it is the first.

    Args:
        root: the path that the user gave. If that is the case's folder, its name says nothing.
    """
    folders = {name: [path for path in paths if path.is_dir()] for name, paths in cases.items()}
    names = {
        case: {plain(structure_names(file)[0]) for each in own for file in _masks_in(each)}
        for case, own in folders.items()
    }
    counts = Counter(name for own in names.values() for name in own)
    for case, own in folders.items():
        if not own or any(_is_structure(file, known) for folder in own for file in volumes_in(folder)):
            continue
        # Structures recur from case to case, and patients do not.
        recurring = sum(counts[name] > 1 for name in names[case])
        if root in own or _are_numbered([case]):  # The folder is likely a case, so less is asked.
            are_structures = recurring > 0 or len(cases) == len(names[case]) == 1
        else:
            are_structures = 2 * recurring > len(names[case])
        if not are_structures or _are_numbered(names[case]):
            raise InputError(
                f"{own[-1]} holds {format_some([file.name for file in volumes_in(own[-1])], 4)}, which may be cases, "
                f"or the structures of a case {case!r}. If they are cases, move them up beside the others, or list "
                "them in a manifest with the columns case, prediction and reference. If they are structures, name "
                "them in the config, or list their folder in the manifest."
            )


def find_masks(path: Path, known: Collection[str]) -> dict[str, Path]:
    """By case name, for a command that takes one mask, one case's folder of structures, or a folder of cases."""
    if not path.is_dir() or any(_is_structure(file, known) for file in _masks_in(path)):
        return {name_of(path): path}
    cases = find_cases(path, known)
    refuse_doubtful_folders({name: [each] for name, each in cases.items()}, known, path)
    return cases


def unused_files(folder: Path, used: Collection[Path]) -> list[Path]:
    """The masks in and below a folder that belong to none of its cases."""
    unused: list[Path] = []
    names, level = {name_of(path) for path in used}, [folder] if folder.is_dir() else []
    for _ in range(_DEEPEST_LEVEL + 2):
        for each in level:
            unused += [] if each in used else [path for path in _masks_in(each) if path not in used]
            others = [path for path in _visible(each) if path.name.lower().endswith(_OTHER_FORMATS)]
            # A few will do for a series of slices.
            unused += [path for path in others if not {path.name.partition(".")[0], each.name} & names][:10]
        level = [inner for each in level for inner in _folders_in(each)]
    return unused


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


def find_both(pred: Path, ref: Path, known: Collection[str]) -> tuple[dict[str, Path], dict[str, Path]]:
    """The predictions and the references by case name. Two files are one case, whatever their names.

    A folder is one case too when it holds several files with `known` names, or stands against a file and
    holds no case of that file's name.
    """
    single = [not path.is_dir() or _holds_structures(path, known) for path in (pred, ref)]
    if single[0] != single[1]:
        one, other = (pred, ref) if single[0] else (ref, pred)
        alone, cases = {name_of(one): one}, find_cases(other, known)
        if match_cases(alone, cases) or not _masks_in(other):
            return (alone, cases) if single[0] else (cases, alone)
    if not any(single):
        return find_cases(pred, known), find_cases(ref, known)
    return {name_of(ref): pred}, {name_of(ref): ref}


def _holds_structures(folder: Path, known: Collection[str]) -> bool:
    return sum(_is_declared(path, known) for path in volumes_in(folder)) > 1


def _is_declared(file: Path, known: Collection[str]) -> bool:
    return any(plain(name) in known for name in structure_names(file))


def _is_structure(file: Path, known: Collection[str]) -> bool:
    return _is_declared(file, known) or any(map(is_anatomical, structure_names(file)))


def _are_numbered(names: Collection[str]) -> bool:
    """Whether most of them look like the names of cases."""
    return 2 * sum(len(name) < 2 or any(map(str.isdigit, name)) for name in names) > len(names)


def _masks_in(folder: Path) -> list[Path]:
    return _masks_or_images([path for path in volumes_in(folder) if not is_named_as_image(path)], False)


def _folders_in(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.is_dir()]


def _visible(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith((".", "__MACOSX"))]  # noqa: PTH208
    except OSError as error:
        raise InputError(f"{folder} cannot be listed: {error.strerror}. Check its permissions.") from None


def is_named_as_image(path: Path) -> bool:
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
        if path not in marked and _loosely(name_of(path)) in (labelled if is_named_as_image(path) else segmented)
    }
    return [path for path in files if path not in (marked if images else pictures)]


@functools.lru_cache(maxsize=4096)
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
