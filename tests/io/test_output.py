import csv
import errno
import gzip
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from recco import ReccoError
from recco.io import output
from recco.io.output import atomic_path, check_output, write_table
from recco.io.text import printable

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")

FRAME = pd.DataFrame(
    {
        "item": ["=1+1", "-0Oq", "@ann", "@SUM(A1)", 'a,"b"\r=1'],
        "title": ["+1", "-", " @x", "Léon", None],
        "prediction": [-1.5, 0.1, np.nan, 4, 1 / 3],
    }
)
CSV = "item,title,prediction\n'=1+1,'+1,-1.5\n-0Oq,'-,0.1\n@ann,' @x,\n'@SUM(A1),Léon,4\n"
CELLS = [*csv.reader(CSV.splitlines()), ['a,"b"\r=1', "", "0.3333333333333333"]]


def test_csv_holds_no_formula_and_keeps_harmless_ids(tmp_path, capsys):
    write_table(FRAME[:4], None)
    assert capsys.readouterr().out == CSV
    write_table([FRAME[:0], FRAME[:2], FRAME[2:]], tmp_path / "out.csv.gz")
    with gzip.open(tmp_path / "out.csv.gz", "rt", encoding="utf-8", newline="") as text:
        assert list(csv.reader(text)) == CELLS


def test_a_packed_output_stores_its_own_name(tmp_path):
    write_table(FRAME, path := tmp_path / "out.csv.gz")
    assert path.read_bytes()[10:].startswith(b"out.csv\0")


def test_an_output_that_is_locked_at_the_end_is_kept_under_another_name(
    file, tmp_path, monkeypatch
):
    monkeypatch.setattr(Path, "replace", Mock(side_effect=PermissionError(errno.EACCES, "In use")))
    with pytest.raises(ReccoError, match=r"is in use, so the result is in .*-data\.csv"):
        write_table(FRAME[:4], path := file("old"))
    assert path.read_text() == "old"
    assert next(tmp_path.glob("*-data.csv")).read_text("utf-8") == CSV


def test_an_output_that_is_locked_from_the_start_is_refused_at_once(file, monkeypatch):
    path = file("old")
    monkeypatch.setattr(Path, "open", Mock(side_effect=PermissionError(errno.EACCES, "In use")))
    with pytest.raises(ReccoError, match=r"Cannot write .*In use"):
        check_output(path)


@pytest.mark.parametrize(("platform", "raised"), [("win32", OSError), ("linux", ReccoError)])
def test_an_invalid_argument_is_a_closed_pipe_on_windows_only(monkeypatch, platform, raised):
    closed = Mock(write=Mock(side_effect=OSError(errno.EINVAL, "Invalid argument")))
    monkeypatch.setattr(output, "sys", SimpleNamespace(platform=platform, stdout=closed))
    with pytest.raises(raised):
        write_table(FRAME, None)


def test_parquet_is_exact(tmp_path):
    frame = FRAME.astype({"item": object, "title": object})
    write_table([frame[:0], frame[:2], frame[2:]], tmp_path / "out.PARQUET")
    assert pd.read_parquet(tmp_path / "out.PARQUET").to_csv() == FRAME.to_csv()


def test_control_codes_are_spelt_out():
    assert printable("é[b]\x1b[2J\n\u202e") == r"é[b]\x1b[2J\n\u202e"


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), ReccoError)],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(file, tmp_path, failure, raised):
    def pieces():
        yield FRAME
        raise failure

    path = file("old")
    with pytest.raises(raised):
        write_table(pieces(), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@posix
def test_a_save_that_is_killed_midway_leaves_the_old_file(file, tmp_path):
    script = """
import os, signal, sys
from recco.io.output import atomic_path
with atomic_path(sys.argv[1]) as temporary:
    temporary.write_bytes(bytes(200_000))
    os.kill(os.getpid(), signal.SIGKILL)
"""
    path = file("old", "model.recco")
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert path.read_text() == "old"
    assert next(tmp_path.glob(".recco-*")).stat().st_size > 100_000


def test_bad_outputs_are_found_beforehand(file, tmp_path):
    source = file("a,b,1")
    for target, inputs, message in [
        (tmp_path, [], "is a folder"),
        (tmp_path / "out.XLSX", [], "workbook"),
        (tmp_path / "no" / "out.csv", [], "no folder"),
        (tmp_path / ("x" * 300), [], "Cannot write"),
        (tmp_path / ".." / tmp_path.name / source.name, [None, source], "also an input"),
        (source, [tmp_path / "*.csv"], "also an input"),
    ]:
        with pytest.raises(ReccoError, match=message):
            check_output(target, inputs)
    check_output(tmp_path / "out.csv", [source])
    assert list(tmp_path.iterdir()) == [source]


@posix
def test_a_link_stays_a_link_and_a_private_file_private(file, tmp_path):
    (target := file("old")).chmod(0o600)
    (link := tmp_path / "latest.csv").symlink_to(target)
    with atomic_path(link) as temporary:
        temporary.write_text("new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )


@posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_table(FRAME[:4], pipe)
        assert reader.read().decode() == CSV


def test_a_terminal_is_shown_control_codes_and_does_not_obey_them(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    write_table(pd.DataFrame({"title": ["Film \x1b[31m14"]}), None)
    assert capsys.readouterr().out == "title\nFilm \\x1b[31m14\n"
