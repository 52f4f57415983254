"""The default model against `bias` on simulated logs that are odd but ordinary.

    python -m evaluation.odd_logs [--kinds NAME ...] [--seeds N] [--model SPEC] [--results DIR]

The chosen kinds are run again and the others kept, in results/odd_logs.csv and results/odd_logs.md.
The exit status is 1 if the model is more than 2% behind on any kind that was run.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator

from evaluation.matrix_runs import RESULTS, markdown
from evaluation.score_store import ScoreStore
from recco import Ratings, ReccoWarning
from recco.compute.arrays import Bools, Floats
from recco.predictors.registry import DEFAULT_MODEL, make_predictor

BASELINE = "bias"
MAX_RATIO = 1.02
SEEDS = 3
TINY_SEEDS_FACTOR = 5
"""A tiny log's score is so noisy that three seeds would pass or fail by chance."""
SURVEY = (200, 30)
SPARSE = (400, 150)
FIRST_DAY = np.datetime64("2023-01-01", "s")
YEAR_SECONDS = 365 * 86_400

PAGE = """\
# Odd logs

Made by `python -m evaluation.odd_logs`. Each kind is a simulated log of a sort that people have and
that benchmarks lack. `{model}` and `bias` are fitted with their defaults, and scored on cells that
neither saw. RMSE is pooled over the seeds. A kind passes if the ratio is at most {limit}.

Unless a kind says otherwise, a cell's hidden score is the sum of a user's offset, an item's offset,
a weak rank-2 interaction and normal noise. A sparse log is 400 x 150 with long-tailed counts and
about 6,000 training ratings; a survey is 200 x 30.

{table}"""


@dataclass(frozen=True)
class Case:
    """Frames of ratings. `later` reaches the fitted model through `with_ratings`."""

    train: pd.DataFrame
    test: pd.DataFrame
    later: pd.DataFrame | None = None
    scale: tuple[float, float] | None = None


def hidden_scores(rng: Generator, shape: tuple[int, int], interaction: float = 0.35) -> Floats:
    """Scores with a variance near 1, of which about half is noise, as in star ratings."""
    n_users, n_items = shape
    offsets = rng.normal(0, 0.45, (n_users, 1)) + rng.normal(0, 0.45, n_items)
    products = rng.normal(size=(n_users, 2)) @ rng.normal(size=(2, n_items)) / 2**0.5
    return offsets + interaction * products + rng.normal(0, 0.7, shape)


def stars(scores: Floats) -> Floats:
    return np.clip(np.round(3.5 + scores), 1, 5)


def cells(values: Floats, chosen: Bools) -> pd.DataFrame:
    users, items = np.nonzero(chosen)
    return pd.DataFrame({"user": users, "item": items, "rating": values[chosen]})


def long_tailed_mask(rng: Generator, n_cells: int) -> Bools:
    chances = np.outer(*(rng.lognormal(0, 0.9, length) for length in SPARSE))
    keys = rng.exponential(size=SPARSE) / chances  # the smallest are a draw without replacement
    return keys < np.quantile(keys, n_cells / keys.size)


def held_out(rng: Generator, values: Floats, rated: Bools, test_share: float) -> Case:
    tested = rng.random(values.shape) < test_share
    return Case(cells(values, rated & ~tested), cells(values, rated & tested))


