"""Writing files whole or not at all, never over someone else's, and tables that a spreadsheet reads rightly."""

import csv
import io
import json
import math
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from .ownership import is_listed, is_ours, record_as_ours, refuse_foreign

PathLike = str | os.PathLike[str]
PARTIAL_FILES = ".aortaseg-*.partial"

# A spreadsheet runs a cell that starts with one of these. An apostrophe in front keeps it text.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def write_whole(path: Path, content: bytes | str) -> None:
    """Write one file, as `write_files` does."""
    write_files({path: content})


def write_files(contents: Mapping[Path, bytes | str]) -> None:
    """Write files that belong together. The earlier ones stay until all the new ones are on the disk.

    Raises:
        InputError: one of the paths holds a file that this package did not write. Nothing is written then.
    """
    refuse_foreign(*contents)
    with ExitStack() as stack:
        ready = {path: stack.enter_context(staged(path, content)) for path, content in contents.items()}
        for path, partial in ready.items():
            if path.exists() and not is_listed(path):
                record_as_ours(path)  # Else, after a kill before the rename, the old file would look edited.
            record_as_ours(path, partial)
        for path, partial in ready.items():
            partial.replace(path)


@contextmanager
def staged(path: Path, content: bytes | str) -> Iterator[Path]:
    """A hidden file beside `path` that holds the content. Renaming it replaces the old file in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(path)
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        yield partial
    except OSError as error:
        raise OSError(error.errno, error.strerror, error.filename2 or str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def partial_path(path: Path) -> Path:
    """Return a hidden name beside `path` that no other writer uses."""
    return path.with_name(PARTIAL_FILES.replace("*", uuid.uuid4().hex))


def remove_if_ours(path: Path) -> None:
    if is_ours(path):
        path.unlink()


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]], columns: Iterable[str] = ()) -> None:
    write_whole(path, csv_bytes(rows, columns))


def csv_bytes(rows: Sequence[Mapping[str, Any]], columns: Iterable[str] = ()) -> bytes:
    """NaN is an empty cell. `columns` come first, and make the header of an empty table."""
    header = list(dict.fromkeys([*columns, *(key for row in rows for key in row)]))
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value) for value in row] for row in [header, *(map(r.get, header) for r in rows)])
    # Excel only takes a file for UTF-8 by its byte order mark.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig", "replace")


def json_text(content: Any, indent: int | None = 1) -> str:
    """Strict JSON: NaN is null, and infinity is the text "inf"."""
    separators = None if indent else (",", ":")
    return json.dumps(_strict(content), indent=indent, separators=separators, allow_nan=False) + "\n"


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
