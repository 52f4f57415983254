"""`layered` on ml-1m, in units of the time that Surprise's SVD takes to fit it."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.timing import Measure, seconds, split, svd_seconds
from recco import LayeredPredictor, use_threads

MYFM_RMSE, SVD_RMSE = 0.8201, 0.865
N_TURNS = 3


def run(data: Path) -> list[Measure]:
    train, test = split(data, "ml-1m")
    yardstick = svd_seconds(data)

    def fit(effort: float) -> tuple[LayeredPredictor, float, float]:
        fresh = train.subset(np.arange(len(train)))  # nothing is cached from an earlier fit
        start = time.perf_counter()
        model = LayeredPredictor(effort, random_state=0).fit(fresh)
        elapsed = time.perf_counter() - start
        return model, elapsed, float(np.sqrt(np.mean((model.predict(test) - test.values) ** 2)))

    fit(0.03)  # compiles
    measures = [Measure("`surprise.SVD` fit", yardstick, "s")]
    for effort, most_error, most_time in (
        (0.01, SVD_RMSE, 0.5),
        (0.1, MYFM_RMSE, 2.5),
        (1, 0.817, 6),
    ):
        model, elapsed, error = fit(effort)
        measures += [
            Measure(f"effort {effort}: RMSE", error, at_most=most_error),
            Measure(f"effort {effort}: fit", elapsed / yardstick, "x SVD", at_most=most_time),
        ]
    shared, alone = [], []
    for _ in range(N_TURNS):  # in turns, so that a busy spell cannot fall on one side alone
        shared.append(fit(1)[1])
        with use_threads(1):
            _, elapsed, alone_error = fit(1)
        alone.append(elapsed)

    pairs = pd.concat([test.to_frame()[["user", "item"]]] * 10)[:1_000_000]
    predicting = seconds(lambda: model.predict(pairs))
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.recco"
        model.save(path)
        shared_size, private_size = (file.stat().st_size for file in sorted(Path(folder).iterdir()))
    return [
        *measures,
        Measure("all threads against one", min(alone) / min(shared), "x", at_least=1.6),
        Measure("change in RMSE on one thread", abs(alone_error - error), at_most=0),
        Measure("a million predictions", predicting / yardstick, "x SVD", at_most=0.2),
        Measure("shareable model file", shared_size / 1e6, "MB"),
        Measure("private model file, with the ratings", private_size / 1e6, "MB", at_most=15),
    ]
