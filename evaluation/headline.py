"""Copy the headline figures from the studies' pages into the README.

    python -m evaluation.headline

Run it after `evaluation.logs`, `evaluation.ratings` or `evaluation.eachmovie`. Each table replaces
what stands between `<!-- NAME -->` and `<!-- end -->`.
"""

import re
from pathlib import Path

import pandas as pd

from evaluation.matrix_runs import RESULTS, markdown

README = Path(__file__).parents[1] / "README.md"
OURS = "recco"
PEERS = {"lightgbm": "LightGBM", "myfm": "myFM"}


def read_table(page: str, heading: str, number: int = 0) -> pd.DataFrame:
    """The figures of a table under `heading`, by the names of its rows. A dash is NaN."""
    section = (RESULTS / page).read_text(encoding="utf-8").split(f"# {heading}\n")[1]
    lines = re.findall(r"(?:^\|.*\n)+", section, re.MULTILINE)[number].splitlines()
    header, _, *rows = ([cell.strip(" *") for cell in line.split("|")[1:-1]] for line in lines)
    table = pd.DataFrame(rows, columns=header).set_index(header[0])
    table = table.drop(columns="against the best peer", errors="ignore")
    return table.apply(pd.to_numeric, errors="coerce")


def pick(table: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    return table.reindex(names).rename(index=names)


def with_default(table: pd.DataFrame, others: dict[str, str]) -> pd.DataFrame:
    """The default model, with attributes on the sets that have them, above some other rows."""
    ours = table.reindex(["layered+attributes", "layered"]).bfill().iloc[:1].set_axis([OURS])
    return pd.concat([ours, pick(table, others)])


def layout(title: str, table: pd.DataFrame, bold: pd.DataFrame | None = None) -> str:
    cells = table.map("{:.4f}".format, na_action="ignore").fillna("-")
    if bold is not None:
        cells = cells.mask(bold, "**" + cells + "**")
    return markdown(cells.reset_index(names=title))


def contest(title: str, table: pd.DataFrame, *, lower_wins: bool) -> str:
    """The table with its best figures in bold, and a sentence that names each loss."""
    best = table.min() if lower_wins else table.max()
    gaps = (table.loc[OURS] / best - 1).abs().dropna()
    losses = [f"{name} ({gap:.2%})" for name, gap in gaps[gaps > 0].items()]
    verdict = f"\nrecco is behind the best on {', '.join(losses)}.\n" if losses else ""
    return layout(title, table, table.eq(best)) + verdict


def headlines() -> dict[str, str]:
    errors = read_table("logs.md", "RMSE")
    errors = with_default(errors, PEERS | {"surprise.SVD": "Surprise's SVD", "bias": "Offsets"})
    lists = read_table("logs.md", "Lists: nDCG@10")
    lists.loc["trending"] = lists.loc["trending"].fillna(lists.loc["popular"])
    lists = with_default(lists, {"trending": "Bestsellers", "item-knn": "Item kNN"})
    launches = with_default(read_table("logs.md", "New items"), PEERS | {"bias": "Offsets"})
    launch_lists = read_table("logs.md", "New items", 1)
    by_content = launch_lists.filter(regex="^(resemblance|content)", axis=0)
    launch_lists.loc["best"] = by_content.max()
    launch_lists = with_default(launch_lists, {"best": "The best content baseline"})
    random_peers = {"myFM (recorded)": "myFM", "Surprise SVD": "Surprise's SVD"}
    hold_outs = with_default(read_table("ratings.md", "RMSE"), random_peers)
    eachmovie = read_table("eachmovie.md", "The EachMovie table")
    return {
        "ratings": contest("RMSE", errors, lower_wins=True),
        "lists": contest("nDCG@10", lists, lower_wins=False),
        "new items": contest("RMSE", launches, lower_wins=True),
        "new lists": contest("nDCG@10", launch_lists, lower_wins=False),
        "hold-outs": contest("RMSE", hold_outs, lower_wins=True),
        "eachmovie": layout("MAE", pick(eachmovie, {"published": "Published", "recco": OURS})),
    }


def updated(readme: str) -> str:
    tables = headlines()
    marked = re.compile(r"<!-- ([\w -]+) -->\n.*?<!-- end -->", re.DOTALL)
    return marked.sub(lambda found: f"<!-- {found[1]} -->\n{tables[found[1]]}<!-- end -->", readme)


if __name__ == "__main__":
    README.write_text(updated(README.read_text(encoding="utf-8")), encoding="utf-8")
