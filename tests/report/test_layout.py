"""No text of the page is cut off or overlaps, on a phone, a desktop or paper, in two browsers."""

import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recco
from evaluation.segment_logs import Cells, as_ratings, two_tastes

CHECK = Path(__file__).with_name("layout.js").read_text(encoding="utf-8")
A4 = 688
"""Pixels across a sheet, less the page's margins."""
CASES = [(name, width) for name in ("default", "12 x 12") for width in (360, 390, 1280, A4)]


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """A default page with every section, and one of 12 x 12 clusters, both with long names."""
    cells = Cells.draw(0, 600, 300)
    log = two_tastes(cells)
    log["time"] = pd.to_datetime(cells.by_user(cells.rng.random) * 600 + 19_000, unit="D")
    users, items = (log.drop_duplicates(side).set_index(side) for side in ("user", "item"))
    titles = "Dr. Strangelove or: How I Learned to Stop Worrying and Love Frankenstein #"
    ratings = as_ratings(log).with_attributes(
        users=users["user_1"]
        .map({1: "Northumberland", -1: "Isle of Wight"})
        .reset_index(name="home"),
        items=pd.DataFrame({"item": items.index, "title": titles + items.index}).assign(
            genre=np.where(items["item_1"] > 0, "Documentary", "Science fiction and fantasy")
        ),
    )
    large = recco.segment(ratings, n_user_clusters=12, n_item_clusters=12)
    default = recco.segment(ratings, previous=large)
    assert large.labels.shape == (12, 12)
    assert all([default.further_tastes, default.timeline, default.user_profiles[0].traits])
    path, sources = tmp_path_factory.mktemp("pages") / "page.html", {}
    for name, result in (("default", default), ("12 x 12", large)):
        result.to_html(path, title="ratings-export-2024-final.csv")
        sources[name] = path.read_text(encoding="utf-8")
    return sources


def restyled(source, style):
    return source.replace("</style>", f"{style}</style>")


def as_laid_out(source, width):
    """With all three views of the map at once. At A4's width, the print style applies."""
    if width == A4:
        return source.replace("@media screen", "@media tv").replace("@media print", "@media screen")
    return restyled(source, "#map .view { display: block !important }")


def complaints_in_chromium(browser, source, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.set_content(source)
    complaints = page.evaluate(CHECK)
    page.close()
    return complaints


@pytest.mark.parametrize(("name", "width"), CASES)
def test_the_layout_in_chromium(browser, pages, name, width):
    assert complaints_in_chromium(browser, as_laid_out(pages[name], width), width) == []


def test_the_layout_in_firefox(pages, tmp_path):
    """Playwright cannot drive a stock Firefox, so each case checks itself in a frame and prints."""
    firefox = shutil.which("firefox") or shutil.which("firefox-esr")
    if firefox is None:
        pytest.skip("no firefox on PATH")
    frames = []
    for case, (name, width) in enumerate(CASES):
        source = re.sub(r'<meta http-equiv="Content-Security-Policy".*>', "", pages[name])
        source = restyled(as_laid_out(source, width), "html { scrollbar-width: none }")
        source += f"<script>const check = {CHECK};"
        source += f"onload = () => dump(`case {case} ${{JSON.stringify(check())}}\\n`)</script>"
        frames.append(
            f'<iframe width="{width}" height="800" srcdoc="{html.escape(source)}"></iframe>'
        )
    (host := tmp_path / "frames.html").write_text(
        '<meta charset="utf-8">' + "".join(frames), "utf-8"
    )
    (profile := tmp_path / "profile").mkdir()
    (profile / "user.js").write_text('user_pref("browser.dom.window.dump.enabled", true);')
    options = [
        "--headless",
        "--offline",
        "--profile",
        profile,
        "--screenshot",
        tmp_path / "frames.png",
    ]
    run = subprocess.run(
        [firefox, *options, host.as_uri()], capture_output=True, encoding="utf-8", timeout=600
    )

    printed = re.findall(r"^case (\d+) (.*)$", run.stdout, re.MULTILINE)
    found = {CASES[int(case)]: json.loads(complaints) for case, complaints in printed}
    assert found == {case: [] for case in CASES}


@pytest.mark.parametrize(
    ("style", "complaint"),
    [
        (".more { display: none }", "hidden without a sign"),
        (".name { overflow: hidden; height: 8px }", "hidden without a sign"),
        (".heat { min-width: 0 !important }", "runs into"),
        (".key li { width: 30px }", "breaks inside a word"),
    ],
)
def test_the_check_notices_faults(browser, pages, style, complaint):
    complaints = complaints_in_chromium(browser, restyled(pages["12 x 12"], style), 360)

    assert any(each.startswith(complaint) for each in complaints)
