import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import recco
from recco import Ratings, ReccoError
from recco.interop.implicit import from_implicit, to_implicit
from recco.interop.peers import make_model

RATINGS = Ratings.from_arrays(list("aabbccc"), list("xyyzxyz"), [5, 0, 1, 4, 2, 1, 5])


def test_popular_counts_likes_and_leaves_out_seen_items():
    lists = make_model("popular").fit(RATINGS).recommend(["new", "a", "c"], n=5)
    assert lists.user.tolist() == ["new", "new", "new", "a"]
    assert lists.item.tolist() == ["z", "x", "y", "z"]
    assert make_model("popular:liked=0").fit(RATINGS).recommend("new", 1).item.tolist() == ["y"]


def test_implicit_gets_likes_apart_from_what_was_seen():
    likes, seen = to_implicit(RATINGS)
    assert isinstance(likes, sparse.csr_matrix)
    assert_array_equal(likes.toarray(), [[1, 0, 0], [0, 0, 1], [0, 0, 1]])
    assert_array_equal(seen.toarray(), [[1, 1, 0], [0, 1, 1], [1, 1, 1]])
    assert not np.shares_memory(seen.indices, RATINGS.triples.columns)


def test_a_matrix_comes_back_under_its_ids():
    matrix = sparse.csr_matrix([[0, 3], [2, 0]])
    rows = from_implicit(matrix, ["bo", "ann"]).to_frame().to_numpy().tolist()
    assert rows == [["bo", "1", 3], ["ann", "0", 2]]
    with pytest.raises(ReccoError, match="item_ids has 1 ids where the matrix needs 2"):
        from_implicit(matrix, item_ids=["x"])


def test_als_lists_are_implicits_own():
    pytest.importorskip("implicit")
    ratings = recco.datasets.simulate(5000, n_users=200, n_items=400).ratings
    model = make_model("implicit.als:factors=4,regularization=1").fit(ratings)
    likes, seen = to_implicit(ratings)
    users = np.flatnonzero(likes.getnnz(axis=1))[:20]
    own = model.als_.recommend(users, seen[users], N=3)[0]
    lists = model.recommend(ratings.user_ids.texts[users], n=3)
    assert lists.item.tolist() == ratings.item_ids.labels[own.ravel()].tolist()
    popular = make_model("popular").fit(ratings)
    assert model.recommend("new").equals(popular.recommend("new"))


def test_trending_counts_recent_likes_and_older_ones_break_ties():
    items = [*"aaaabbc", *"cdd"]
    values = [5] * 7 + [5, 1, 1]
    log = Ratings.from_arrays(range(10), items, values, times=np.arange(10) + 1_700_000_000)
    assert make_model("trending:share=0.3").fit(log).recommend("new").item.tolist() == [*"cabd"]
    timeless = log.to_frame().drop(columns="time")
    assert make_model("trending").fit(timeless).recommend("new").item.tolist() == [*"abcd"]


def test_item_knn_follows_its_formula():
    rng = np.random.default_rng(0)
    rated = rng.random((40, 25)) < rng.uniform(0.1, 0.6, 25)
    ratings = Ratings.from_matrix(np.where(rated, 3.0, np.nan))
    together, raters = rated.T.astype(int) @ rated, rated.sum(axis=0)
    scores = np.where(rated, -1, (rated / (raters + 10)) @ together / np.sqrt(raters + 10))
    lists = make_model("item-knn").fit(ratings).recommend(n=3).astype({"user": int, "item": int})
    assert scores[lists.user, lists.item] == pytest.approx(-np.sort(-scores)[:, :3].ravel())


def test_allow_limits_a_list():
    model = make_model("popular").fit(RATINGS)
    assert model.recommend(["new", "a"], allow=["y", "x", "unheard"]).item.tolist() == ["x", "y"]
    assert model.recommend("new", allow=["unheard"]).empty


def test_content_lists_new_items_by_resemblance_or_else_by_expected_popularity():
    shelves = {"item": list("abcdef"), "shelf": ["tea", "jam"] * 3}
    log = Ratings.from_arrays([1, 2, 2, 3, 3], list("abdbc"), [5] * 5)
    model = make_model("content").fit(log.with_attributes(items=shelves))
    assert model.recommend([1, 2, "new"], n=1, allow=["e", "f"]).item.tolist() == [*"eff"]
    with pytest.raises(ReccoError, match="Add --items"):
        make_model("content").fit(log)
