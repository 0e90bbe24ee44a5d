"""Scoring folders of files."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from .. import __version__
from ..config import ConfigLike, EvalConfig, load_config
from ..engine.threads import thread_count
from ..errors import InputError, format_some
from ..results import Results
from ..results.store import save_results
from ..results.writing import PathLike
from ..scoring import score_case
from ..scoring.record import PICTURED_CASES, CaseRecord, keep_worst_masks
from .case_files import CaseFiles, OpenCase
from .case_list import Missing, find_case_list
from .progress import SavedCase, claimed

logger = logging.getLogger(__name__)

# A second rater's masks are references: numbered like the first, and taken as they are.
_AS_REFERENCE = {
    "prediction_labels": None,
    "prediction": "auto",
    "keep_largest_component": False,
    "min_component_ml": 0,
}
_MOST_NOTES_LOGGED = 10


def evaluate_folders(
    pred: PathLike | None = None,
    ref: PathLike | None = None,
    *,
    config: ConfigLike = None,
    out: PathLike | None = None,
    manifest: PathLike | None = None,
    missing: Missing | None = None,
    resample: bool = False,
    images: PathLike | None = None,
    raters: PathLike | None = None,
    workers: int | None = None,
    progress: Callable[[int, int], object] | None = None,
    **settings: Any,
) -> Results:
    """Score each prediction against the reference of the same case name.

    A case that cannot be scored is logged as a warning and listed in `Results.failures`; the others go on.

    Args:
        pred, ref: folders of NIfTI, MetaImage or NRRD files or of one folder per case; or two single files.
        config: an `EvalConfig`, a mapping, a preset's name, or the path of a YAML file or an nnU-Net dataset.json.
        out: where to save the results. A later run into it redoes only the cases whose files or settings changed.
        manifest: a CSV file that lists the cases, with their paths or groups.
        missing: for references without a prediction: "miss" scores them as missed, "skip" leaves them out.
        resample: bring a prediction on another grid onto the reference's, by nearest neighbour.
        images: the CTs, for the report's pictures.
        raters: a second set of references, scored against the first as `Results.raters`.
        workers: how many cases run at once; by default one per core, up to 8.
        progress: called with the number of cases done and their total.
        settings: single keys of `EvalConfig`, which override `config`.
    """
    config = load_config(config, **settings)
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}. Give 1 or more, or leave it out for one per core.")
    given = {"prediction": pred, "reference": ref, "image": images, "rater": raters, "manifest": manifest}
    cohort = find_case_list(given, missing, config.structures or ())
    folder = None if out is None else Path(out).expanduser()
    with claimed(folder) if folder else nullcontext():
        run = _Run(folder, resample, workers or thread_count(), progress, len(cohort.cases) + len(cohort.raters))
        results = run.score(cohort.cases, config, "case").check_labels()
        results.run = cohort.record | {"resample": resample, "version": __version__}
        if cohort.raters:
            results.raters = run.score(cohort.raters, load_config(config, **_AS_REFERENCE), "rater", pictured=0)
        _log_remarks(results)
        if folder:
            save_results(results, folder)
    return results


class _Outcome(NamedTuple):
    """A record or a failure. `unsaved` is the place of a record that was not taken from an earlier run."""

    record: CaseRecord | None
    failure: str = ""
    unsaved: SavedCase | None = None


@dataclass
class _Run:
    """Workers only read and score. The caller's thread writes, so that nothing is written once it is interrupted."""

    folder: Path | None
    resample: bool
    workers: int
    progress: Callable[[int, int], object] | None
    total: int
    done: int = 0
    one_volume: threading.Lock = field(default_factory=threading.Lock)

    def score(self, cases: list[CaseFiles], config: EvalConfig, kind: str, pictured: int = PICTURED_CASES) -> Results:
        outcomes: dict[str, _Outcome] = {}
        worst: list[CaseRecord] = []
        self._advance(0)
        pool = ThreadPoolExecutor(self.workers, thread_name_prefix="aortaseg-case")
        try:
            names = {pool.submit(self._attempt, files, config, kind): files.name for files in cases}
            for future in as_completed(names):
                record, failure, unsaved = outcomes[names[future]] = future.result()
                if record is None:
                    logger.warning("%s%s", "second rater, " if kind == "rater" else "", failure)
                else:
                    worst = keep_worst_masks([*worst, record], pictured)
                    if unsaved:
                        unsaved.save(record)
                self._advance(1)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        records = [record for files in cases if (record := outcomes[files.name].record)]
        if self.folder and (kept := sum(bool(each.record and not each.unsaved) for each in outcomes.values())):
            logger.info("%d of %d %ss were already scored in %s.", kept, len(cases), kind, self.folder)
            self._restore_masks(records, cases, config, pictured)
        failures = {files.name: failure for files in cases if (failure := outcomes[files.name].failure)}
        return Results(records, config, failures=failures)

    def _attempt(self, files: CaseFiles, config: EvalConfig, kind: str) -> _Outcome:
        try:
            opened = OpenCase(files, config, resample=self.resample)
            saved = SavedCase(self.folder, kind, files, opened.headers, config, self.resample) if self.folder else None
            if saved and (record := saved.load()):
                return _Outcome(record)
            with self.one_volume if opened.holds_volume else nullcontext():
                return _Outcome(score_case(opened.read(), config, keep_masks=True), unsaved=saved)
        except InputError as error:
            return _Outcome(None, str(error))
        except Exception as error:  # Not even a fault of ours may cost the other cases their rows.
            logger.debug("case %s failed", files.name, exc_info=True)
            return _Outcome(None, f"case {files.name}: {type(error).__name__}: {error}")

    def _restore_masks(self, records: list[CaseRecord], cases: list[CaseFiles], config: EvalConfig, count: int) -> None:
        """Records of an earlier run have no masks, so the worst are read again."""
        files = {each.name: each for each in cases}
        for record in sorted(records, key=CaseRecord.rank)[:count]:
            if record.masks is None:
                with suppress(InputError):  # A file that has changed since only costs its picture.
                    record.masks = replace(
                        OpenCase(files[record.name], config, resample=self.resample).read(), soft=None
                    )
        keep_worst_masks(records, count)

    def _advance(self, cases: int) -> None:
        self.done += cases
        if self.progress:
            self.progress(self.done, self.total)


def _log_remarks(results: Results) -> None:
    if unmatched := results.run["unmatched_predictions"]:
        why = "a row in the manifest" if "manifest" in results.run["paths"] else "a reference"
        logger.warning("not scored, for want of %s: the predictions %s.", why, format_some(unmatched))
    if results.run["missing"] == "skip" and (lacking := results.run["missing_predictions"]):
        logger.warning("left out, for want of a prediction: %s.", format_some(lacking))
    noted: dict[str, list[str]] = {}
    for record in results.records:
        for note in record.notes:
            noted.setdefault(note, []).append(record.name)
    for note, names in list(noted.items())[:_MOST_NOTES_LOGGED]:
        logger.warning("case%s %s: %s", "s" * (len(names) > 1), format_some(names, 4), note)
    if len(noted) > _MOST_NOTES_LOGGED:
        logger.warning("%d more notes are in the results.", len(noted) - _MOST_NOTES_LOGGED)
