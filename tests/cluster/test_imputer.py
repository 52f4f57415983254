import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from recco import ReccoError, ReccoWarning, use_threads
from recco.bregman.imputation import Member
from recco.cluster import CoclusterImputer


def with_gaps(table):
    return np.where(np.random.default_rng(0).random(table.shape) < 0.2, np.nan, table)


def imputer(n_estimators=4):
    return CoclusterImputer(n_estimators=n_estimators, random_state=0)


WINE = with_gaps(load_wine().data)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    check_estimator(imputer(1))


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_new_rows_in_mixed_units_are_filled_far_better_than_by_column_means(load):
    table = load().data
    gapped = with_gaps(table)
    truth, given = table[1::2], gapped[1::2]
    filled, blank = imputer().fit(gapped[::2]).transform(given), np.isnan(given)
    ours, means = (
        np.square((guess - truth) / table.std(axis=0))[blank].mean()
        for guess in (filled, np.nanmean(gapped[::2], axis=0))
    )
    assert ours < 0.7 * means
    np.testing.assert_array_equal(filled[~blank], given[~blank])


def test_units_and_threads_change_nothing():
    factors = 2.0 ** np.arange(-6, 7)
    with use_threads(1):
        plain = imputer().fit_transform(WINE)
    with use_threads(3):
        assert imputer().fit_transform(WINE * factors) == pytest.approx(plain * factors)


def test_a_row_is_filled_the_same_alone():
    model = imputer().fit(WINE)
    assert model.transform(WINE[7:8]) == pytest.approx(model.transform(WINE)[7:8])


def test_constant_columns_and_empty_rows():
    table = np.array([[0.1, 1, 5], [0.1, 2, np.nan], [np.nan, 3, np.nan], [np.nan] * 3])
    filled = imputer().fit_transform(table)
    assert (filled[:, [0, 2]] == [0.1, 5]).all()
    assert filled[3, 1] == pytest.approx(2, abs=0.3)


def test_frames_keep_their_names():
    frame = pd.DataFrame({"a": [1, None, 3], "b": [2, 4, 6]}, index=list("xyz"), dtype="Int64")
    filled = imputer().set_output(transform="pandas").fit_transform(frame)
    assert (list(filled.index), list(filled.columns)) == (list("xyz"), ["a", "b"])


def test_a_blank_column_is_named_and_changes_no_other():
    frame = pd.DataFrame(WINE).add_prefix("x")
    with pytest.warns(ReccoWarning, match="'blank'"):
        model = imputer().fit(frame.assign(blank=np.nan))
    filled = model.transform(frame.assign(blank=[7.0] + [np.nan] * 177))
    np.testing.assert_allclose(filled[:, :-1], imputer().fit_transform(frame))
    assert filled[:, -1].tolist() == [7] + [0] * 177
    with pytest.raises(ReccoError, match="Every cell is missing"):
        imputer().fit(frame * np.nan)


@pytest.mark.filterwarnings("ignore::recco.ReccoWarning")
def test_a_fold_with_a_blank_column_is_scored():
    rare = np.r_[1.0, np.full(177, np.nan)]
    pipeline = make_pipeline(imputer(), StandardScaler(), LogisticRegression())
    table, classes = np.column_stack([WINE, rare]), load_wine().target
    assert cross_val_score(pipeline, table, classes, cv=3, error_score="raise").min() > 0.85


def test_a_member_answers_as_the_gaussian_mixture_that_it_stands_for():
    rng = np.random.default_rng(0)
    labels, row = np.array([0, 2, 2, 0, 3]), np.array([0.5, np.nan, -1, 0.2, np.nan])
    member = Member(rng.normal(size=(3, 5)), np.array([0.5, 0.3, 0.2]), labels, 0.7, 0.9)
    known = ~np.isnan(row)
    shared = member.variance * (1 + np.equal.outer(labels, labels)) / member.shrinkage
    covariance = shared[known][:, known] + member.variance * np.eye(3)
    gaps = row[known] - member.templates[:, known]
    chances = member.shares * stats.multivariate_normal(cov=covariance).pdf(gaps)
    answers = member.templates + gaps @ np.linalg.solve(covariance, shared[known])
    assert member.predict(row[None])[0] == pytest.approx(chances @ answers / chances.sum())
