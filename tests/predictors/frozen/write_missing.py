"""Freeze a small model for each class that has none in the current format version.

Run it after adding a predictor or raising the version, and commit what it writes:

    python tests/predictors/frozen/write_missing.py

Files that are already here are never rewritten: recco promises to keep loading them. Beside each
pair of model files lie its answers: NAME.csv as saved, NAME.added.csv after ADDED, and
NAME.shared.csv from the first file alone. Name another folder to make a trial run.
"""

import io
import sys
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import recco
from recco import Ratings, ReccoWarning
from recco.predictors.registry import MODELS, make_predictor, model_name
from recco.serving.files import FORMAT_VERSION

VARIANTS = {
    "idiv3": "idiv3",
    "scheme4": "bregman:scheme=4,n_user_clusters=2,n_item_clusters=2",
}
ADDED = [("new", 0, 5), ("new", 1, 1), (0, "new", 4), (1, "new", 2)]
"""The test of frozen files adds the same ratings, or with the first file alone the first two."""
ITEMS = [0, 1, 11, 12, 13, "new"]
"""Item 12 has two raters. Item 13, like user 24, has attributes and no rating."""
TIMES = ["2023-02-01", "2024-06-01", None]


def small_log():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((24, 12)) < 0.7)
    users, items = np.r_[users, 0, 1], np.r_[items, 12, 12]
    days = rng.integers(0, 500, len(users))
    liking = 2 * (users % 2 == items % 2) + (days > 250) + rng.integers(-1, 2, len(users))
    ratings = Ratings.from_arrays(
        users,
        items,
        np.clip(1 + liking, 1, 5),
        weights=rng.choice([0.5, 1], len(users)),
        times=np.datetime64("2023-01-01") + days,
    )
    return ratings.with_attributes(
        users={"user": range(25), "age": 20 + 2 * np.arange(25), "town": list("ab" * 13)[:25]},
        items={
            "item": range(14),
            "title": ["The red book", "The blue book", "A red song", "A blue song"] * 3
            + ["X", "Y"],
            "tags": ["even|old", "odd|old", "even", "odd"] * 3 + ["even", "odd"],
            "released": pd.date_range("2020-01-01", periods=14, freq="MS"),
            "embedding": rng.normal(size=(14, 3)).round(2).tolist(),
        },
    )


def write_answers(model, users, path):
    pairs = pd.DataFrame(product(users, ITEMS, TIMES), columns=["user", "item", "time"])
    answers = model.predict_frame(pairs).assign(time=pairs["time"])
    answers.to_csv(path, index=False, lineterminator="\n")


def main(folder=Path(__file__).parent / f"v{FORMAT_VERSION}", only=None):
    (folder := Path(folder)).mkdir(exist_ok=True)
    names = {model_name(type(make_predictor(spec))) for spec in MODELS}
    for name, spec in ({name: name for name in sorted(names)} | VARIANTS).items():
        if (path := folder / f"{name}.recco").exists() or (only and name not in only):
            continue
        model = make_predictor(spec).fit(small_log())
        model.save(path)
        write_answers(model, [0, 1, 24, "new"], path.with_suffix(".csv"))
        write_answers(model.with_ratings(ADDED), [0, 1, 24, "new"], path.with_suffix(".added.csv"))
        shared = recco.load(io.BytesIO(path.read_bytes())).with_ratings(ADDED[:2])
        write_answers(shared, ["new"], path.with_suffix(".shared.csv"))
        print(f"wrote {path} and its private file")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ReccoWarning)
    main(*sys.argv[1:2])
