"""How well and how fast new users are added and top-10 lists are made, mostly on ml-1m."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import recco
from benchmarks.timing import Measure, peak_bytes, seconds, split, svd_seconds
from recco import BiasPredictor, LayeredPredictor, Ratings
from recco.choice.fitting import fit_choices
from recco.compute.arrays import Bools
from recco.compute.threads import single_threaded_blas
from recco.evaluation.ranking_metrics import ranking_scores
from recco.interop.implicit import ImplicitALS, to_implicit
from recco.interop.rankers import Popular

LIKED = 4


def run(data: Path) -> list[Measure]:
    train, test = split(data, "ml-1m")
    model = LayeredPredictor(random_state=0).fit(train)
    refit = svd_seconds(data)
    learning = seconds(lambda: fit_choices(train.triples), repeats=2)
    return [
        *new_users(model, train, test, refit),
        *top_ten(model, train, test),
        Measure("learning the choice model", learning, "s", at_most=refit),
        *large_catalogue(),
    ]


def new_users(full: LayeredPredictor, train: Ratings, test: Ratings, refit: float) -> list[Measure]:
    """Leave a tenth of the users out of the fit, and add them to the saved model."""
    late = np.random.default_rng(0).permutation(train.user_ids.texts)[: train.n_users // 10]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "early.recco"
        LayeredPredictor(random_state=0).fit(train.subset(~_by(train, late))).save(path)
        early = recco.load(path)
    one_user = train.subset(_by(train, late[:1]))
    adding = seconds(lambda: early.with_ratings(one_user))

    extended = early.with_ratings(train.subset(_by(train, late)))
    theirs = test.subset(_by(test, late))
    added, refitted = (
        float(np.sqrt(np.mean((model.predict(theirs) - theirs.values) ** 2)))
        for model in (extended, full)
    )
    return [
        Measure("RMSE of a tenth of the users, in the fit", refitted),
        Measure("RMSE of the same users, added by `with_ratings`", added, at_most=refitted + 0.01),
        Measure("adding one user to a loaded model", 1000 * adding, "ms"),
        Measure("the same, as a share of refitting `surprise.SVD`", adding / refit, at_most=0.01),
    ]


def top_ten(model: LayeredPredictor, train: Ratings, test: Ratings) -> list[Measure]:
    als = ImplicitALS(liked=LIKED, random_state=0).fit(train)
    relevant = test.subset(test.values >= LIKED).to_frame()[["user", "item"]]
    ours, plain, implicit, popular = (
        ranking_scores(lists, relevant, 10, train.n_items)["ndcg"]
        for lists in (
            model.recommend(),
            model.recommend(rank_by="rating"),
            als.recommend(),
            Popular(LIKED).fit(train).recommend(),
        )
    )
    users, seen = np.arange(train.n_users), to_implicit(train)[1]
    their_lists = partial(als.als_.recommend, users, seen, N=10)
    with single_threaded_blas():  # implicit's own advice; it keeps its better time
        theirs = seconds(their_lists)
    theirs = min(theirs, seconds(their_lists))
    listing = seconds(model.recommend)
    return [
        Measure("nDCG@10, `layered`", ours, at_least=max(implicit, 1.5 * popular, 0.30)),
        Measure("nDCG@10, `layered` by rating alone", plain),
        Measure("nDCG@10, `implicit.als`", implicit),
        Measure("nDCG@10, `popular`", popular),
        Measure("top-10 for all users, implicit's own `recommend`", theirs, "s"),
        Measure("top-10 for all users, `layered`", listing, "s", at_most=2 * theirs),
    ]


def large_catalogue(n_items: int = 1_000_000, n_ratings: int = 10_000_000) -> list[Measure]:
    """A simulated log with times, in which every item is rated and a few are rated a lot."""
    rng = np.random.default_rng(0)
    popular = (n_items * rng.random(n_ratings - n_items) ** 4).astype(int)
    items = np.concatenate([np.arange(n_items), popular])
    users = rng.integers(0, n_ratings // 20, n_ratings)
    _, distinct = np.unique(users * n_items + items, return_index=True)
    times = np.datetime64("2020-01-01") + rng.integers(0, 10**8, len(distinct)).astype("m8[s]")
    stars = rng.integers(1, 6, len(distinct))
    ratings = Ratings.from_arrays(users[distinct], items[distinct], stars, times=times)
    model, n_listed = BiasPredictor().fit(ratings), 200
    first = seconds(lambda: model.recommend(0), repeats=1)
    listing = seconds(lambda: model.recommend(range(n_listed)), repeats=1) / n_listed
    return [
        Measure(f"the first list, of {n_items:,} items and {n_ratings:,} ratings", first, "s"),
        Measure("each further list", 1000 * listing, "ms"),
        Measure("peak memory", peak_bytes() / 1e9, "GB"),
    ]


def _by(ratings: Ratings, users: object) -> Bools:
    return ratings.to_frame()["user"].isin(users).to_numpy()
