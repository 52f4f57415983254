import os
import pty
import re
import shutil
import subprocess
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

import numba
import numpy as np
import pytest

import recco
from recco.cli.console import print_json, print_table
from recco.cli.main import COMMANDS
from recco.cli.status import showing_status
from recco.compute.kernels import COMPILING, explain_compiling
from recco.errors import warn
from recco.progress import task

RECCO = [sys.executable, "-m", "recco"]


def imported_by(*arguments):
    """The packages that a command line imports, and what else it says on standard error."""
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *RECCO[1:], *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    return {line.split("|")[-1].strip() for line in done.stderr.splitlines()}, done.stderr


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("main") / "ratings.csv"
    recco.datasets.simulate(2_000).ratings.to_frame().to_csv(path, index=False)
    return path


@pytest.fixture
def failing(monkeypatch, run):
    """Run a command that raises the given error."""

    def failing(error):
        def demo() -> None:
            raise error

        monkeypatch.setattr("recco.cli.demo.demo", demo)
        return run("demo")

    return failing


def test_help_lists_every_command_and_imports_no_arrays(run):
    assert [line.split()[0] for line in run("--help").out.splitlines()[-len(COMMANDS) :]] == list(
        COMMANDS
    )
    modules, _ = imported_by("--help")
    assert "typer" in modules
    assert not modules & {"numpy", "pandas", "numba"}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(run, command):
    status, out, _ = run(command, "-h")
    assert status == 0
    assert out.startswith(f"Usage: recco {command}")


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_gives_each_commands_real_options(run, command):
    manual = (Path(__file__).parents[2] / "docs" / "commands.md").read_text()
    synopsis = re.search(rf"```text\n(recco {command}\b.*?)```", manual, re.S)[1]
    written = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", synopsis))

    def options(name):
        lines = re.findall(r"^  (-[\w-]+(?:(?:,| /) -\S+)?)", run(name, "-h").out, re.M)
        return [set(re.split(", | / ", line)) for line in lines]

    real = options(command)
    reading = set().union(*options("inspect"), {"--row-names"}) - {"--json"}
    own = [names for names in real if not names & (reading | {"--seed", "--threads"})]
    assert written <= set().union(*real)
    assert [names for names in own if not names & written] == []


def test_version(run):
    assert run("--version")[:2] == (0, f"recco {version('recco')}\n")


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (recco.ReccoError("[red]id \x1b[2J"), "Error: [red]id \\x1b[2J\n"),
        (PermissionError(13, "Permission denied", "a.csv"), "Error: a.csv: Permission denied.\n"),
    ],
)
def test_a_mistake_is_one_plain_message_and_status_2(failing, error, message):
    assert failing(error) == (2, "", message)


def test_ctrl_c_is_quiet(failing):
    assert failing(KeyboardInterrupt()) == (130, "", "")


def test_a_fault_of_ours_is_not_passed_off_as_the_users(failing):
    with pytest.raises(ZeroDivisionError):
        failing(ZeroDivisionError())


def test_a_warning_is_one_note(capsys):
    with showing_status():
        for _ in range(2):
            warn("3 ids are unknown.")
        warnings.warn("overflow", RuntimeWarning, stacklevel=1)
    assert capsys.readouterr() == ("", "Note: 3 ids are unknown.\nRuntimeWarning: overflow\n")


def test_compiling_is_announced_once(capsys):
    explain_compiling.cache_clear()
    double = numba.njit(lambda x: 2 * x)
    with showing_status():
        double(1), double(1.0)
    with showing_status():
        double(2)
    assert capsys.readouterr().err == COMPILING + "\n"


def test_progress_shows_on_a_terminal_only(capsys, monkeypatch):
    def work():
        with showing_status(), task("[bold]Fitting", 2) as advance:
            advance()

    work()
    assert capsys.readouterr() == ("", "")

    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    with os.fdopen(terminal, "w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        work()
        print("done", file=stream, flush=True)
        shown = b""
        while b"done" not in shown:  # a terminal passes on each write in its own time
            shown += os.read(screen, 10_000)
        assert b"[bold]Fitting" in shown
    os.close(screen)


def test_tables_align_wide_text_and_escape_control_codes(capsys):
    print_table(["title", "n"], [["七人の侍", "7"], ["a\nb", "10"]])
    assert capsys.readouterr().out.splitlines() == [
        "title      n",
        "--------  --",
        "七人の侍   7",
        "a\\nb      10",
    ]


def test_json_is_strict(capsys):
    print_json([{"n": np.int32(1), "x": np.array([np.nan, 0.5])}])
    assert "".join(capsys.readouterr().out.split()) == '[{"n":1,"x":[null,0.5]}]'


def test_predict_imports_no_torch_and_compiles_nothing_the_second_time(run, log, tmp_path):
    assert run("fit", log, "-o", tmp_path / "model.recco").status == 0
    assert run("predict", tmp_path / "model.recco", log).status == 0
    modules, said = imported_by("predict", tmp_path / "model.recco", log)
    assert "numba" in modules
    assert "torch" not in modules
    assert COMPILING not in said


def test_a_closed_pipe_is_quiet(log):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*RECCO, "inspect", log], stdout=writer, stderr=subprocess.PIPE, text=True
    )
    os.close(writer)
    assert done.returncode == 1
    assert "Error" not in done.stderr


def test_kernels_are_cached_elsewhere_when_the_package_is_read_only(log, tmp_path):
    package = tmp_path / "recco"
    shutil.copytree(Path(recco.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    for module in package.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()  # stops root too, which ignores permissions
    environment = os.environ | {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    environment.pop("NUMBA_CACHE_DIR", None)
    done = subprocess.run(
        [*RECCO, "fit", log, "-m", "pearson", "-o", "model.recco"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        check=True,
    )
    assert COMPILING in done.stderr
    assert list(tmp_path.rglob("*.nbi"))
    assert not list(package.rglob("*.nbi"))
