"""Compare rating models on the same held-out ratings."""

from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from recco.compute.arrays import UNKNOWN
from recco.errors import ReccoError, warn
from recco.evaluation.backtest import Horizon, Start
from recco.evaluation.fold import Fold
from recco.evaluation.leakage import warn_of_leaks
from recco.evaluation.protocol import Protocol, choose_protocol
from recco.evaluation.relevance import TopN, check_list_options
from recco.evaluation.score_table import score_table
from recco.evaluation.trial import Trial
from recco.interop.peers import make_model
from recco.interop.rankers import Ranker
from recco.predictors.base import Predictor
from recco.progress import task
from recco.ratings import Ratings
from recco.serving.pairs import as_ratings

EACHMOVIE_TABLE = ("sqe1", "sqe3", "idiv1", "idiv3", "pearson")
NEW_ITEM_RANKERS = ("content", "random")


def evaluate(
    models: str | Iterable[Any] | Mapping[str, Any] | None,
    ratings: Any,
    *,
    test: Any = None,
    folds: int | None = None,
    by_time: Start | None = None,
    horizon: Horizon | None = None,
    windows: int | None = None,
    new_items: float | None = None,
    baseline: Any = None,
    top: int | None = None,
    liked: float | None = None,
    calibration: bool = False,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Fit each model on the same training ratings, and score it on every held-out rating.

    Parameters
    ----------
    models : str, estimator, list or dict of them, or None
        Specs such as "bregman:scheme=4", or estimators; as a dict, under names of your own.
        None runs sqe1, sqe3, idiv1, idiv3, pearson, bias, bregman, layered and, with torch, deepcc,
        less any that cannot fit these ratings. With `top`, it adds the list baselines.
    ratings : Ratings or frame
        The log. Models get its times and attributes too.
    test : Ratings or frame, optional
        Test on this second log.
    folds : int, optional
        Test on each of this many random parts. Five, if no other way to test is chosen.
    by_time : float, str or date, optional
        Test on the latest share of the ratings, or on those from a date such as "2024-06-01".
    horizon : str or timedelta, optional
        The length of a test window, such as "12h", "30d", "2w", "3mo" or "1y". Without `by_time`,
        the last window ends with the log.
    windows : int, default=1
        The number of consecutive windows. Models are fitted anew on all that precedes each.
        Without `horizon`, the windows hold equal numbers of ratings.
    new_items : float, optional
        Withhold this share of the items whole, and test on their ratings. Lists hold only them.
    baseline : str or estimator, optional
        The model to which paired intervals refer. It joins the run if it is not in `models`.
    top : int, optional
        Also score lists of this length.
    liked : float, optional
        The lowest test rating that is a hit in a list. By default, the top quarter of the scale.
    calibration : bool, default=False
        Add a column with the records of each model's `calibration_table`, if it has a distribution.
    random_state : int or None, default=0
        Seeds the split, and the models that are given by name.

    Returns
    -------
    pandas.DataFrame
        A row a model, with NaN where a score does not apply. The main columns:

        - `model`, `rmse`, `mae`, `mean_error` (above 0 if predictions are too high), and `coverage`
          of the 80% intervals;
        - those four with `_known`, `_new_user` or `_new_item`: the same within that group;
        - with `top`: `ndcg`, `precision`, `recall` and `catalogue_coverage`;
        - `rmse_vs_baseline`, `mae_vs_baseline` and `ndcg_vs_baseline`: the score less the
          baseline's, each with the `_low` and `_high` ends of a paired 95% interval;
        - `n_test`, `cold_share`, `fit_seconds` and, in a backtest, a record for each of `windows`.

    Examples
    --------
    >>> from recco.datasets import simulate
    >>> ratings = simulate(5_000).ratings
    >>> table = evaluate("bias", ratings, by_time=0.2, windows=2, baseline="mean")
    >>> table[["model", "baseline", "n_test", "n_splits"]]
      model baseline  n_test  n_splits
    0  bias     mean    1000         2
    1  mean     mean    1000         2
    """
    ratings = as_ratings(ratings)
    check_list_options(top, liked)
    ranks_new_items = top is not None and new_items is not None
    named = _named(_default_run(top is not None, ranks_new_items) if models is None else models)
    optional = set(named) if models is None else set()
    if baseline is not None:
        baseline = _enrol(named, baseline)
        optional.discard(baseline)
    estimators = {name: _estimator(model, random_state) for name, model in named.items()}
    _check_rankers(estimators, top is not None, ranks_new_items)

    protocol = choose_protocol(
        ratings,
        test=None if test is None else as_ratings(test),
        folds=folds,
        by_time=by_time,
        horizon=horizon,
        windows=windows,
        new_items=new_items,
        seed=random_state,
    )
    top_n = None if top is None else TopN.of(top, liked, ratings, protocol.tested)
    if ranks_new_items:
        _check_listable(ratings, protocol)
    if ratings.user_attributes or ratings.item_attributes:
        _warn_of_attributes(estimators, ratings)

    pooled = protocol.kind != "folds"
    trials = {name: Trial(model, calibration, pooled) for name, model in estimators.items()}
    facts = _run(trials, protocol, top_n, optional)
    table = score_table(trials, facts, protocol, top_n, baseline)
    _warn_of_gaps(table, protocol)
    return table


def default_models(ranking: bool = False) -> list[str]:
    """The published EachMovie table's five, then recco's own, then the top-N baselines."""
    models = [*EACHMOVIE_TABLE, "bias", "bregman", "layered"]
    if find_spec("torch"):
        models.append("deepcc")
    if ranking:
        models += ["popular", "trending", "item-knn"]
        models += ["implicit.als"] if find_spec("implicit") else []
    return models


def _default_run(ranking: bool, new_items: bool) -> list[str]:
    return [*default_models(False), *NEW_ITEM_RANKERS] if new_items else default_models(ranking)


def _run(
    trials: dict[str, Trial], protocol: Protocol, top: TopN | None, optional: set[str]
) -> list[dict[str, Any]]:
    """Run every trial on every split, and return the splits' facts.

    An `optional` model that refuses the ratings is dropped from `trials`.
    """
    facts = []
    with task("Evaluating", protocol.n_splits * len(trials)) as advance:
        for split in protocol.splits:
            fold = Fold(*split, protocol, top)
            facts.append(fold.facts())
            for name, trial in list(trials.items()):
                try:
                    with task(name):
                        trial.run(fold)
                except ReccoError as error:
                    if name not in optional or len(trials) == 1:
                        raise ReccoError(f"{name}: {error}") from error
                    warn(f"{name} is left out. {error}")
                    del trials[name]
                advance()
    return facts


def _name_of(model: Any) -> str:
    """A spec as it is, or an estimator as it prints before it is fitted."""
    return " ".join(str(clone(model) if isinstance(model, Predictor) else model).split())


def _named(models: Any) -> dict[str, Any]:
    if not isinstance(models, Mapping):
        listed = [models] if isinstance(models, str) or not np.iterable(models) else models
        models = {}
        for model in listed:
            name = _name_of(model)
            if name in models and not isinstance(model, str):
                raise ReccoError(f"Two models print as {name}. Name them: pass a dict of models.")
            models[name] = model
    if not models:
        raise ReccoError("Name at least one model, such as 'layered'.")
    return dict(models)


def _enrol(named: dict[str, Any], model: Any) -> str:
    """The name under which `model` runs. It is added to `named` unless it is there."""
    spelt = _name_of(model)
    if spelt not in named:
        for name, other in named.items():
            if _name_of(other) == spelt:
                return name
        named[spelt] = model
    return spelt


def _estimator(model: Any, seed: int | None) -> Any:
    estimator = make_model(model, seed) if isinstance(model, str) else model
    if not isinstance(estimator, Predictor | Ranker):
        raise ReccoError(
            f"{model!r} is not a model. Give a name such as 'layered' or 'surprise.SVD', "
            "or a predictor such as recco.LayeredPredictor()."
        )
    return estimator


def _check_rankers(estimators: Mapping[str, Any], ranking: bool, new_items: bool) -> None:
    for name, model in estimators.items():
        if isinstance(model, Ranker) and not ranking:
            raise ReccoError(
                f"{name} ranks items and predicts no ratings. Add --top (top= in Python)."
            )
        if isinstance(model, Ranker) and new_items and not model.lists_new_items:
            raise ReccoError(
                f"{name} cannot list an item that has no rating. "
                f"The baselines for new items are {' and '.join(NEW_ITEM_RANKERS)}."
            )


def _check_listable(ratings: Ratings, protocol: Protocol) -> None:
    table = ratings.item_attributes
    if table is None or (table.rows_of(protocol.tested.item_ids) == UNKNOWN).all():
        raise ReccoError(
            "A new item can be listed only by its attributes, and the withheld items have none. "
            "Add --items (in Python, ratings.with_attributes(items=...)), or leave out --top."
        )


def _warn_of_attributes(estimators: Mapping[str, Any], ratings: Ratings) -> None:
    predictors = {name: m for name, m in estimators.items() if isinstance(m, Predictor)}
    if blind := [str(name) for name, model in predictors.items() if not model.uses_attributes]:
        warn(f"These models cannot use attributes to predict ratings: {', '.join(blind)}.")
    warn_of_leaks(ratings)


def _warn_of_gaps(table: pd.DataFrame, protocol: Protocol) -> None:
    """Say what a reader of the table might otherwise miss or misread."""
    n_test, n_known = table["n_test"][0], table["n_known"][0]
    if n_known < n_test and protocol.withheld is None:
        warn(
            f"{n_test - n_known:,} of {n_test:,} test ratings have a user or an item with no "
            "training rating. Every model is scored on them too."
        )
    if "ndcg" in table and len(unlisted := table["model"][table["ndcg"].isna()]):
        warn(f"These cannot list new items, and have no list scores: {', '.join(unlisted)}.")
    if "calibration" in table and table["calibration"].isna().all():
        warn("Calibration needs a model such as layered, and ratings that differ.")
