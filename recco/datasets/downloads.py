"""Fetching a set's files, checked against their checksums."""

import shutil
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import pooch

from recco.datasets.catalogue import Source
from recco.errors import ReccoError
from recco.io.output import atomic_path
from recco.progress import task

RETRIES = 2
"""Pooch waits one second before the first, and two before the second."""


def fetch(source: Source, folder: Path) -> None:
    """Put the set's ratings, titles and README into `folder`. Files already there are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".download-", dir=folder) as scratch:
        fetched = [_retrieve(*download, Path(scratch)) for download in source.downloads.items()]
        for path in fetched:
            if path.suffix == ".zip":
                _unpack(path, (source.titles, source.ratings), folder)
            elif not (folder / path.name).exists():
                path.replace(folder / path.name)


def _retrieve(address: str, checksum: str, folder: Path) -> Path:
    name = PurePosixPath(address).name
    try:
        with task(f"Downloading {name}"):
            files = pooch.Pooch(folder, "", {name: checksum}, {name: address}, RETRIES)
            return Path(files.fetch(name))
    except OSError as error:
        raise ReccoError(
            f"Cannot download {address}: {error}. Try again, or put it into {folder.parent}."
        ) from error
    except ValueError as error:
        raise ReccoError(
            f"{address} does not have the checksum {checksum}, so it was discarded. Try again."
        ) from error


def _unpack(path: Path, wanted: tuple[str, ...], folder: Path) -> None:
    with ZipFile(path) as archive:
        for member in archive.namelist():
            target = folder / PurePosixPath(member).name
            if (target.name in wanted or target.stem == "README") and not target.exists():
                with (
                    archive.open(member) as packed,
                    atomic_path(target) as temporary,
                    temporary.open("wb") as unpacked,
                ):
                    shutil.copyfileobj(packed, unpacked)
