import numpy as np
import pytest
from numpy.testing import assert_allclose

import recco
from recco import BiasPredictor, ReccoError
from recco.interop.peers import make_model

surprise = pytest.importorskip("surprise")
from surprise.model_selection import GridSearchCV, KFold, cross_validate  # noqa: E402

from recco.interop.surprise import ReccoAlgorithm, from_surprise, to_surprise  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::recco.ReccoWarning")

FOLDS = KFold(3, random_state=0)


@pytest.fixture(scope="module")
def ratings():
    return recco.datasets.simulate(3000, sounds_awful=0).ratings


@pytest.fixture(scope="module")
def dataset(ratings):
    return to_surprise(ratings)


def harness_mae(spec, dataset):
    """Our harness on each of Surprise's folds."""
    return [
        recco.evaluate(
            [spec], from_surprise(train), test=recco.Ratings.from_arrays(*zip(*test, strict=True))
        ).mae.iloc[0]
        for train, test in FOLDS.split(dataset)
    ]


@pytest.mark.parametrize(("spec", "n_jobs"), [("layered:effort=0.05", 1), ("bias", 2)])
def test_cross_validate_agrees_with_the_harness(dataset, spec, n_jobs):
    found = cross_validate(ReccoAlgorithm(spec), dataset, cv=FOLDS, n_jobs=n_jobs)
    assert_allclose(found["test_mae"], harness_mae(spec, dataset))


def test_parallel_grid_search_agrees_with_the_harness(dataset):
    grid = {"model": ["bias"], "shrinkage": [3, 1000]}
    search = GridSearchCV(ReccoAlgorithm, grid, measures=["mae"], cv=FOLDS, n_jobs=2, refit=True)
    search.fit(dataset)
    assert search.best_params["mae"]["shrinkage"] == 3
    assert_allclose(search.best_score["mae"], np.mean(harness_mae("bias:shrinkage=3", dataset)))
    assert search.best_estimator["mae"].predictor.recommend("1", n=2).shape == (2, 5)


def test_single_predictions_equal_the_batch_and_leave_the_trainset_alone(dataset):
    trainset = dataset.build_full_trainset()
    given = BiasPredictor()
    algorithm = ReccoAlgorithm(given).fit(trainset)
    rows = [("1", "2", 3.0), ("new", "2", 3.0), ("1", "new", 3.0), (1, 2, 3.0)]
    assert [algorithm.predict(*row) for row in rows] == algorithm.test(rows)
    assert len(trainset.ur) == trainset.n_users
    assert not hasattr(given, "parameters_")


def test_surprises_timestamps_settle_a_pair_rated_twice(tmp_path):
    (tmp_path / "log").write_text("a x 5 9\na x 1 2\n")
    reader = surprise.Reader(line_format="user item rating timestamp")
    data = surprise.Dataset.load_from_file(str(tmp_path / "log"), reader)
    assert from_surprise(data).values.tolist() == [5]


def test_ratings_survive_the_round_trip(ratings, dataset):
    for source in (dataset, dataset.build_full_trainset()):
        back = from_surprise(source)
        assert list(back.item_ids) == list(ratings.item_ids)
        assert_allclose(back.triples.values, ratings.triples.values)
    with pytest.raises(ReccoError, match="Give a Surprise Trainset"):
        from_surprise([])


@pytest.mark.parametrize(
    ("spec", "own"),
    [
        ("surprise.SVD:n_factors=5", lambda: surprise.SVD(n_factors=5, random_state=0)),
        ("surprise.KNNWithMeans", lambda: surprise.KNNWithMeans(verbose=False)),
    ],
)
def test_a_surprise_algorithm_predicts_as_it_does_at_home(ratings, dataset, spec, own, capsys):
    pairs = [("1", "2"), ("5", "9"), ("new", "2"), ("1", "new")]
    model = make_model(spec).fit(ratings)
    algorithm = own().fit(dataset.build_full_trainset())
    assert_allclose(model.predict(pairs), [algorithm.predict(*pair).est for pair in pairs])
    assert model.fit_seconds_ > 0
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("surprise.svd", "Did you mean surprise.SVD"),
        ("surprise.Dataset", "no Surprise algorithm"),
        ("surprise.SVD:rank=3", "no option 'rank'"),
        ("surprise.SVD:n_factors=many", "failed with"),
    ],
)
def test_mistakes_are_explained(ratings, spec, message):
    with pytest.raises(ReccoError, match=message):
        make_model(spec).fit(ratings)


def test_a_catalogue_with_unrated_items_changes_no_prediction(ratings):
    stocked = ratings.with_attributes(items={"item": ["2", "unsold"], "shelf": ["a", "a"]})
    pairs = [("1", "2"), ("1", "unsold")]
    with_table, without = (make_model("surprise.SVD").fit(log) for log in (stocked, ratings))
    assert_allclose(with_table.predict(pairs), without.predict(pairs))
    with pytest.raises(ReccoError, match="cannot take new ratings"):
        with_table.with_ratings([("1", "unsold", 3)])


def test_a_knn_that_would_exhaust_memory_is_refused(ratings, monkeypatch):
    monkeypatch.setattr("recco.interop.surprise.MAX_COMPARED", 10)
    with pytest.raises(ReccoError, match="users x users arrays"):
        make_model("surprise.KNNBasic").fit(ratings)
