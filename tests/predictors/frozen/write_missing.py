"""Freeze a small model file for each class that has none in the current format version.

Run it after adding a predictor or raising the version, and commit what it writes:

    python tests/predictors/frozen/write_missing.py

Files that are already here are never rewritten: recco promises to keep loading them.
"""

import warnings
from itertools import product
from pathlib import Path

import numpy as np

from recco import Ratings, ReccoWarning
from recco.predictors.registry import MODELS, make_predictor, model_name
from recco.serving.files import FORMAT_VERSION

VARIANTS = {
    "idiv3": "idiv3",
    "scheme4": "bregman:scheme=4,n_user_clusters=2,n_item_clusters=2",
}
PAIRS = list(product([0, 1, "new"], [0, 1, 11, "new"]))
ADDED = [("new", 0, 5), ("new", 1, 1), (0, "new", 4), (1, "new", 2)]


def small_log():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((24, 12)) < 0.7)
    values = np.clip(2 + 2 * (users % 2 == items % 2) + rng.integers(-1, 2, len(users)), 1, 5)
    weights = rng.choice([0.5, 1], len(users))
    return Ratings.from_arrays(users, items, values, weights=weights, times=users + items)


def main():
    folder = Path(__file__).parent / f"v{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    warnings.simplefilter("ignore", ReccoWarning)
    names = {model_name(type(make_predictor(spec))) for spec in MODELS}
    for name, spec in ({name: name for name in names} | VARIANTS).items():
        if not (path := folder / f"{name}.recco").exists():
            model = make_predictor(spec).fit(small_log())
            for suffix, answerer in ((".csv", model), (".added.csv", model.with_ratings(ADDED))):
                answers = answerer.predict_frame(PAIRS)
                answers.to_csv(path.with_suffix(suffix), index=False, lineterminator="\n")
            model.save(path)
            print(f"wrote {path} ({path.stat().st_size:,} bytes)")


if __name__ == "__main__":
    main()
