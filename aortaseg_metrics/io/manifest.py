"""A CSV table of cases: their files, and groups such as the fold or the centre."""

import csv
import io
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError

# About 50,000 cases.
MAX_MANIFEST_BYTES = 16 << 20
_HEADINGS = {
    "case": ("case", "case_id", "case_name", "subject", "subject_id", "id", "name"),
    "prediction": ("prediction", "pred", "predictions"),
    "reference": ("reference", "ref", "references", "label", "gt", "ground_truth"),
    "image": ("image", "ct"),
    "rater": ("rater",),
}


@dataclass(frozen=True)
class ManifestRow:
    """One row. `cells` has a key for each of the columns case, prediction, reference, image and rater that exists."""

    line: int
    cells: dict[str, str]
    groups: dict[str, str]


def read_manifest(path: Path) -> list[ManifestRow]:
    try:
        if path.stat().st_size > MAX_MANIFEST_BYTES:
            raise InputError(f"it is over the limit of {MAX_MANIFEST_BYTES >> 20} MB for a manifest. Check the path.")
        return _entries(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8 text. In a spreadsheet, save it as 'CSV UTF-8'.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}. Check the path.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _entries(text: str) -> list[ManifestRow]:
    start, delimiter = _find_heading(text.split("\n"))
    reader = csv.reader(io.StringIO(text.split("\n", start)[-1]), delimiter=delimiter, skipinitialspace=True)
    if text.count('"') % 2:
        raise InputError("it has an open quote, which would swallow the rows after it. Close it.")
    try:
        rows = [(start + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"line {start + reader.line_num} is no CSV ({error}). Look for an open quote.") from None
    heading = rows[0][1]
    if repeated := [title for title in heading if title and list(map(_plain, heading)).count(_plain(title)) > 1]:
        raise InputError(f"the column {repeated[0]!r} stands twice. Keep one.")
    columns = _known_columns(heading)
    grouping = {title: at for at, title in enumerate(heading) if title and at not in columns.values()}
    spellings: dict[tuple[str, str], str] = {}  # Oslo and OSLO are one centre.
    entries = []
    for line, row in rows[1:]:
        if not any(row) or row == heading or row[0].startswith("#"):
            continue
        if any(row[len(heading) :]):
            raise InputError(f"line {line} has more cells than the heading. Put a name with {delimiter!r} in quotes.")
        row += [""] * (len(heading) - len(row))
        # pandas writes the fold 1 as 1.0 once a cell is empty.
        cells = {title: re.sub(r"^(\d+)\.0$", r"\1", row[at]) for title, at in grouping.items()}
        groups = {title: spellings.setdefault((title, _plain(cell)), cell) for title, cell in cells.items()}
        if any("\n" in row[at] for at in columns.values()):
            raise InputError(f"line {line} ends a name or path of several lines. Look for an open quote above it.")
        entries.append(ManifestRow(line, {key: row[at] for key, at in columns.items()}, groups))
    if not entries:
        raise InputError("it has a heading but no case. Add one row per case.")
    return entries


def _find_heading(lines: list[str]) -> tuple[int, str]:
    """Spreadsheets put a title above it, and separate by semicolons where the comma is the decimal mark."""
    for number, line in enumerate(lines[:50]):
        for delimiter in ",;\t|":
            cells = [cell.strip().strip('"') for cell in line.split(delimiter)]
            if _known_columns(cells).keys() & {"case", "reference"}:
                return number, delimiter
    found = next((f"its first line is {line[:80]!r}" for line in lines if line.strip()), "it is empty")
    raise InputError(f"it has no column 'case' or 'reference': {found}. Add a heading.")


def _known_columns(heading: list[str]) -> dict[str, int]:
    titles = [re.sub(r"_(path|file)$", "", _plain(title).replace("-", "_")) for title in heading]
    found = {key: [titles.index(name) for name in names if name in titles] for key, names in _HEADINGS.items()}
    return {key: places[0] for key, places in found.items() if places}


def _plain(cell: str) -> str:
    return re.sub(r"\s+", "_", unicodedata.normalize("NFKC", cell).casefold())
