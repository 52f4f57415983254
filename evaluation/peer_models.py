"""The peers of the study of logs. LightGBM and myFM each return the predictions of a task."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from evaluation.log_tasks import SIDES, Task
from evaluation.peer_features import Coded, History, attribute_table, indicators
from recco import Ratings
from recco.compute.arrays import Floats
from recco.interop.content import ContentBased

N_CUTS = 5
BOOSTING = {
    "learning_rate": 0.05,
    "num_leaves": 24,
    "min_data_in_leaf": 150,
    "feature_fraction": 0.6,
    "lambda_l2": 30,
    "max_bin": 63,
    "num_threads": 1,
    "verbose": -1,
}
MAX_TREES, PATIENCE = 500, 30
MORE_TREES = 1.15
"""The final fit has one cut more than the fit that chose the number of trees."""

FM_RANK, FM_SWEEPS, FM_KEPT_SWEEPS = 10, 100, 80
N_PERIODS = 20


def inner_cuts(task: Task, train: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """(past, target) parts of the training log that resemble the task itself.

    With times, the targets are the last five tenths, each after its own past. Without, they are
    five folds: of items if the task is new items, and else of ratings.
    """
    rows = np.arange(len(train))
    for cut in range(N_CUTS):
        if "day" in train and task.name == "given":
            tenth, target = 10 * rows // len(train), 10 - N_CUTS + cut
            yield train[tenth < target], train[tenth == target]
        else:
            folds = (train["item"].to_numpy() if task.name == "new-items" else rows) % N_CUTS
            yield train[folds != cut], train[folds == cut]


def boosted_trees(task: Task) -> Floats:
    """LightGBM on statistics of the history, fitted to what the offsets leave unexplained."""
    import lightgbm

    coded = Coded.of(task)
    parts = []
    for past, target in inner_cuts(task, coded.train):
        features = History(coded, past).features(target)
        parts.append((features, target["rating"].to_numpy() - features["baseline"]))

    def dataset(chosen: slice) -> lightgbm.Dataset:
        return lightgbm.Dataset(*map(pd.concat, zip(*parts[chosen], strict=True)))

    stopping = lightgbm.early_stopping(PATIENCE, verbose=False)
    last_cut = dataset(slice(-1, None))
    pilot = lightgbm.train(
        BOOSTING, dataset(slice(-1)), MAX_TREES, [last_cut], callbacks=[stopping]
    )
    trees = lightgbm.train(BOOSTING, dataset(slice(None)), round(MORE_TREES * pilot.best_iteration))
    features = History(coded, coded.train).features(coded.test)
    return features["baseline"].to_numpy() + trees.predict(features)


def factorisation_machine(task: Task) -> Floats:
    """myFM's Bayesian regression on ids, attributes and periods, with a prior for each column.

    The periods hold equal shares of the training log. Later times fall in the last.
    """
    import myfm

    coded = Coded.of(task)
    groups = {
        side: [sparse.identity(coded.size(side)), *coded.indicators[side].values()]
        for side in SIDES
    }
    widths = [group.shape[1] for side in SIDES for group in groups[side]]
    if timed := "day" in coded.train:
        widths.insert(0, N_PERIODS)
        edges = np.quantile(coded.train["day"], np.arange(1, N_PERIODS) / N_PERIODS)

    def design(pairs: pd.DataFrame) -> dict[str, object]:
        periods = None
        if timed:
            periods = sparse.identity(N_PERIODS, format="csr")[np.searchsorted(edges, pairs["day"])]
        blocks = [
            myfm.RelationBlock(pairs[side].to_numpy(), sparse.hstack(groups[side], format="csr"))
            for side in SIDES
        ]
        return {"X": periods, "X_rel": blocks}

    machine = myfm.MyFMRegressor(rank=FM_RANK, random_seed=0).fit(
        **design(coded.train),
        y=coded.train["rating"].to_numpy(float),
        group_shapes=widths,
        n_iter=FM_SWEEPS,
        n_kept_samples=FM_KEPT_SWEEPS,
        callback=lambda *_: (False, None),  # the default scores every sweep for its progress bar
    )
    return machine.predict(**design(coded.test))


class PlainContent(ContentBased):
    """The `content` baseline on the peers' features, so that it does not depend on recco's."""

    def __init__(self, task: Task, popularity: bool) -> None:
        super().__init__(popularity)
        self.task = task

    def _features(self, ratings: Ratings) -> Any:
        table = attribute_table(self.task, "item").reindex(self.item_ids_.texts)
        return sparse.hstack([indicators(table[name]) for name in table], format="csr")


RATING_PEERS = {"lightgbm": boosted_trees, "myfm": factorisation_machine}
