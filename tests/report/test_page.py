"""The page in headless Chromium."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import recco
from recco.segmentation.timeline import Timeline

TITLES = [
    "Schindler's List (1993)",
    "WALL·E (2008)",
    "Hævnen (2010)",
    "Pi (1998)",
    "Ran (1985)",
    "2012 (2009)",
    "Matrix, The (1999)",
]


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
    own = [*TITLES, "E.T. the Extra-Terrestrial (1982)", "Jules et Jim (1962)"]
    for item, title in zip(np.argsort(found.catalogue.counts), own, strict=False):
        titles[item] = title
    page = open_page(replace(found, catalogue=replace(found.catalogue, titles=titles)))

    typed = ["schindler\N{RIGHT SINGLE QUOTATION MARK}s list", "schindlers", "WALL-E", "walle"]
    typed += ["haevnen", "pi", "Ran", "2012", "the matrix", "ET"]
    for query, wanted in zip(typed, [0, 0, 1, 1, 2, 3, 4, 5, 6, -2], strict=True):
        page.locator("#query").fill(query)
        assert page.locator("#results bdi").first.inner_text() == own[wanted]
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


def test_a_period_with_too_few_of_a_cluster_shows_a_dash_and_not_none_of_them(open_page, found):
    timeline = Timeline(["2024", "2025"], np.array([[15, 5, 0], [10, 5, 5]]))
    page = open_page(replace(found, timeline=timeline))

    assert page.locator(".timeline td").all_inner_texts()[:3] == ["75%", "25%", "\N{EN DASH}"]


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
