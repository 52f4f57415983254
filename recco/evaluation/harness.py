"""Compare rating models on the same held-out ratings."""

from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import Floats
from recco.errors import ReccoError, check_count, check_number, warn
from recco.evaluation.protocol import choose_splits
from recco.evaluation.rating_metrics import paired_margin
from recco.evaluation.trial import ERRORS, FIELDS, RANKING_FIELDS, Fold, TopN, Trial
from recco.interop.peers import make_model
from recco.interop.rankers import Ranker, liked_threshold
from recco.predictors.base import Predictor
from recco.predictors.pearson import PearsonKNN
from recco.progress import task
from recco.serving.pairs import as_ratings

EACHMOVIE_TABLE = ("sqe1", "sqe3", "idiv1", "idiv3", "pearson")
MAX_TOP = 1_000_000_000
PAIRED_FIELDS = ("mae_vs_pearson", "mae_vs_pearson_low", "mae_vs_pearson_high")


def evaluate(
    models: str | Iterable[Any] | Mapping[str, Any] | None,
    ratings: Any,
    *,
    test: Any = None,
    folds: int | None = None,
    by_time: float | None = None,
    top: int | None = None,
    liked: float | None = None,
    calibration: bool = False,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Fit each model on the same training ratings, and score it on every held-out rating.

    Parameters
    ----------
    models : specs such as "bregman:scheme=4", or estimators; as a mapping, under names of your own.
        None runs `default_models`, less any that cannot fit these ratings.
    ratings, test : `Ratings`, or frames of ratings.
    folds, by_time : without `test`, the number of folds (5), or the latest share to test on.
    top : also score lists of this length. A test rating of at least `liked` is a hit; by default
        that is the top quarter of the scale.
    calibration : add a column that holds, for each model with a distribution, the records of its
        `calibration_table`.

    Returns
    -------
    A row a model, with means over the folds; NaN where a score does not apply.

    >>> from recco.datasets import simulate
    >>> table = evaluate(["bias", "pearson"], simulate(5_000).ratings, folds=2)
    >>> table["model"].tolist(), table["n_test"].tolist()
    (['bias', 'pearson'], [5000, 5000])
    """
    ratings = as_ratings(ratings)
    test = None if test is None else as_ratings(test)
    top_n = None
    if top is not None:
        liked = liked_threshold(ratings.scale) if liked is None else liked
        top_n = TopN(check_count("top", top, 1, MAX_TOP), check_number("liked", liked, -np.inf))
    elif liked is not None:
        raise ReccoError("A liked rating is what top-N lists look for. Add --top (top= in Python).")
    chosen = default_models(top_n is not None) if models is None else models
    trials = {
        name: Trial(_estimator(model, top_n, random_state), calibration)
        for name, model in _named(chosen).items()
    }
    splits, n_splits = choose_splits(ratings, test, folds, by_time, random_state)
    tested_users = (ratings if test is None else test).user_ids

    n_test, n_cold, user_weights = 0, 0, np.zeros(len(tested_users))
    with task("Evaluating", n_splits * len(trials)) as advance:
        for split in splits:
            fold = Fold(*split, tested_users, top_n)
            n_test, n_cold = n_test + len(fold.test), n_cold + fold.n_cold
            user_weights += fold.user_sums(1.0)
            for name, trial in list(trials.items()):
                try:
                    with task(name):
                        trial.run(fold)
                except ReccoError as error:
                    if models is not None or len(trials) == 1:
                        raise ReccoError(f"{name}: {error}") from error
                    warn(f"{name} is left out. {error}")
                    del trials[name]
                advance()
    if n_cold:
        warn(
            f"{n_cold:,} of {n_test:,} test ratings have a user or an item with no training "
            "rating. Every model is scored on them too."
        )

    rows = {name: trial.summary() for name, trial in trials.items()}
    table = pd.DataFrame.from_dict(rows, orient="index")
    table = table.assign(n_test=n_test, cold_share=n_cold / n_test)
    table = table.join(_against_pearson(table, trials, user_weights))
    columns = [*FIELDS, *(f"{error}_sd" for error in ERRORS), *PAIRED_FIELDS]
    columns += [*RANKING_FIELDS, "ndcg_sd"] if top_n else []
    columns += ["calibration"] if calibration else []
    return table.reindex(columns=columns).rename_axis("model").reset_index()


def default_models(ranking: bool = False) -> list[str]:
    """The published EachMovie table's five, then recco's own, then the top-N baselines."""
    models = [*EACHMOVIE_TABLE, "bias", "bregman", "layered"]
    if find_spec("torch"):
        models.append("deepcc")
    if ranking:
        models += ["popular", "implicit.als"] if find_spec("implicit") else ["popular"]
    return models


def _named(models: Any) -> Mapping[str, Any]:
    if not isinstance(models, Mapping):
        listed = [models] if isinstance(models, str) or not np.iterable(models) else models
        models = {}
        for model in listed:
            name = " ".join(str(model).split())
            if name in models and not isinstance(model, str):
                raise ReccoError(f"Two models print as {name}. Name them: pass a dict of models.")
            models[name] = model
    if not models:
        raise ReccoError("Name at least one model, such as 'layered'.")
    return models


def _estimator(model: Any, top: TopN | None, seed: int | None) -> Any:
    estimator = make_model(model, seed) if isinstance(model, str) else model
    if not isinstance(estimator, Predictor | Ranker):
        raise ReccoError(
            f"{model!r} is not a model. Give a name such as 'layered' or 'surprise.SVD', "
            "or a predictor such as recco.LayeredPredictor()."
        )
    if isinstance(estimator, Ranker) and top is None:
        raise ReccoError(
            f"{model} ranks items and predicts no ratings. Add --top (top= in Python)."
        )
    return estimator


def _against_pearson(
    table: pd.DataFrame, trials: Mapping[str, Trial], user_weights: Floats
) -> pd.DataFrame:
    """Each model's MAE less that of the first Pearson kNN in the run, with its interval."""
    baseline = next((n for n, t in trials.items() if isinstance(t.model, PearsonKNN)), None)
    rows = {}
    for name, trial in trials.items():
        if baseline not in (None, name) and not isinstance(trial.model, Ranker):
            gap = table["mae"][name] - table["mae"][baseline]
            margin = paired_margin(trial.user_errors - trials[baseline].user_errors, user_weights)
            rows[name] = gap, gap - margin, gap + margin
    return pd.DataFrame.from_dict(rows, orient="index", columns=PAIRED_FIELDS, dtype=float)
