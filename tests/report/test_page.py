"""The page in headless Chromium, and its layout in Firefox too."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recco
from evaluation.segment_logs import Cells, as_ratings, two_tastes

LAYOUT_CHECK = Path(__file__).with_name("layout.js").read_text(encoding="utf-8")
A4_LESS_MARGINS = 688
NO_EMULATION = dict.fromkeys(
    ["color_scheme", "contrast", "forced_colors", "reduced_motion"], "null"
)
"""Playwright's defaults for these need a command that a stock Firefox lacks."""
TITLES = [
    "Schindler's List (1993)",
    "WALL·E (2008)",
    "Hævnen (2010)",
    "Pi (1998)",
    "Ran (1985)",
    "2012 (2009)",
    "Matrix, The (1999)",
]
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def playwright():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module")
def browser(playwright):
    chromium = shutil.which("chromium")
    if chromium is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("no chromium on PATH: install it to test the page")
    return playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="module")
def firefox(playwright):
    path = shutil.which("firefox") or shutil.which("firefox-esr")
    if path is None:
        pytest.skip("no firefox on PATH")
    return playwright.firefox.launch(channel="moz-firefox", executable_path=path)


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
    folder = tmp_path_factory.mktemp("pages")
    for name, result in (("default", default), ("12 x 12", large)):
        result.to_html(folder / f"{name}.html", title="ratings-export-2024-final.csv")
    return folder


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens a segmentation's page. Afterwards, nothing may have gone wrong or been fetched."""
    path, page = tmp_path / "report.html", browser.new_page()
    trouble, requests = [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happening: trouble.append(happening))
    page.on("request", lambda request: requests.append(request.url))

    def open_page(result, **options):
        result.to_html(path, **options)
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert trouble == []
    assert {url for url in requests if not url.startswith("data:")} == {path.as_uri()}


def numbers(locator):
    texts = locator.all_inner_texts()
    return [float(text.replace("\N{MINUS SIGN}", "-").rstrip("%")) for text in texts]


def test_each_view_shows_its_figures(open_page, found):
    page = open_page(found)
    cells = page.locator(".heat:visible button b")

    assert numbers(cells) == pytest.approx(found.blocks["lift"].tolist(), abs=0.005)
    page.locator(".switch").get_by_text("Mean rating").click()
    assert numbers(cells) == pytest.approx(list(found.block_details["held_out_mean"]), abs=0.005)
    page.keyboard.press("ArrowRight")
    assert numbers(cells) == pytest.approx(list(100 * found.share_rated.value.ravel()), abs=0.5)


def test_a_cell_shows_the_items_behind_it(open_page, planted, found):
    page = open_page(found)
    page.locator('.heat:visible [data-row="1"][data-column="2"]').click()

    log = planted.ratings.to_frame()
    inside = log.merge(found.users.query("cluster == 2")[["user"]])
    inside = inside.merge(found.items.query("cluster == 3")[["item"]])
    by_item = inside.groupby("item")["rating"].agg(["count", "mean"])
    top = page.locator("#detail tbody tr").first
    item = top.locator("th").inner_text().split("#")[-1]
    assert page.locator("#detail h3").inner_text() == "Users 2 on Items 3"
    assert (
        f"{found.lift.count[1, 2]:,} held-out" in page.locator('[data-field="count"]').inner_text()
    )
    assert numbers(top.locator("td"))[:2] == pytest.approx(
        [by_item["count"].max(), by_item["mean"][item]], abs=0.005
    )

    page.evaluate("addEventListener('keydown', (key) => window.taken = key.defaultPrevented)")
    page.keyboard.press("Alt+ArrowRight")
    assert page.evaluate("window.taken") is False
    page.keyboard.press("ArrowUp")
    assert page.locator("#detail h3").inner_text() == "Users 1 on Items 3"


def test_search_ignores_case_accents_and_the_order_of_words(open_page, found):
    page = open_page(found)
    page.locator("#query").fill("#123 BRULEE")

    cluster = found.items.set_index("item")["cluster"]["123"]
    assert page.locator("#results bdi").all_inner_texts() == ["Crème brûlée #123"]
    assert page.locator("#results a").inner_text() == f"Items {cluster}"
    page.locator("#query").fill("no such film")
    assert page.locator("#found").inner_text() == "0 matches"


def test_search_finds_titles_as_people_type_them(open_page, found):
    """The wanted titles are the least rated, among many that contain their letters."""
    titles = [f"The Pirates of France, part {n} (2012)" for n in range(found.ratings.n_items)]
    for item, title in zip(np.argsort(found.catalogue.counts), TITLES, strict=False):
        titles[item] = title
    page = open_page(replace(found, catalogue=replace(found.catalogue, titles=titles)))

    typed = ["schindler\N{RIGHT SINGLE QUOTATION MARK}s list", "schindlers", "WALL-E", "walle"]
    typed += ["haevnen", "pi", "Ran", "2012", "the matrix"]
    for query, wanted in zip(typed, [0, 0, 1, 1, 2, 3, 4, 5, 6], strict=True):
        page.locator("#query").fill(query)
        assert page.locator("#results bdi").first.inner_text() == TITLES[wanted]
    page.locator("#query").fill("")
    counts = found.catalogue.by_cluster.counts[found.catalogue.counts.argmax()]
    shown = page.locator("#results li").first.locator("dd small").all_inner_texts()
    assert shown == [f"of {count}" for count in counts]


