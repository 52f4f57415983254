"""Each model's gap to a baseline, with an interval paired on the same users."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from recco.evaluation.rating_metrics import paired_margin
from recco.evaluation.trial import Trial
from recco.interop.rankers import Ranker
from recco.predictors.bias import BiasPredictor
from recco.predictors.pearson import PearsonKNN

Trials = Mapping[str, Trial]


def gap_fields(score: str, against: str = "baseline") -> list[str]:
    return [f"{score}_vs_{against}{end}" for end in ("", "_low", "_high")]


def compare(table: pd.DataFrame, trials: Trials, baseline: str | None) -> pd.DataFrame:
    """The baselines' names and the gaps to them, for a `table` of scores indexed by model.

    Where `baseline` is None or lacks the score, ratings are compared with Pearson kNN or else the
    bias model, and lists with the best of the models that only rank.
    """
    pearson, bias = (_first(trials, kind) for kind in (PearsonKNN, BiasPredictor))
    rankers = table["ndcg"][[name for name in trials if isinstance(trials[name].model, Ranker)]]
    for_ratings = pearson or bias
    for_lists = rankers.idxmax() if rankers.notna().any() else None
    if baseline in trials:
        for_ratings = baseline if pd.notna(table["mae"][baseline]) else for_ratings
        for_lists = baseline if pd.notna(table["ndcg"][baseline]) else for_lists
    gaps = [
        _gaps(table[score], trials, name, gap_fields(score, against))
        for score, name, against in (
            ("mae", pearson, "pearson"),
            ("mae", for_ratings, "baseline"),
            ("rmse", for_ratings, "baseline"),
            ("ndcg", for_lists, "baseline"),
        )
    ]
    joined = pd.concat(gaps, axis=1).reindex(table.index)
    return joined.assign(baseline=for_ratings, ndcg_baseline=for_lists)


def _first(trials: Trials, kind: type[Any]) -> str | None:
    return next((name for name, trial in trials.items() if isinstance(trial.model, kind)), None)


def _gaps(
    scores: pd.Series, trials: Trials, baseline: str | None, fields: list[str]
) -> pd.DataFrame:
    rows = {}
    if baseline is not None:
        theirs = trials[baseline].user_sums
        weights = theirs["lists" if scores.name == "ndcg" else "ratings"]
        for name, score in scores.drop(baseline).dropna().items():
            differences = trials[name].user_sums[scores.name] - theirs[scores.name]
            margin = paired_margin(differences, weights)
            if scores.name == "rmse" and margin:
                # The sums are of squares, and a - b = (a^2 - b^2) / (a + b).
                margin /= score + scores[baseline]
            gap = score - scores[baseline]
            rows[name] = gap, gap - margin, gap + margin
    return pd.DataFrame.from_dict(rows, orient="index", columns=fields, dtype=float)
