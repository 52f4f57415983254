import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("recco", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("recco")


@pytest.fixture(scope="session")
def data():
    """The folder of real benchmark data, which may not be redistributed with the project."""
    if not (folder := os.environ.get("RECCO_DATA")):
        pytest.skip("no benchmark data: set RECCO_DATA to its folder")
    return Path(folder)
