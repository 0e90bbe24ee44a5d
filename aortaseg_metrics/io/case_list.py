"""Which cases a run scores, from two folders or a manifest. Whatever is wrong here is found before any work."""

import os
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from ..errors import InputError, format_some
from ..results.writing import PathLike
from .case_files import CaseFiles
from .manifest import ManifestRow, read_manifest
from .pairing import existing, find_both, find_cases, match_cases, name_of, structure_files
from .volumes import is_volume

Missing = Literal["miss", "skip"]
Paths = dict[str, Path]


@dataclass(frozen=True)
class CaseList:
    """`raters` holds a second reference in the place of the prediction. `record` says what was chosen and left out."""

    cases: list[CaseFiles]
    raters: list[CaseFiles]
    record: dict[str, Any]


def find_case_list(given: dict[str, PathLike | None], missing: Missing | None, structures: Collection[str]) -> CaseList:
    """`given` has the keys prediction, reference, image, rater and manifest."""
    if missing not in (None, "miss", "skip"):
        raise InputError(f"missing is {missing!r}. Choose 'miss' or 'skip'.")
    paths = {role: existing(path, role) for role, path in given.items() if path is not None}
    if "manifest" in paths:
        found, groups, unmatched = _from_manifest(paths)
    elif "prediction" in paths and "reference" in paths:
        (found, unmatched), groups = _from_folders(paths, structures), {}
    else:
        raise InputError("give the predictions and the references, or a manifest that lists them.")

    references, listed = found["reference"], found["prediction"]
    # A broken link is a case that fails, not a missing one.
    predictions = {name: path for name, path in listed.items() if os.path.lexists(path)}
    lacking = [name for name in references if name not in predictions]
    if not predictions or (lacking and missing is None):
        sought = [f"{name} (no file {listed[name]})" if name in listed else name for name in lacking]
        raise _missing_error(sought, unmatched, anything=bool(predictions))
    folders = [path for path in predictions.values() if path.is_dir()] if lacking else []
    expected = tuple(sorted({name_of(file) for folder in folders for file in structure_files(folder)}))
    cases = [
        CaseFiles(name, predictions.get(name), path, found["image"].get(name), groups.get(name, {}), expected)
        for name, path in references.items()
        if name in predictions or missing == "miss"
    ]
    raters = [replace(case, prediction=found["rater"][case.name]) for case in cases if case.name in found["rater"]]
    for role, has in (("rater", raters), ("image", any(case.image for case in cases))):
        if role in paths and not has:
            names = format_some([case.name for case in cases], 4)
            raise InputError(f"{paths[role]} holds no {role} file for the cases {names}. Name each after its case.")
    record = {
        "paths": {role: str(path.absolute()) for role, path in paths.items()},
        "missing": missing,
        "missing_predictions": lacking,
        "unmatched_predictions": unmatched,
    }
    return CaseList(cases, raters, record)


def _from_folders(paths: Paths, structures: Collection[str]) -> tuple[dict[str, Paths], list[str]]:
    offered, references = find_both(paths["prediction"], paths["reference"], structures)
    found = {"reference": references, "prediction": match_cases(references, offered)}
    found |= {role: _by_name(references, paths.get(role), role) for role in ("image", "rater")}
    paired = set(found["prediction"].values())
    return found, [name for name, path in offered.items() if path not in paired]


def _by_name(names: Collection[str], path: Path | None, role: str) -> Paths:
    if path is None:
        return {}
    if len(names) == 1 and path.is_file():
        return dict.fromkeys(names, path)
    return match_cases(names, find_cases(path, images=role == "image"))


def _from_manifest(paths: Paths) -> tuple[dict[str, Paths], dict[str, dict[str, str]], list[str]]:
    manifest = paths["manifest"]
    entries = _named(read_manifest(manifest), manifest)
    found: dict[str, Paths] = {}
    for role in ("reference", "prediction", "image", "rater"):
        if role in next(iter(entries.values())).cells:
            bases = [*([paths[role]] if role in paths else []), manifest.parent]
            found[role] = {name: _located(cell, bases) for name, each in entries.items() if (cell := each.cells[role])}
        elif role in paths or role in ("image", "rater"):
            found[role] = _by_name(entries, paths.get(role), role)
        else:
            raise InputError(f"{manifest} has no column {role!r}. Add it, or give the folder of the {role}s.")
    if unknown := [f"{name!r} (line {each.line})" for name, each in entries.items() if name not in found["reference"]]:
        zeros = " A spreadsheet may have dropped leading zeros." if unknown[0][1].isdigit() else ""
        raise InputError(f"{manifest}: there is no reference for {format_some(unknown, 6)}.{zeros} Correct the rows.")
    found["reference"] = {name: found["reference"][name] for name in entries}
    unlisted = []
    if "prediction" in paths and "prediction" not in next(iter(entries.values())).cells:
        paired = set(found["prediction"].values())
        unlisted = [name for name, path in find_cases(paths["prediction"]).items() if path not in paired]
    return found, {name: entry.groups for name, entry in entries.items()}, unlisted


def _named(entries: list[ManifestRow], manifest: Path) -> dict[str, ManifestRow]:
    named: dict[str, ManifestRow] = {}
    for entry in entries:
        name = unicodedata.normalize("NFC", entry.cells.get("case", ""))
        if not name and entry.cells.get("reference"):
            name = name_of(_located(entry.cells["reference"], [manifest.parent]))
        elif is_volume(Path(name)):
            name = name_of(Path(name))
        if not name or name in named:
            found = f"repeats the case {name!r} of line {named[name].line}" if name else "names no case"
            raise InputError(f"{manifest}: line {entry.line} {found}. Give each row its own name in a column 'case'.")
        named[name] = entry
    return named


def _located(cell: str, bases: list[Path]) -> Path:
    """A relative path starts at the folder given for its column, or else at the manifest's."""
    candidates = [base / Path(cell.replace("\\", "/")).expanduser() for base in bases]
    return next(filter(Path.exists, candidates), candidates[0])


def _missing_error(lacking: list[str], unmatched: list[str], *, anything: bool) -> InputError:
    found = f"there is no prediction for the reference{'s' * (len(lacking) > 1)} {format_some(lacking)}"
    if unmatched:
        found += f", and no reference for the prediction{'s' * (len(unmatched) > 1)} {format_some(unmatched)}"
    choices = "Pass --missing miss to score such cases as missed, or --missing skip to leave them out."
    return InputError(f"{found}. {choices if anything else 'Check the paths, or list the pairs in a manifest.'}")