def test_no_title_can_reverse_the_text_around_it(found, tmp_path):
    name = "Heat\N{RIGHT-TO-LEFT OVERRIDE}"
    profiles = [replace(of, name=name, typical=[name]) for of in found.item_profiles]
    catalogue = replace(found.catalogue, titles=[name] * found.ratings.n_items)
    result = replace(found, item_profiles=profiles, catalogue=catalogue)
    result.to_html(tmp_path / "page.html")

    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "Heat" in result.findings[2]
    assert name not in page + "".join(result.findings) + result._repr_html_()


def test_titles_and_tags_show_as_typed(open_page, found, hostile):
    first = found.item_profiles[0]
    first = replace(first, name=hostile[0], traits=[replace(first.traits[0], text=hostile[2])])
    result = replace(found, item_profiles=[first, *found.item_profiles[1:]])
    page = open_page(result, title=hostile[0])

    assert page.title() == f"Who likes what: {hostile[0]} (simulated data)"
    assert page.locator("#items-1 .titles li").all_inner_texts() == first.typical
    assert page.locator("#items-1 .name").inner_text() == hostile[0]
    assert page.locator("#items-1 .traits bdi").inner_text() == hostile[2]
    for title in hostile:
        page.locator("#query").fill(title)
        assert page.locator("#results bdi").first.inner_text().startswith(f"{title} #")


def test_a_log_too_small_to_cluster_still_lists_its_titles(open_page, hostile):
    ratings = recco.Ratings.from_arrays(np.arange(20) // 4, list("wxyz") * 5, [1, 2, 3, 4] * 5)
    titles = pd.DataFrame({"item": list("wxyz"), "title": hostile})
    page = open_page(recco.segment(ratings, titles=titles))

    assert page.locator(".unplaced .titles li").all_inner_texts() == hostile
    assert page.locator("#results bdi").all_inner_texts() == hostile
    assert page.get_by_text("Simulated data").count() == 0


def test_eight_clusters_fit_a_phone_without_scrolling(open_page):
    ratings = recco.datasets.simulate(12_000, n_user_groups=8).ratings
    page = open_page(recco.segment(ratings, n_user_clusters=8, n_item_clusters=8))
    page.set_viewport_size({"width": 360, "height": 740})

    hidden = "all => all.map(box => box.scrollWidth - box.clientWidth)"
    assert page.locator(".scroller:visible").evaluate_all(hidden) == [0, 0, 0, 0]


def test_the_page_fits_a_phone_and_prints_every_view(open_page, found):
    page = open_page(found)
    page.set_viewport_size({"width": 360, "height": 740})

    assert page.get_by_text("Simulated data", exact=True).is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.emulate_media(media="print")
    assert page.locator(".heat:visible").count() == 3


def complaints_at(page, path, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(path.as_uri())
    complaints = []
    for view in ("lift", "mean", "share_rated"):
        page.evaluate(f"document.querySelector('[value={view}]').click()")
        for _ in range(3):  # the signs of hidden columns follow a change of size by a frame
            page.evaluate("new Promise(requestAnimationFrame)")
        complaints += page.evaluate(LAYOUT_CHECK)
    return complaints


@pytest.mark.parametrize("name", ["default", "12 x 12"])
@pytest.mark.parametrize("engine", ["browser", "firefox"])
def test_no_text_is_cut_or_overlaps_on_a_screen(request, pages, engine, name):
    page = request.getfixturevalue(engine).new_page(**NO_EMULATION)
    found = {
        width: complaints_at(page, pages / f"{name}.html", width) for width in (360, 390, 1280)
    }
    page.close()

    assert found == {360: [], 390: [], 1280: []}


@pytest.mark.parametrize("name", ["default", "12 x 12"])
@pytest.mark.parametrize("engine", ["browser", "firefox"])
def test_no_text_is_cut_or_overlaps_on_a4(request, pages, tmp_path, engine, name):
    """Firefox cannot be told to use the print style on a screen, so the page is changed to."""
    source = (pages / f"{name}.html").read_text(encoding="utf-8")
    source = source.replace("@media screen", "@media tv").replace("@media print", "@media screen")
    (path := tmp_path / "printed.html").write_text(source, encoding="utf-8")
    page = request.getfixturevalue(engine).new_page(**NO_EMULATION)
    page.set_viewport_size({"width": A4_LESS_MARGINS, "height": 1000})
    page.goto(path.as_uri())
    n_maps, complaints = page.locator(".view:visible").count(), page.evaluate(LAYOUT_CHECK)
    page.close()

    assert (n_maps, complaints) == (3, [])


@pytest.mark.parametrize(
    ("style", "complaint"),
    [
        (".more { display: none }", "hidden without a sign"),
        (".name { overflow: hidden; height: 8px }", "hidden without a sign"),
        (".heat { min-width: 0 !important }", "runs into"),
        (".key li { width: 30px }", "breaks inside a word"),
    ],
)
def test_the_layout_check_notices_faults(browser, pages, style, complaint):
    page = browser.new_page(viewport={"width": 360, "height": 800})
    page.goto((pages / "12 x 12.html").as_uri())
    page.add_style_tag(content=style)
    complaints = page.evaluate(LAYOUT_CHECK)
    page.close()

    assert any(each.startswith(complaint) for each in complaints)
