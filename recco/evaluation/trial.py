"""One model's run through the harness: fit, time and score it on each split, then sum up."""

import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numba.core import event
from sklearn.base import clone

from recco.compute.arrays import UNKNOWN, Floats
from recco.errors import ReccoWarning
from recco.evaluation import calibration
from recco.evaluation.fold import Fold
from recco.evaluation.ranking_metrics import user_scores
from recco.evaluation.rating_metrics import group_errors, rating_errors
from recco.interop.rankers import Ranker

Result = TypeVar("Result")

SCORES_WITH_SD = ("mae", "mae_on_scale", "rmse", "ndcg")


@dataclass
class Trial:
    """A model's scores so far.

    Folds are exchangeable, so their scores are averaged. Windows may differ much in size, so
    theirs are `pooled`: every test rating, or list, counts alike. Those of a group always are.
    """

    model: Any
    calibrate: bool
    pooled: bool
    scores: list[dict[str, float]] = field(default_factory=list)
    """One for each split; `weights` says how much each figure counts."""
    weights: list[dict[str, float]] = field(default_factory=list)
    user_sums: dict[str, Floats] = field(default_factory=lambda: defaultdict(lambda: np.zeros(1)))
    """What paired intervals need: for each test user, sums over all splits."""
    calibration_sums: list[pd.DataFrame] = field(default_factory=list)

    def run(self, fold: Fold) -> None:
        self.scores.append({})
        self.weights.append({})
        model = clone(self.model)
        if fold.top and model.get_params().get("liked", 0) is None:  # it has that option, unset
            model.set_params(liked=fold.top.liked)
        with warnings.catch_warnings():
            # The harness speaks of attributes and unknown ids once, not for each model and fold.
            warnings.filterwarnings("ignore", ".* cannot use attributes", ReccoWarning)
            _, seconds = _timed(lambda: model.fit(fold.train))
            self._record({"fit_seconds": getattr(model, "fit_seconds_", seconds)})
            warnings.simplefilter("ignore", ReccoWarning)
            if not isinstance(model, Ranker):
                self._predict(model, fold)
            if fold.top and len(fold.relevant):
                self._recommend(model, fold, fold.top.n)

    def summary(self) -> dict[str, Any]:
        """Each score over all splits, the standard deviations, and the calibration."""
        scores, weights = pd.DataFrame(self.scores), pd.DataFrame(self.weights)
        powers = pd.Series({name: 2 if self._is_pooled_rmse(name) else 1 for name in scores})
        totals = (scores**powers * weights).sum(min_count=1)
        means = (totals / weights[scores.notna()].sum()) ** (1 / powers)
        summary = {**means, **scores.filter(SCORES_WITH_SD).std().add_suffix("_sd")}
        if self.calibration_sums:
            table = calibration.pooled_table(self.calibration_sums)
            summary["calibration"] = table.to_dict("records")
        return summary

    def _is_pooled_rmse(self, name: str) -> bool:
        return name.startswith("rmse_") or (name == "rmse" and self.pooled)

    def _record(self, scores: Mapping[str, float], weight: float = 1.0) -> None:
        self.scores[-1] |= scores
        self.weights[-1] |= dict.fromkeys(scores, weight)

    def _add_up(self, **sums: Floats) -> None:
        for name, values in sums.items():
            self.user_sums[name] = self.user_sums[name] + values

    def _predict(self, model: Any, fold: Fold) -> None:
        predicted, seconds = _timed(lambda: model.predict_frame(fold.test))
        self._record({"predict_seconds": seconds})
        self._record(rating_errors(predicted, fold.test), fold.weights.sum() if self.pooled else 1)
        for group, among in fold.groups.items():
            errors = group_errors(predicted, fold.test, {group: among})
            self._record(errors, fold.weights[among].sum())
        misses = np.abs(predicted["prediction"].to_numpy() - fold.test.values)
        self._add_up(
            ratings=fold.rating_sums(1.0),
            mae=fold.rating_sums(misses),
            rmse=fold.rating_sums(misses**2),
        )
        if self.calibrate and hasattr(model, "predict_at_least"):
            self.calibration_sums.append(calibration.model_sums(model, fold.test))

    def _recommend(self, model: Any, fold: Fold, n: int) -> None:
        offered, allow = model.item_ids_, None
        if fold.withheld is not None:
            offered, allow = fold.withheld, fold.withheld.texts
            if (model.item_ids_.locate(offered, "item") == UNKNOWN).all():
                return
        users = fold.listed_users.texts
        lists, seconds = _timed(lambda: model.recommend(users, n=n, allow=allow))
        scores = user_scores(lists, fold.relevant, n).loc[users]
        coverage = lists["item"].nunique() / len(offered)
        self._record({"recommend_seconds": seconds, "catalogue_coverage": coverage})
        self._record(scores.mean().to_dict(), len(users) if self.pooled else 1)
        for group, among in fold.listed_groups.items():
            self._record({f"ndcg_{group}": scores["ndcg"][among].mean()}, among.sum())
        self._add_up(
            lists=fold.list_sums(np.ones(len(users))),
            ndcg=fold.list_sums(scores["ndcg"].to_numpy()),
        )


def _timed(work: Callable[[], Result]) -> tuple[Result, float]:
    """The result, and its seconds less those that numba spent compiling or loading kernels."""
    compiling: list[float] = []
    start = time.perf_counter()
    with event.install_timer("numba:compiler_lock", compiling.append):
        result = work()
    return result, time.perf_counter() - start - sum(compiling)
