"""How well top-N lists find the items that users went on to like."""

import numpy as np
import pandas as pd


def user_scores(lists: pd.DataFrame, relevant: pd.DataFrame, n: int) -> pd.DataFrame:
    """Score `lists` (user, rank, item) against `relevant` (user, item), a row a user.

    A list shorter than `n` has misses in its empty places. Ids are compared as text.

        precision = hits / n      recall = hits / relevant items
        nDCG = sum over hits of 1 / log2(rank + 1), over the same sum for a perfect list
    """
    lists, relevant = (frame.astype({"user": str, "item": str}) for frame in (lists, relevant))
    n_relevant = relevant.groupby("user").size()
    hits = lists.merge(relevant, on=["user", "item"])
    gains = (1 / np.log2(hits["rank"].astype(float) + 1)).groupby(hits["user"])
    n_hits, gain = (x.reindex(n_relevant.index, fill_value=0) for x in (gains.size(), gains.sum()))
    perfect = np.cumsum(1 / np.log2(np.arange(min(n, n_relevant.max())) + 2))
    ndcg = gain / perfect[np.minimum(n_relevant, n) - 1]
    return pd.DataFrame({"precision": n_hits / n, "recall": n_hits / n_relevant, "ndcg": ndcg})


def ranking_scores(
    lists: pd.DataFrame, relevant: pd.DataFrame, n: int, n_items: int
) -> dict[str, float]:
    """The means of `user_scores`, and the share of the `n_items` that are in anybody's list."""
    means = user_scores(lists, relevant, n).mean()
    return {**means, "catalogue_coverage": lists["item"].nunique() / n_items}
