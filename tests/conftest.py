import gc
import os
import sys
import time
from pathlib import Path

import pytest

SLOWEST_FILES = ["test_examples.py", "test_split.py", "test_distributed.py"]


def pytest_collection_modifyitems(items):
    """A slow file that came last would leave the other test process idle."""
    items.sort(key=lambda item: item.path.name not in SLOWEST_FILES)


@pytest.fixture(scope="session")
def data():
    """The folder of real masks, which is not part of the repository."""
    folder = os.environ.get("AORTASEG_TEST_DATA")
    if not folder:
        pytest.skip("AORTASEG_TEST_DATA is not set, so there are no real masks to test on")
    return Path(folder)


@pytest.fixture
def threads_switch_while_parsing():
    """A finaliser can hand the interpreter to another thread at any allocation. Here each one in `ast` does."""

    def switch(phase, _):
        if phase == "start" and sys._getframe(1).f_globals.get("__name__") == "ast":
            time.sleep(1e-4)

    thresholds = gc.get_threshold()
    gc.set_threshold(5, 10**6, 10**6)
    gc.callbacks.append(switch)
    yield
    gc.callbacks.remove(switch)
    gc.set_threshold(*thresholds)
