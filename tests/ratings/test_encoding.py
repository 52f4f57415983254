import tracemalloc

import numpy as np
import pytest

from recco import ReccoError, read_attributes
from recco.attributes import encoders, terms
from recco.ratings import Encoding


def table(**columns):
    n_rows = len(next(iter(columns.values())))
    return read_attributes({"item": range(n_rows), **columns}, "item")


def features(items, new=None):
    """The non-zero features of each row of `new`, by name."""
    fitted, new = Encoding.fit(items, items.ids), new or items
    names, matrix = fitted.feature_names, fitted.transform(new, new.ids).matrix.toarray()
    return [{names[n]: pytest.approx(row[n]) for n in row.nonzero()[0]} for row in matrix]


def test_terms_are_shared_over_the_root_of_their_number(monkeypatch):
    monkeypatch.setattr(terms, "ROWS_AT_ONCE", 2)
    items = table(title=["Léon's War, war", "Peace", "LEONS dog", "war!", None])
    both = {"title: leons": 0.5**0.5, "title: war": 0.5**0.5}
    assert features(items) == [both, {}, {"title: leons": 1}, {"title: war": 1}, {}]


def test_useless_columns_vanish():
    items = table(serial=list("abcd"), shop=["x"] * 4, one=[1] * 4, v=[[0.5, 1]] * 4, no=[None] * 4)
    covariates = Encoding.fit(items, items.ids).transform(items, items.ids)
    assert (covariates.matrix.shape, covariates.names) == ((4, 0), ())


def test_only_rated_ids_shape_the_encoding_and_a_stranger_is_zeros():
    items = table(colour=["red", "red", "blue", "blue"], size=[1, 1, None, None])
    fitted = Encoding.fit(items, ["0", "1", "2", "stranger"])
    assert fitted.feature_names == ["colour: red"]
    assert fitted.transform(items, ["stranger", "1", "3"]).matrix.toarray().tolist() == [
        [0],
        [1],
        [0],
    ]


def test_the_commonest_terms_are_kept(monkeypatch):
    monkeypatch.setattr(encoders, "MAX_TERMS", 1)
    items = table(colour=["blue"] * 2 + ["red"] * 3)
    assert Encoding.fit(items, items.ids).feature_names == ["colour: red"]


def test_numbers_lie_between_knots_and_are_clipped():
    items = table(x=[0, 0, 10, 10, 50, 50, None, None])
    assert features(items, table(x=[2.5, 1e9, None])) == [
        {"x: near 0": 0.75, "x: near 10": 0.25, "x: trend": -0.75},
        {"x: near 50": 1, "x: trend": 1},
        {"x: blank": 1},
    ]


def test_a_smooth_effect_of_a_skewed_number_can_be_fitted():
    logs = np.random.default_rng(0).uniform(0, 6, 500)
    items = table(price=np.exp(logs))
    matrix = Encoding.fit(items, items.ids).transform(items, items.ids).matrix.toarray()
    assert np.std(matrix @ np.linalg.lstsq(matrix, np.sin(logs))[0] - np.sin(logs)) < 0.03


def test_postcodes_share_their_districts():
    assert features(table(zip=["55117", "55201-1234", "90210"]))[1].keys() == {
        "zip: 5*",
        "zip: 55*",
    }


def test_vectors_keep_their_distances_at_a_bounded_width():
    rng = np.random.default_rng(0)
    vectors = 7 + rng.normal(size=(60, 4)) @ rng.normal(size=(4, 100))
    items = table(look=vectors)
    scores = Encoding.fit(items, items.ids).transform(items, items.ids).matrix.toarray()
    centred = (vectors - vectors.mean(axis=0)) / vectors.var(axis=0, ddof=1).sum() ** 0.5
    assert scores.shape == (60, encoders.MAX_COMPONENTS)
    np.testing.assert_allclose(scores @ scores.T, centred @ centred.T, atol=1e-4)


def test_packing():
    days = [f"2024-01-{day:02}" for day in range(1, 9)]
    items = table(tags=["a|b", "a"] * 4, day=days, look=np.random.default_rng(0).random((8, 3)))
    fitted = Encoding.fit(items, items.ids)
    described, arrays = fitted.pack()
    before, after = (
        e.transform(items, items.ids) for e in (fitted, Encoding.unpack(described, arrays))
    )
    assert after.names == ("tags", "day", "look")
    assert after.groups.tolist() == [0] + [1] * 5 + [2] * 3
    np.testing.assert_array_equal(before.matrix.toarray(), after.matrix.toarray())
    for name, array in arrays.items():
        with pytest.raises(ReccoError, match="cannot be read"):
            Encoding.unpack(described, arrays | {name: np.stack([array, array])})


def test_memory_grows_with_the_words_and_not_with_the_vocabulary():
    drawn = np.random.default_rng(0).integers(10_000, size=(5000, 20))
    items = table(description=[" ".join(f"w{n}" for n in row) for row in drawn])
    tracemalloc.start()
    covariates = Encoding.fit(items, items.ids).transform(items, items.ids)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert covariates.matrix.shape[1] > 9900
    assert peak < 100 * drawn.size  # items x vocabulary would be 2,000 bytes a word
