"""The examples of each page run in a folder with a small log, and its links lead somewhere."""

import pkgutil
import re
import shlex
import sys
from configparser import ConfigParser
from importlib.util import find_spec
from inspect import isfunction
from pathlib import Path

import pytest

import recco
from evaluation import headline
from recco.cli.main import COMMANDS, main
from recco.datasets import simulate
from recco.io.output import write_table

ROOT = Path(__file__).parents[1]
MANUAL = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("datasets/*.md")])
RESULTS = sorted(ROOT.glob("evaluation/**/*.md"))
CURRENT = [page for page in MANUAL + RESULTS if page.name != "CHANGELOG.md"]


def page_name(page):
    return str(page.relative_to(ROOT))


def run_command(line, monkeypatch):
    monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
    with pytest.raises(SystemExit) as ended:
        main()
    assert not ended.value.code, line


@pytest.mark.filterwarnings("ignore::recco.ReccoWarning")
@pytest.mark.parametrize("page", MANUAL, ids=page_name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulation = simulate(4_000, sounds_awful=0)
    write_table(simulation.ratings.to_frame(), Path("ratings.csv"))
    titles = simulation.titles
    write_table(titles.assign(tags=titles["tags"].str.join("|")), Path("titles.csv"))
    names = {"__name__": "example"}
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "python":
            exec(compile(code, page.name, "exec", dont_inherit=True), names)
        else:
            for line in re.findall(r"^recco .*", code.replace("\\\n", " "), re.M):
                run_command(line, monkeypatch)


@pytest.mark.parametrize("page", MANUAL + RESULTS, ids=page_name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", CURRENT, ids=page_name)
def test_the_code_that_a_page_names_exists(page):
    text = page.read_text()
    for name in re.findall(r"`(recco(?:\.\w+)+)[`(]", text):
        if name != "recco.json":  # a member of a model file
            pkgutil.resolve_name(name)
    for path in re.findall(r"`((?:recco|tests|scripts)/[\w/.]+)`", text):
        assert (ROOT / path).exists(), path
    for module in re.findall(r"python -m ((?:evaluation|benchmarks)\.[a-z_0-9]+)", text):
        assert find_spec(module), module


def test_the_architecture_follows_the_import_contract():
    page = (ROOT / "docs" / "architecture.md").read_text().split("\n## ")[0]
    rows = [set(re.findall(r"\w+", cell)) for cell in re.findall(r"^\| (`.*?) \|", page, re.M)]
    contracts = ConfigParser()
    contracts.read(ROOT / "setup.cfg")
    layers = contracts["importlinter:contract:layers"]["layers"].strip().splitlines()
    assert rows == [set(re.findall(r"\w+", layer)) for layer in layers]


def test_the_readme_has_the_studies_figures():
    readme = headline.README.read_text()
    assert headline.updated(readme) == readme, "Run python -m evaluation.headline"
    assert headline.updated(re.sub(r"\d\.\d{4}", "0.0000", readme)) == readme


def test_every_command_has_its_section():
    page = (ROOT / "docs" / "commands.md").read_text()
    assert set(COMMANDS) == set(re.findall(r"^## ([a-z]+)$", page, re.M))


def test_the_reference_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text()
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", page))))
    public = {*recco.__all__, *recco.cluster.__all__, *recco.datasets.__all__}
    for predictor in (recco.Predictor, recco.LayeredPredictor):
        public |= {name for name, value in vars(predictor).items() if isfunction(value)}
    assert {name for name in public if not name.startswith(("_", "set_"))} <= documented
