import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from unittest.mock import Mock
from zipfile import ZipFile

import pytest

from recco import ReccoError
from recco.datasets import load
from recco.datasets.catalogue import CATALOGUE

RATINGS = "4::21::5::978000001\n4::22::3::978000002\n9::21::4::978000003\n"
MOVIES = "21::The Paper Otter (1991)::Animation|Comedy\n22::Café Tundra (1988)::Drama\n"
VOTES = (
    "7\t31\t0.60\t1.00\t3/14/96 8:01:02\n"
    "7\t32\t0.00\t0.50\t11/5/96 17:30:00\n"
    "8\t31\t1.00\t1.00\t2/28/97 23:59:59\n"
)
FILMS = (
    "31\tThe Paper Otter\t\t\told\t\told\t\t0\t1\t0\t0\t1\t0\t0\t0\t0\t0\n"
    "32\tThe Last Crypt\t\t\told\t\told\t\t0\t0\t0\t0\t0\t0\t0\t1\t0\t0\n"
)


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serve files on loopback, and point a set of the catalogue at them."""
    site = tmp_path / "site"
    site.mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr("pooch.core.time", Mock())  # no pause between tries
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish(name, archive=None):
        texts = {"ratings.dat": RATINGS, "movies.dat": MOVIES}
        if archive:
            with ZipFile(site / archive, "w") as packed:
                for file, text in (texts | {"README": "Terms.", "tags.dat": "unused"}).items():
                    packed.writestr(f"{name}/{file}", text.encode("latin-1"))
        else:
            for file, text in texts.items():
                (site / file).write_text(text, "utf-8")
        address = f"http://127.0.0.1:{server.server_port}"
        downloads = {
            f"{address}/{file.name}": f"md5:{hashlib.md5(file.read_bytes()).hexdigest()}"
            for file in site.iterdir()
        }
        monkeypatch.setitem(CATALOGUE, name, replace(CATALOGUE[name], downloads=downloads))
        return site

    yield publish
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("name", "archive", "extra"),
    [("ml-1m", "ml-1m.zip", {"README"}), ("movietweetings", None, set())],
)
def test_downloads_once_and_keeps_what_it_needs(publish, tmp_path, name, archive, extra):
    site, folder = publish(name, archive), tmp_path / "data" / name
    dataset = load(name, folder, download=True)
    assert dataset.ratings.values.tolist() == [5, 3, 4]
    assert dataset.titles["title"].tolist() == ["The Paper Otter (1991)", "Café Tundra (1988)"]
    assert {file.name for file in folder.iterdir()} == {"ratings.dat", "movies.dat", *extra}

    for file in site.iterdir():
        file.unlink()
    assert len(load(name, folder, download=True).ratings) == 3


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.write_bytes(b"cut short"), "checksum"),
        (lambda file: file.unlink(), "404"),
    ],
)
def test_a_bad_download_leaves_nothing(publish, tmp_path, damage, cause):
    damage(publish("ml-1m", "ml-1m.zip") / "ml-1m.zip")
    with pytest.raises(ReccoError, match=cause):
        load("ml-1m", tmp_path / "data", download=True)
    assert list((tmp_path / "data").iterdir()) == []


def test_a_download_is_tried_again(publish, tmp_path, monkeypatch):
    archive = publish("ml-1m", "ml-1m.zip") / "ml-1m.zip"
    away = archive.rename(tmp_path / "away")
    monkeypatch.setattr("pooch.core.time", Mock(sleep=lambda _: away.rename(archive)))
    assert len(load("ml-1m", tmp_path / "data", download=True).ratings) == 3


def test_an_archive_fetched_by_hand_loads_packed_or_unpacked(publish, tmp_path):
    site = publish("ml-1m", "ml-1m.zip")
    with ZipFile(site / "ml-1m.zip") as archive:
        archive.extractall(tmp_path / "unpacked")
    for folder in (site, site / "ml-1m.zip", tmp_path / "unpacked"):
        dataset = load("ml-1m", folder)
        assert (len(dataset.ratings), len(dataset.titles)) == (3, 2)


def test_a_download_overwrites_no_file(publish, tmp_path):
    publish("ml-1m", "ml-1m.zip")
    (tmp_path / "ratings.dat").write_text(RATINGS.replace("::5::", "::1::"))
    dataset = load("ml-1m", tmp_path, download=True)
    assert (dataset.ratings.values[0], len(dataset.titles)) == (1, 2)


def test_nothing_is_downloaded_unasked(publish, tmp_path):
    publish("ml-1m", "ml-1m.zip")
    with pytest.raises(ReccoError, match=r"no ratings\.dat .* download=True"):
        load("ml-1m", tmp_path / "data")


@pytest.mark.parametrize("case", [str.lower, str.capitalize, str.upper])
def test_eachmovie_gives_stars_weights_titles_and_people(tmp_path, case):
    people = "7\t34\tF\t02139\n8\t\t\t\n"
    for name, text in {"vote.txt": VOTES, "movie.txt": FILMS, "person.txt": people}.items():
        (tmp_path / case(name)).write_text(text, newline="\r\n")
    dataset = load("eachmovie", tmp_path)
    assert dataset.ratings.values.tolist() == [3, 0, 5]
    assert dataset.ratings.weights.tolist() == [1, 0.5, 1]
    assert str(dataset.ratings.times[1]).startswith("1996-11-05T17:30")
    assert dataset.ratings.scale.levels == (0, 1, 2, 3, 4, 5)
    assert dataset.titles["tags"].tolist() == [("Animation", "Comedy"), ("Horror",)]
    assert dataset.people.iloc[0].tolist() == ["7", 34, "F", "02139"]


def test_a_person_without_a_number_is_refused(tmp_path):
    (tmp_path / "Vote.txt").write_text(VOTES)
    (tmp_path / "Person.txt").write_text("7\t34\tF\t02139\n\t51\tM\t94301\n")
    with pytest.raises(ReccoError, match=r"Person\.txt should hold"):
        load("eachmovie", tmp_path)


def test_an_unknown_name_lists_the_sets():
    with pytest.raises(ReccoError, match="eachmovie, ml-100k"):
        load("netflix")


@pytest.mark.parametrize(
    ("name", "shape", "n_titles"),
    [("ml-100k", (943, 1682), 1682), ("movietweetings", (16554, 10506), 10506)],
)
def test_published_sets(data, name, shape, n_titles):
    dataset = load(name, data / "published" / name)
    assert (len(dataset.ratings), dataset.ratings.shape) == (100_000, shape)
    assert len(dataset.titles) == n_titles
