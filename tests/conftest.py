import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real masks, which is not part of the repository."""
    folder = os.environ.get("AORTASEG_TEST_DATA")
    if not folder:
        pytest.skip("AORTASEG_TEST_DATA is not set, so there are no real masks to test on")
    return Path(folder)
