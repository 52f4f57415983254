"""The frame that `evaluate` returns."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from recco.evaluation.comparison import compare, gap_fields
from recco.evaluation.fold import dates_of
from recco.evaluation.protocol import Protocol
from recco.evaluation.rating_metrics import GROUP_ERRORS, GROUPS
from recco.evaluation.relevance import TopN
from recco.evaluation.trial import Trial

RATING_FIELDS = (
    *("mae", "mae_on_scale", "rmse", "coverage", "n_test", "cold_share"),
    *("fit_seconds", "predict_seconds", "mae_sd", "mae_on_scale_sd", "rmse_sd"),
    *gap_fields("mae", "pearson"),
    *("mean_error", "baseline", *gap_fields("mae"), *gap_fields("rmse")),
    *(f"{name}_{group}" for group in GROUPS for name in ("n", *GROUP_ERRORS)),
    *("split", "n_splits", "test_from", "test_to"),
)
LIST_FIELDS = (
    *("precision", "recall", "ndcg", "catalogue_coverage", "recommend_seconds", "ndcg_sd"),
    *("ndcg_baseline", *gap_fields("ndcg"), "ndcg_known_user", "ndcg_new_user"),
    *("top", "liked", "n_lists", "n_lists_new_user", "n_users_scored"),
)
WINDOW_SCORES = ("mae", "rmse", "mean_error", "coverage", "ndcg")


def score_table(
    trials: Mapping[str, Trial],
    facts: list[dict[str, Any]],
    protocol: Protocol,
    top: TopN | None,
    baseline: str | None,
) -> pd.DataFrame:
    """A row for each finished trial. `facts` holds each split's `Fold.facts`."""
    table = pd.DataFrame([trial.summary() for trial in trials.values()], index=list(trials))
    table = table.reindex(columns=table.columns.union(["mae", "rmse", "ndcg"]))
    counts = pd.DataFrame(facts).filter(regex="^n_").sum()
    table = table.join(compare(table, trials, baseline)).assign(
        **counts,
        **dates_of(protocol.tested),
        cold_share=(counts["n_test"] - counts["n_known"]) / counts["n_test"],
        split=protocol.kind,
        n_splits=protocol.n_splits,
    )
    columns = list(RATING_FIELDS)
    if top:
        table = table.assign(top=top.n, liked=top.liked, n_users_scored=top.n_users)
        columns += LIST_FIELDS
    if protocol.is_backtest:
        table["windows"] = [_window_records(trial, facts) for trial in trials.values()]
        columns.append("windows")
    if any(trial.calibrate for trial in trials.values()):
        columns.append("calibration")
    return table.reindex(columns=columns).rename_axis("model").reset_index()


def _window_records(trial: Trial, facts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    scores = pd.DataFrame(trial.scores).filter(WINDOW_SCORES)
    return list(pd.DataFrame(facts).join(scores).to_dict("records"))
