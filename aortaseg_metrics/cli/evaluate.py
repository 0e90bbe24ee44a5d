"""`aortaseg-metrics evaluate`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ..errors import format_some
from .options import Config, Settings, parse_settings

INCOMPLETE = 1
REPORT = "report.html"


class Missing(StrEnum):
    MISS = "miss"
    SKIP = "skip"


def evaluate(
    pred: Annotated[Path | None, Argument(metavar="PRED", help="The predictions: a folder, or one file.")] = None,
    ref: Annotated[Path | None, Argument(metavar="REF", help="The references: a folder, or one file.")] = None,
    *,
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder for the results.")],
    config: Config = None,
    metrics: Annotated[
        str | None, Option(metavar="NAMES", help="Such as dice,hd95,assd. By default the config's, or else all.")
    ] = None,
    settings: Settings = None,
    manifest: Annotated[
        Path | None, Option(metavar="CSV", help="A table of the cases, with their paths, fold or centre.")
    ] = None,
    missing: Annotated[
        Missing | None, Option(help="Score references without a prediction as missed, or leave them out.")
    ] = None,
    resample: Annotated[
        bool, Option("--resample", help="Bring predictions on another grid onto the reference's.")
    ] = False,
    images: Annotated[Path | None, Option(metavar="DIR", help="The CTs, for the report's pictures.")] = None,
    raters: Annotated[Path | None, Option(metavar="DIR", help="A second rater's masks, as the noise floor.")] = None,
    workers: Annotated[
        int | None, Option(metavar="N", help="How many cases run at once. By default one per core, up to 8.")
    ] = None,
    report: Annotated[bool, Option(help=f"Write {REPORT}.")] = True,
) -> None:
    """Score predictions against their references.

    Reads NIfTI, MetaImage and NRRD, or a folder per case with a file per structure. An interrupted run continues
    where it stopped. The exit status is 1 if any case could not be scored.
    """
    from ..config import load_config
    from ..io.folders import evaluate_folders
    from ..io.progress import claimed
    from ..results.ownership import refuse_foreign
    from ..results.writing import remove_if_ours
    from .terminal import print_results, showing_progress

    chosen = load_config(config, **parse_settings(settings))
    if metrics is not None or "metrics" not in chosen.model_fields_set:
        chosen = load_config(chosen, metrics="all" if metrics is None else metrics)
    out = out.expanduser()
    if report:
        refuse_foreign(out / REPORT)
    with claimed(out):
        with showing_progress() as progress:
            results = evaluate_folders(
                pred,
                ref,
                config=chosen,
                out=out,
                manifest=manifest,
                missing=missing.value if missing else None,
                resample=resample,
                images=images,
                raters=raters,
                workers=workers,
                progress=progress,
            )
        remove_if_ours(out / REPORT)  # An earlier run's would contradict the new tables.
        if report and results.records:
            from ..report.page import write_report

            write_report(results, out / REPORT)
    if results.records:  # After the files, since a closed pipe ends the program here.
        print_results(results)
    print(f"The results are in {out}." + (f" Open {out / REPORT}" if report and results.records else ""))
    failed = list(results.failures)
    if results.raters:
        failed += [f"{name} (second rater)" for name in results.raters.failures]
    if failed:
        print(f"Incomplete: {len(failed)} failed, and no mean includes them: {format_some(failed)}.", file=sys.stderr)
        raise typer.Exit(INCOMPLETE)
