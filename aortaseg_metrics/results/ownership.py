"""Which files are this package's own, and so may be replaced or removed.

Each folder that we write to has a hidden list of the names and fingerprints of our files. A file that someone has
edited since is theirs. A file that is in no list, as from version 0.1, is known by its content.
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

_PICTURE = rb"\x89PNG.{,64}Matplotlib"
# How unlisted files are known: by name and first bytes, and a binary one also by a file of ours that lies beside it.
_SIGNATURES = (
    (r"summary\.json|selection\.json", rb'\{\n "format_version": \d+,\n "(complete|metric)": ', ""),
    (r".*\.csv", rb"(\xef\xbb\xbf)?case,structure,status,[^\n]*(tp,fp,fn,tn,|,error\r)", ""),
    (r".*\.csv", rb"(\xef\xbb\xbf)?(case,branch,detected,connected,iou,|metric,a,b,n,mean_a,mean_b,)", ""),
    (r"sweep\.csv", rb"threshold,precision,recall,dice,hd95,score,", ""),
    (r".*\.html?", rb"\s*<!doctype html>.{,400}default-src 'none'.{,200}<title>Segmentation report, ", ""),
    (r".*\.tex", rb"% Needs \\usepackage\{booktabs\}\.\n\\begin\{table\*\}\n.*\\end\{table\*\}\n\Z", ""),
    (r".*\.(md|txt)", rb"(\| )?(Structure[ |]+n[ |].*resamples of cases|Metric[ |]+A[ |]+B[ |].*Paired by case)", ""),
    (r"selection\.txt", rb"Epoch -?\d+ has the best |No epoch was chosen", ""),
    (r"records\.npz", rb"PK.{28}results\.npy", "summary.json"),
    (r"sweep\.png", _PICTURE, "sweep.csv"),
    (r"selection\.png", _PICTURE, "selection.json"),
    (r"(.*)\.png", _PICTURE, r"\1.nii.gz"),
    (r"(.*)\.nii\.gz", rb"\x1f\x8b\x08\0{6}\xff", r"\1.png"),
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


def _has_our_signature(path: Path, *, needs_sibling: bool = True) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_SIGNATURE_BYTES)
    return any(
        not (sibling and needs_sibling)
        or _has_our_signature(path.with_name(named.expand(sibling)), needs_sibling=False)
        for name, content, sibling in _SIGNATURES
        if (named := re.fullmatch(name, path.name, re.IGNORECASE)) and re.match(content, start, re.DOTALL)
    )
