import os
import shutil

import pytest

import recco

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
HOSTILE = [
    "</script><svg onload=alert(2)><img src=y>",
    "=SUM(A1:A9)",
    "[red]{{ 6*7 }} $y^$ &amp; <!-- 'a'  \"b\"",
    "Crème brûlée",
]


@pytest.fixture(scope="session")
def hostile():
    """Titles that a page, a spreadsheet, a template or a plot might run."""
    return HOSTILE


@pytest.fixture(scope="session")
def planted():
    return recco.datasets.simulate(
        30_000, n_users=400, n_items=200, n_user_groups=3, n_item_groups=4, random_state=1
    )


@pytest.fixture(scope="session")
def found(planted):
    """The segmentation of `planted`. Every title holds one of the hostile ones."""
    titles = planted.titles.copy()
    titles["title"] = [f"{HOSTILE[int(item) % 4]} #{item}" for item in titles["item"]]
    return recco.segment(planted.ratings, titles=titles, min_ratings=25)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("no chromium on PATH: install it to test the page")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)
