"""Public rating sets, from a folder or a download."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from recco.datasets.catalogue import CATALOGUE
from recco.datasets.downloads import fetch
from recco.errors import ReccoError, check_choice
from recco.formats.headers import is_header_of_records
from recco.formats.layout import Expectation
from recco.formats.reader import open_table
from recco.formats.table import Dialect
from recco.io.logs import read_ratings
from recco.io.titles import read_titles
from recco.ratings import Ratings
from recco.tables.ids import id_text

PEOPLE = ["user", "age", "gender", "zip_code"]


@dataclass(frozen=True, eq=False)
class Dataset:
    """A public rating set, as `load` gives it.

    Attributes
    ----------
    ratings : Ratings
        The log, on its publisher's scale.
    titles : DataFrame or None
        Columns item, title and tags, if the folder has that file.
    people : DataFrame or None
        Columns user, age, gender and zip_code, from EachMovie's Person.txt.
    terms : str
        How the set may be used.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     _ = Path(folder, "ratings.dat").write_text("1::7::5::978300760\\n2::7::3::978302109")
    ...     load("ml-1m", folder).ratings
    Ratings(2 ratings, 2 users, 1 item, 1 to 5, 5 levels)
    """

    ratings: Ratings
    titles: pd.DataFrame | None
    people: pd.DataFrame | None
    terms: str


def load(name: str, folder: str | Path | None = None, *, download: bool = False) -> Dataset:
    """Read eachmovie, movietweetings, or ml-100k, ml-1m, ml-10m, ml-20m, ml-25m or ml-32m.

    Parameters
    ----------
    name : str
        The set.
    folder : path, optional
        Holds the files as they were published, or their zip archive. Defaults to `datasets/NAME`.
    download : bool, default=False
        Whether to fetch any files that are absent. That accepts the publisher's terms.

    Returns
    -------
    Dataset
        The ratings, with the titles and the people where the set has them.

    Examples
    --------
    >>> load("ml-100k", download=True).ratings  # doctest: +SKIP
    Ratings(100,000 ratings, 943 users, 1,682 items, 1 to 5, 5 levels)
    """
    check_choice("The data set", name, CATALOGUE)
    source = CATALOGUE[name]
    folder = Path("datasets", name) if folder is None else Path(folder).expanduser()
    complete = _find(folder, name, source.ratings) and _find(folder, name, source.titles)
    if download and source.downloads and not complete:
        fetch(source, folder)
    ratings, titles, people = (
        _find(folder, name, file) for file in (source.ratings, source.titles, source.people)
    )
    if ratings is None:
        cure = (
            "Pass download=True" if source.downloads else "It is no longer published: find a copy"
        )
        raise ReccoError(
            f"There is no {source.ratings} in {folder}. {cure}, or name the folder that has it. "
            f"{name} may be used {source.terms}."
        )
    return Dataset(
        read_ratings(ratings, scale=source.scale),
        None if titles is None else read_titles(titles, legacy_encoding="cp1252"),
        None if people is None else _read_people(people),
        source.terms,
    )


def _find(folder: Path, name: str, file: str | None) -> Path | None:
    """A set's file in any letter case, here or in its archive's top folder; or the archive."""
    if file is None:
        return None
    own = [path for path in sorted(folder.glob("*")) if path.name.lower().startswith(name)]
    files = [path for place in (folder, *own) for path in sorted(place.glob("*"))]
    archives = [path for path in (folder, *own) if path.suffix == ".zip" and path.is_file()]
    found = [path for path in files if path.name.lower() == file.lower()]
    return next(iter(found + archives if CATALOGUE[name].downloads else found), None)


def _read_people(path: Path) -> pd.DataFrame:
    with open_table(path, Expectation(len(PEOPLE), is_header_of_records), Dialect()) as table:
        batches = table.batches(range(min(table.columns.width, len(PEOPLE))))
        frames = [pd.DataFrame(dict(zip(PEOPLE, b.columns, strict=False))) for b in batches]
    people = pd.concat(frames, ignore_index=True)
    users = pd.to_numeric(people["user"], errors="coerce")
    if people.shape[1] < len(PEOPLE) or users.isna().any():
        raise ReccoError(
            f"Each row of {path} should hold a person's number, age, gender and zip code. "
            "Mend it, or move it away: the ratings do not need it."
        )
    # Nobody checked what people typed, so an age that is no number is just missing.
    return people.assign(user=users.map(id_text), age=pd.to_numeric(people["age"], errors="coerce"))
