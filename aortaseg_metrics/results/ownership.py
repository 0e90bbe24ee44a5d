"""Which files are this package's own, and so may be replaced or removed.

Each folder that we write to has a hidden list of the names and fingerprints of our files. A file that someone has
edited since is theirs. Results from version 0.1, or copied without that list, are known by their content.
"""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from ..errors import InputError, format_some

LEDGER = ".aortaseg-files"
# A checkpoint can be a gigabyte, so a fingerprint reads this much of each end of a file.
_END_BYTES = 1 << 23
_SIGNATURE_BYTES = 1 << 16

# Results and runs must open and go on without the list. Their files are known by name and by their first bytes.
_SIGNATURES = (
    (r"summary\.json|selection\.json", rb'\{\n "format_version": \d+,\n "(complete|metric)": '),
    (r".*\.csv", rb"(\xef\xbb\xbf)?case,structure,status,[^\n]*(tp,fp,fn,tn,|,error\r)"),
    (r".*\.csv", rb"(\xef\xbb\xbf)?case,branch,detected,connected,"),
    (r"selection\.txt", rb"Epoch -?\d+ has the best |No epoch was chosen"),
    (r"records\.npz", rb"PK.{28}results\.npy"),
)


def is_ours(path: Path) -> bool:
    """Whether this package wrote the file as it now is."""
    if path.is_file() and (line_start := _line_start(path)) in (ledger := _ledger_beside(path)):
        return line_start + fingerprint(path).encode() in ledger
    return _has_our_signature(path)


def refuse_foreign(*paths: Path) -> None:
    """Raise an `InputError` if writing to any of the paths would replace a file that is not ours."""
    if foreign := [path for path in paths if os.path.lexists(path) and not is_ours(path)]:
        them = "it" if len(foreign) == 1 else "them"
        raise InputError(
            f"{format_some(foreign, 4)} would be replaced, but aortaseg-metrics did not write {them}, or someone has "
            f"changed {them} since. Choose another place for the output, or move {them} away."
        )


def record_as_ours(path: Path, content: Path | None = None) -> None:
    """List a file as ours: one that a library has just saved for us, or with `content`, one about to be moved there."""
    # One short appended line, so that jobs which share a folder need no lock. In a folder that people
    # share, the list may be another's. The file then stays unlisted, and so is never replaced.
    with suppress(PermissionError), path.with_name(LEDGER).open("ab") as ledger:
        ledger.write(_line_start(path) + fingerprint(content or path).encode())


def is_listed(path: Path) -> bool:
    return _line_start(path) in _ledger_beside(path)


def _ledger_beside(path: Path) -> bytes:
    try:
        return path.with_name(LEDGER).read_bytes()
    except FileNotFoundError:
        return b""


def _line_start(path: Path) -> bytes:
    return f"\n{quote(os.fsencode(path.name), safe='=')} ".encode()


def fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        digest = hashlib.sha256(b"%d " % size + file.read(_END_BYTES))
        file.seek(max(file.tell(), size - _END_BYTES))
        digest.update(file.read())
    return digest.hexdigest()[:32]


def _has_our_signature(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_SIGNATURE_BYTES)
    return any(re.fullmatch(name, path.name) and re.match(content, start, re.DOTALL) for name, content in _SIGNATURES)