def sparse_case(rng: Generator, values: Floats, n_train: int = 6_000) -> Case:
    return held_out(rng, values, long_tailed_mask(rng, 3 * n_train // 2), 1 / 3)


def tiny(rng: Generator) -> Case:
    """12 users give about 50 star ratings to 10 items."""
    return held_out(rng, stars(hidden_scores(rng, (12, 10))), np.ones((12, 10), bool), 0.58)


def nearly_full(rng: Generator) -> Case:
    """A survey in stars with 5% blank."""
    return held_out(rng, stars(hidden_scores(rng, SURVEY)), np.ones(SURVEY, bool), 0.05)


def j_shaped(rng: Generator) -> Case:
    """Shop reviews: 62% give five stars, and more give one than two."""
    scores = hidden_scores(rng, SPARSE)
    cutpoints = np.quantile(scores, [0.10, 0.14, 0.21, 0.38])
    return sparse_case(rng, 1.0 + np.searchsorted(cutpoints, scores))


def thumbs(rng: Generator) -> Case:
    """0 or 1, with 88% up."""
    scores = hidden_scores(rng, SPARSE)
    return sparse_case(rng, 1.0 * (scores > np.quantile(scores, 0.12)))


def counts(rng: Generator) -> Case:
    """Play counts: 1 plus a Poisson draw around a log-normal rate."""
    return sparse_case(rng, 1.0 + rng.poisson(np.exp(1 + hidden_scores(rng, SPARSE))))


def prices(rng: Generator) -> Case:
    """8,000 log-normal prices that the item sets, with 5% noise."""
    listed = rng.lognormal(3.5, 1, SPARSE[1])
    return sparse_case(rng, (listed * rng.lognormal(0, 0.05, SPARSE)).round(2), 8_000)


def one_outlier(rng: Generator) -> Case:
    """6,400 durations near 75, and one stray 86,400 in training, which a declared scale lets in."""
    case = sparse_case(rng, (75 * np.exp(0.3 * hidden_scores(rng, SPARSE))).round(1), 6_400)
    case.train.loc[rng.integers(len(case.train)), "rating"] = 86_400
    return replace(case, scale=(0, 86_400))


def fixed_values(rng: Generator) -> Case:
    """Each item has one value, whoever gives it."""
    values = np.broadcast_to(rng.lognormal(3, 0.8, SPARSE[1]).round(2), SPARSE)
    return sparse_case(rng, values)


def no_interaction(rng: Generator) -> Case:
    """Stars that the offsets explain in full, so that `bias` is the true model."""
    return sparse_case(rng, stars(hidden_scores(rng, SPARSE, interaction=0)))


def pure_noise(rng: Generator) -> Case:
    """Stars that depend on neither the user nor the item."""
    return sparse_case(rng, stars(rng.normal(size=SPARSE)))


def new_items(rng: Generator) -> Case:
    """Popular items are better liked, and a random fifth of the items is withheld whole."""
    rated = long_tailed_mask(rng, 7_500)
    popularity = np.log1p(rated.sum(axis=0))
    values = stars(hidden_scores(rng, SPARSE) + 0.4 * (popularity - popularity.mean()))
    withheld = rng.random(SPARSE[1]) < 0.2
    return Case(cells(values, rated & ~withheld), cells(values, rated & withheld))


def survey_newcomers(rng: Generator, to_rating: Callable[[Floats], Floats]) -> Case:
    n_users, n_items = SURVEY
    shape = (n_users + 100, n_items)
    values = to_rating(hidden_scores(rng, shape))
    is_new = (np.arange(shape[0]) >= n_users)[:, None]
    first_three = rng.random(shape).argsort(axis=1) < 3
    train = cells(values, ~is_new & (rng.random(shape) > 0.02))
    return Case(train, cells(values, is_new & ~first_three), cells(values, is_new & first_three))


def newcomers(rng: Generator) -> Case:
    """A survey in stars with 2% blank; after the fit, 100 newcomers give 3 ratings each."""
    return survey_newcomers(rng, stars)


def newcomers_on_a_slider(rng: Generator) -> Case:
    """The same on a continuous scale from -10 to 10."""
    return survey_newcomers(rng, lambda scores: np.clip(1 + 5 * scores, -10, 10).round(2))


def newcomers_in_the_fit(rng: Generator) -> Case:
    """The same in stars, with the newcomers' 3 ratings among the training ratings."""
    case = newcomers(rng)
    return Case(pd.concat([case.train, case.later], ignore_index=True), case.test)


def with_times(rng: Generator, seconds_of: Callable[[int], Floats]) -> Case:
    """Stars at times that have no bearing on them. The test falls in the following month."""
    case = sparse_case(rng, stars(hidden_scores(rng, SPARSE)))
    next_month = YEAR_SECONDS * rng.uniform(1, 13 / 12, len(case.test))

    def timed(frame: pd.DataFrame, seconds: Floats) -> pd.DataFrame:
        return frame.assign(time=FIRST_DAY + seconds.astype("timedelta64[s]"))

    return replace(
        case,
        train=timed(case.train, seconds_of(len(case.train))),
        test=timed(case.test, next_month),
    )


def equal_times(rng: Generator) -> Case:
    """Every training rating has the same time."""
    return with_times(rng, lambda n: np.full(n, float(YEAR_SECONDS)))


def shuffled_times(rng: Generator) -> Case:
    """Times drawn at random from one year."""
    return with_times(rng, lambda n: rng.uniform(0, YEAR_SECONDS, n))


def import_date(rng: Generator) -> Case:
    """Half of the log bears the date of its import, and the rest random later times."""
    return with_times(rng, lambda n: np.maximum(rng.uniform(-YEAR_SECONDS, YEAR_SECONDS, n), 0))


KINDS: dict[str, Callable[[Generator], Case]] = {
    make.__name__.replace("_", "-"): make
    for make in (
        *(tiny, nearly_full, j_shaped, thumbs, counts, prices, one_outlier, fixed_values),
        *(no_interaction, pure_noise, new_items),
        *(newcomers, newcomers_on_a_slider, newcomers_in_the_fit),
        *(equal_times, shuffled_times, import_date),
    )
}


def errors(spec: str, case: Case, seed: int) -> Floats:
    """Prediction less rating, for each test rating."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ReccoWarning)  # unknown ids are part of the test
        model = make_predictor(spec, seed).fit(Ratings.from_frame(case.train, scale=case.scale))
        if case.later is not None:
            model = model.with_ratings(case.later)
        return model.predict(case.test) - case.test["rating"].to_numpy()


def score(kind: str, spec: str = DEFAULT_MODEL, n_seeds: int = SEEDS) -> dict[str, float]:
    """The RMSE of the model and of `bias` over all seeds, their ratio, and the worst seed's."""
    n_seeds *= TINY_SEEDS_FACTOR if kind == "tiny" else 1
    cases = [KINDS[kind](np.random.default_rng(seed)) for seed in range(n_seeds)]
    own, baseline = (
        np.array([np.mean(errors(name, case, seed) ** 2) for seed, case in enumerate(cases)])
        for name in (spec, BASELINE)
    )
    return {
        "seeds": n_seeds,
        "rmse": own.mean() ** 0.5,
        "bias_rmse": baseline.mean() ** 0.5,
        "ratio": (own.mean() / baseline.mean()) ** 0.5,
        "worst_seed_ratio": (own / baseline).max() ** 0.5,
    }


def page(scores: pd.DataFrame) -> str:
    scores = scores.set_index("kind").reindex(KINDS).dropna(subset="ratio")
    table = pd.DataFrame(
        {
            "log": [KINDS[kind].__doc__ for kind in scores.index],
            "seeds": scores["seeds"].astype(int),
            "RMSE": scores["rmse"].map("{:.4g}".format),
            "RMSE of `bias`": scores["bias_rmse"].map("{:.4g}".format),
            "ratio": scores["ratio"].map("{:.3f}".format),
            "worst seed": scores["worst_seed_ratio"].map("{:.3f}".format),
            "passes": np.where(scores["ratio"] <= MAX_RATIO, "yes", "**no**"),
        }
    )
    models = "`, `".join(scores["model"].unique())
    return PAGE.format(model=models, limit=MAX_RATIO, table=markdown(table.reset_index()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS, metavar="NAME")
    parser.add_argument("--seeds", type=int, default=SEEDS)
    parser.add_argument("--model", default=DEFAULT_MODEL, metavar="SPEC")
    parser.add_argument("--results", type=Path, default=RESULTS, metavar="DIR")
    options = parser.parse_args()

    store = ScoreStore(options.results / "odd_logs.csv", ["kind"], page)
    behind = []
    for kind in options.kinds:
        scores = score(kind, options.model, options.seeds)
        store.add(pd.DataFrame([{"kind": kind, "model": options.model, **scores}]))
        print(kind, *(f"{name} {value:.4g}" for name, value in scores.items()), flush=True)
        if not scores["ratio"] <= MAX_RATIO:
            behind.append(kind)
    if behind:
        sys.exit(f"Behind {BASELINE}: {', '.join(behind)}")


if __name__ == "__main__":
    main()
