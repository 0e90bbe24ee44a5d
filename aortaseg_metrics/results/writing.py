"""Writing files whole or not at all, and tables that a spreadsheet reads as they were meant."""

import csv
import io
import json
import math
import os
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]

# A spreadsheet runs a cell that starts with one of these. An apostrophe in front keeps it text.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def write_whole(path: Path, content: bytes | str) -> None:
    """Write beside `path` and rename, so that a kill or a full disk leaves the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]], columns: Iterable[str] = ()) -> None:
    """NaN is an empty cell. `columns` come first, and make the header of an empty table."""
    header = list(dict.fromkeys([*columns, *(key for row in rows for key in row)]))
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value) for value in row] for row in [header, *(map(r.get, header) for r in rows)])
    # Excel only takes a file for UTF-8 by its byte order mark.
    write_whole(path, text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig", "replace"))


def write_json(path: Path, content: Any) -> None:
    """Strict JSON: NaN is null, and infinity is the text "inf"."""
    write_whole(path, json.dumps(_strict(content), indent=1, allow_nan=False) + "\n")


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
    return "" if isinstance(value, float) and math.isnan(value) else value


def _strict(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _strict(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
