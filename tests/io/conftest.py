import pytest

from recco.formats import delimited


@pytest.fixture(autouse=True)
def short_blocks_stay_short(monkeypatch):
    """Tests of the ends of blocks use files of a few lines."""
    monkeypatch.setattr(delimited, "MIN_LINES", 5)


@pytest.fixture
def file(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
