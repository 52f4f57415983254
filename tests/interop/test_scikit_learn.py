import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import recco
from recco.predictors.registry import make_predictor

pytestmark = pytest.mark.filterwarnings("ignore::recco.ReccoWarning")

FOLDS = KFold(3, shuffle=True, random_state=0)
SCORING = "neg_mean_absolute_error"


@pytest.fixture(scope="module")
def ratings():
    return recco.datasets.simulate(3000, sounds_awful=0).ratings


@pytest.fixture(scope="module")
def pairs(ratings):
    return ratings.to_frame()[["user", "item", "time"]]


def harness_mae(spec, ratings):
    return [
        recco.evaluate([spec], ratings.subset(train), test=ratings.subset(test)).mae.iloc[0]
        for train, test in FOLDS.split(ratings.values)
    ]


@pytest.mark.parametrize(
    "spec", ["layered:effort=0.05", "bregman:n_user_clusters=2,n_item_clusters=2", "pearson"]
)
def test_cross_val_score_agrees_with_the_harness(ratings, pairs, spec):
    scores = cross_val_score(make_predictor(spec), pairs, ratings.values, cv=FOLDS, scoring=SCORING)
    assert_allclose(-scores, harness_mae(spec, ratings))


def test_grid_search_over_a_pipeline_agrees_with_the_harness(ratings, pairs):
    pipeline = make_pipeline(FunctionTransformer(np.asarray), make_predictor("bias"))
    grid = {"biaspredictor__shrinkage": [1000, 3]}
    search = GridSearchCV(pipeline, grid, cv=FOLDS, scoring=SCORING).fit(pairs, ratings.values)
    assert search.best_params_ == {"biaspredictor__shrinkage": 3}
    assert_allclose(-search.best_score_, np.mean(harness_mae("bias:shrinkage=3", ratings)))
    assert search.predict(pairs).shape == (len(ratings),)
