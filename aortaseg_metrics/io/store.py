"""Results as a folder: tables for people, and one archive from which they load back whole."""

import io
import json
import platform
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..branches.matching import BRANCH_COLUMNS
from ..case import Case, Masks
from ..config import EvalConfig
from ..engine.grid import Grid
from ..engine.masks import Mask
from ..engine.scan import Array
from ..errors import InputError
from ..files import write_csv, write_json, write_whole
from ..records import CaseRecord
from ..results import Results
from .volumes import PathLike

FORMAT_VERSION = 1
SUMMARY = "summary.json"
ARCHIVE = "records.npz"
_LIBRARIES = ("numpy", "numba", "scipy", "nibabel", "simpleitk")


def save_results(results: Results, folder: PathLike) -> None:
    """Write cases.csv, branches.csv, summary.json and records.npz. Earlier results stay until all four are ready."""
    folder = Path(folder).expanduser()
    failed = [{"case": name, "status": "failed", "error": why} for name, why in results.failures.items()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", ".", folder) as temporary:
            staged = Path(temporary)
            columns = ("case", "structure", "status", *results.config.metrics)
            write_csv(staged / "cases.csv", [*results.case_rows(), *failed], columns)
            write_csv(staged / "branches.csv", results.branch_rows(), ("case", *BRANCH_COLUMNS))
            write_whole(staged / ARCHIVE, _archive(results))
            write_json(staged / SUMMARY, _summary(results))
            for name in (ARCHIVE, "cases.csv", "branches.csv", SUMMARY):
                (staged / name).replace(folder / name)
    except OSError as error:
        raise OSError(error.errno, error.strerror, error.filename2 or str(folder)) from None


def load_results(folder: PathLike) -> Results:
    """The results that `save_results`, `evaluate_folders(out=...)` or the command line wrote."""
    folder = Path(folder).expanduser()
    folder = folder.parent if folder.is_file() else folder
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        if (written := summary["format_version"]) <= FORMAT_VERSION:
            with (folder / ARCHIVE).open("rb") as file, np.load(file) as arrays:
                results = _unpacked(json.loads(arrays["results"].tobytes()), arrays)
            if (release := summary["versions"]["aortaseg-metrics"]) != __version__:
                results.run.setdefault("version", release)  # The methods paragraph names the one that scored.
            return results
    except OSError as error:
        raise InputError(
            f"{folder} holds no finished results ({Path(error.filename or '').name}: {error.strerror}). Give the "
            "folder that evaluate wrote; if that run was interrupted, run it again."
        ) from None
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"the results in {folder} are damaged or another tool's ({error!r}). Score again.") from None
    raise InputError(
        f"the results in {folder} have format version {written}, but aortaseg-metrics {__version__} reads up to "
        f"version {FORMAT_VERSION}. Upgrade aortaseg-metrics."
    )


def exact_json(content: Any) -> str:
    """Python's JSON, which keeps NaN and infinity."""
    return json.dumps(content, default=lambda scalar: scalar.item())


def _summary(results: Results) -> dict[str, Any]:
    versions = {"aortaseg-metrics": __version__, "python": platform.python_version()}
    groups = {
        by: {name: {"counts": part.counts, "means": part.means} for name, part in results.groups(by).items()}
        for by in results.group_names
    }
    return {
        "format_version": FORMAT_VERSION,
        **_statistics(results),
        "groups": groups,
        "raters": results.raters and _statistics(results.raters),
        "settings": results.config.to_dict(),
        "run": results.run,
        "versions": versions | {name: version(name) for name in _LIBRARIES},
    }


def _statistics(results: Results) -> dict[str, Any]:
    return {
        "complete": results.complete,
        "failures": results.failures,
        "counts": results.counts,
        "means": results.means,
        "notes": {record.name: record.notes for record in results.records if record.notes},
        "summary": results.summary_rows(),
        "branch_summary": results.branch_summary_rows(),
    }


def _archive(results: Results) -> bytes:
    runs: list[Array] = []
    text = exact_json(_packed(results, runs))
    arrays: dict[str, Any] = {f"runs_{number}": each for number, each in enumerate(runs)}
    archive = io.BytesIO()
    np.savez_compressed(archive, results=np.frombuffer(text.encode(), np.uint8), **arrays)
    return archive.getvalue()


def _packed(results: Results, runs: list[Array]) -> dict[str, Any]:
    """Masks go to `runs`, and leave their place in it."""

    def packed_masks(masks: Masks) -> list[Any]:
        first = len(runs)
        runs.extend(np.asfortranarray(mask.runs()) for mask in masks.values())  # Columns compress better.
        return [[label, first + number] for number, label in enumerate(masks)]

    def packed_case(case: Case) -> dict[str, Any]:
        grid = case.grid
        return {
            "name": case.name,
            "prediction": packed_masks(case.prediction),
            "reference": packed_masks(case.reference),
            "grid": [
                grid.array_shape,
                grid.array_spacing,
                None if grid.affine is None else grid.affine.tolist(),
                grid.axes,
            ],
            "diverged": case.diverged,
            "spacing_source": case.spacing_source,
            "groups": dict(case.groups),
            "image": case.image,
            "notes": case.notes,
        }

    return {
        "settings": results.config.to_dict(),
        "failures": results.failures,
        "run": results.run,
        "raters": results.raters and _packed(results.raters, runs),
        "records": [
            record.to_dict() | {"masks": record.masks and packed_case(record.masks)} for record in results.records
        ],
    }


def _unpacked(packed: dict[str, Any], arrays: Mapping[str, Array]) -> Results:
    def unpacked_case(case: dict[str, Any]) -> Case:
        shape, spacing, affine, axes = case["grid"]
        grid = Grid(tuple(shape), spacing and tuple(spacing), affine and np.array(affine), tuple(axes))
        masks: dict[str, Any] = {
            side: {label: Mask.from_runs(arrays[f"runs_{number}"], grid.shape) for label, number in case[side]}
            for side in ("prediction", "reference")
        }
        case.update(masks, grid=grid, notes=tuple(case["notes"]))
        return Case(**case)

    return Results(
        [CaseRecord(**each | {"masks": each["masks"] and unpacked_case(each["masks"])}) for each in packed["records"]],
        EvalConfig(**packed["settings"]),
        failures=packed["failures"],
        run=packed["run"],
        raters=packed["raters"] and _unpacked(packed["raters"], arrays),
    )
