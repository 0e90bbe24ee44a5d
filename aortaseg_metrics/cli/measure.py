"""`aortaseg-metrics measure`."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from ..errors import format_some, naming_case
from .evaluate import INCOMPLETE
from .options import Config, Settings, parse_settings

if TYPE_CHECKING:
    from ..analysis.measurement import MeasuredAorta

COHORT_TABLE = "measurements.csv"
_FILES = ("profile.csv", "segments.csv", "branches.csv", "profile.png")
_PRINTED = {"length_mm": "length", "max_diameter_mm": "largest", "min_diameter_mm": "smallest"}


def measure(
    masks: Annotated[Path, Argument(metavar="MASK_OR_FOLDER", help="One mask, or a folder of them.")],
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder for the tables and pictures.")],
    config: Config = None,
    settings: Settings = None,
) -> None:
    """Measure the diameters of aortas, with no reference.

    Writes NAME_profile.csv, NAME_segments.csv, NAME_branches.csv and NAME_profile.png for each mask, and for a folder
    every mask's segments in measurements.csv. The exit status is 1 if a mask of a folder could not be measured.
    """
    from ..analysis.measurement import MeasuredAorta
    from ..config import load_config
    from ..io.case_files import CaseFiles, OpenCase
    from ..io.folders import attempted
    from ..io.naming import declared_names
    from ..io.pairing import existing, find_masks, unused_files
    from ..report.diameter_charts import NO_DEVICE
    from ..results.ownership import refuse_foreign
    from ..results.writing import remove_if_ours, write_csv

    chosen = load_config(config, **parse_settings(settings))
    source, out = existing(masks, "mask"), out.expanduser()
    cases = find_masks(source, declared_names(chosen))
    is_cohort = source not in cases.values()
    paths = {name: [out / f"{name}_{file}" for file in _FILES] for name in cases}
    refuse_foreign(*(path for own in paths.values() for path in own), *[out / COHORT_TABLE] * is_cohort)
    if is_cohort and (unused := unused_files(source, set(cases.values()))):
        print(f"not measured, since they belong to no case: {format_some(unused, 6)}.", file=sys.stderr)

    def measured(name: str) -> MeasuredAorta:
        case = OpenCase(CaseFiles(name, None, cases[name]), chosen).read()
        with naming_case(name):
            return MeasuredAorta(case, chosen)

    rows, failed = [], []
    for name in cases:
        aorta = attempted(name, partial(measured, name)) if is_cohort else measured(name)
        if isinstance(aorta, str):
            print(aorta, file=sys.stderr)
            failed.append(name)
            rows.append({"case": name, "error": aorta})
            for stale in paths[name]:
                remove_if_ours(stale)
            continue
        _write(aorta, paths[name])
        rows += [{"case": name, **row} for row in aorta.segment_rows()]
        print(f"{name}: the largest diameter is {aorta.max_diameter_mm:.1f} mm." + ("" if is_cohort else _table(aorta)))
    if is_cohort:
        write_csv(out / COHORT_TABLE, rows, ("case", "segment"))
    print(f"{NO_DEVICE}\nThe results are in {out}.")
    if failed:
        print(f"Incomplete: {len(failed)} could not be measured: {format_some(failed)}.", file=sys.stderr)
        raise Exit(INCOMPLETE)


def _write(aorta: "MeasuredAorta", paths: list[Path]) -> None:
    from ..analysis.measurement import BRANCH_TABLE_COLUMNS
    from ..report.style import figure_bytes
    from ..results.writing import csv_bytes, write_files

    tables = map(csv_bytes, (aorta.profile_rows(), aorta.segment_rows()))
    contents = *tables, csv_bytes(aorta.branch_rows(), BRANCH_TABLE_COLUMNS), figure_bytes(aorta.figure())
    write_files(dict(zip(paths, contents, strict=True)))


def _table(aorta: "MeasuredAorta") -> str:
    from ..report.formats import Table, number

    rows = [
        [row["segment"], *(number(row[key], "diameter_error_mm") for key in _PRINTED)] for row in aorta.segment_rows()
    ]
    return f"\n{Table(['segment', *(f'{title} (mm)' for title in _PRINTED.values())], rows)}"
