"""The output folder during a run: one run at a time, and a file per finished case, so that a run can continue."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from .. import __version__
from ..config import EvalConfig
from ..errors import InputError
from ..results import Results
from ..results.archive import DAMAGE, FORMAT_VERSION, exact_json, pack, unpack
from ..results.ownership import refuse_foreign
from ..results.store import result_paths
from ..results.writing import PARTIAL_FILES, staged
from ..scoring.record import CaseRecord
from ..scoring.recording import METHODS
from .case_files import OpenCase

PROGRESS = ".progress"


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold the folder for one run, having checked that it can be written. A thread may claim it again."""
    refuse_foreign(*result_paths(folder))
    progress = folder.resolve() / PROGRESS
    with ExitStack() as held:
        try:
            progress.mkdir(parents=True, exist_ok=True)
            # The system drops the lock with the process. Some cluster file systems have no locks.
            with suppress(NotImplementedError):
                held.enter_context(FileLock(progress / "aortaseg.lock", timeout=0, is_singleton=True))
            for place in (progress, progress.parent):
                for left in place.glob(PARTIAL_FILES):
                    left.unlink()
                with staged(place / "probe", b"1"):
                    pass
        except Timeout:
            raise InputError(f"another run is writing to {folder}. Wait for it, or choose another folder.") from None
        except OSError as error:
            raise InputError(f"{folder} cannot be written: {error.strerror}. Choose another output folder.") from None
        yield


class SavedCase:
    """The place of one case's record and masks, which are good while its files and the settings stay as they are."""

    def __init__(self, folder: Path, kind: str, case: OpenCase, config: EvalConfig) -> None:
        self._path, self._config = folder / PROGRESS / f"{kind}-{_digest(case.files.name)}.npz", config
        stats = [(str(file.resolve()), file.stat()) for file in case.paths]
        # `cp -p` keeps the old mtime when it replaces a file, so the ctime counts too.
        states = [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats]
        versions = [__version__, FORMAT_VERSION, METHODS]
        sides = [path and str(path.resolve()) for path in (case.files.prediction, case.files.reference)]
        self._key = _digest([versions, config.to_dict(), sides, states, case.context()])

    def load(self) -> CaseRecord | None:
        try:
            saved = unpack(self._path)
        except (OSError, *DAMAGE):
            return None
        return saved.records[0] if saved.run.get("key") == self._key else None

    def save(self, record: CaseRecord) -> None:
        with staged(self._path, pack(Results([record], self._config, run={"key": self._key}))) as partial:
            partial.replace(self._path)


def _digest(content: object) -> str:
    return hashlib.sha256(exact_json(content).encode()).hexdigest()[:32]
