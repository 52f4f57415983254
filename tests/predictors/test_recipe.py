"""A predictor written to release 0.1.0's recipe, with its three hooks, gets all that came later."""

from dataclasses import dataclass

import numpy as np
import pytest

import recco
from recco.compute.arrays import Floats, take
from recco.compute.records import Record, array
from recco.predictors.registry import MODELS


@dataclass(frozen=True)
class Means(Record):
    overall: float
    gaps: Floats = array("items")


def mean_gaps(by_item, overall):
    sums = np.bincount(by_item.rows, by_item.measure * (by_item.values - overall), by_item.n_rows)
    return sums / (np.bincount(by_item.rows, by_item.measure, by_item.n_rows) + 5)


class ItemMeans(recco.Predictor[Means]):
    parameters_type = Means

    def _fit(self, ratings):
        overall = float(np.average(ratings.values, weights=ratings.weights))
        return Means(overall, mean_gaps(ratings.triples.transposed, overall))

    def _score(self, users, items):
        return self.parameters_.overall + take(self.parameters_.gaps, items)

    def _fold_in(self, side, positions, ratings):
        if side == "items":
            self.parameters_.gaps[positions] = mean_gaps(ratings, self.parameters_.overall)
        return self.parameters_


@pytest.mark.filterwarnings("ignore::recco.ReccoWarning")
def test_three_hooks_give_updates_lists_and_a_shareable_file(shop, tmp_path, monkeypatch):
    ratings = shop(5)
    mean, ann = ratings.values.mean(), "person-000-q"
    model = ItemMeans().fit(ratings)
    assert model.predict([(ann, "rare"), (ann, "unsold")]) == pytest.approx(
        [mean + (5 - mean) / 6, mean]
    )
    assert model.without_users(ann).predict([(ann, "rare")]) == pytest.approx(mean)

    monkeypatch.setitem(MODELS, "means", f"{__name__}:ItemMeans")
    model.save(tmp_path / "m.recco")
    with np.load(tmp_path / "m.recco") as first:
        gaps = dict(zip(model.item_ids_, first["parameters.gaps"], strict=True))
    assert gaps["rare"] == 0 != gaps["i1"]
    assert len(model.recommend(history={"i1": 5}, n=3)) == 3
