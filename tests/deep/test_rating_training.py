"""What the networks may see, and when training stops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

torch = pytest.importorskip("torch")

from recco.compute.triples import Triples  # noqa: E402
from recco.deep.rating import training as rating_training  # noqa: E402
from recco.deep.rating.network import RatingNetwork, Shape  # noqa: E402
from recco.deep.rating.training import Batch, Recipe, fit_latent_model  # noqa: E402
from recco.deep.runtime import running  # noqa: E402
from recco.progress import ignore  # noqa: E402

SHAPE = Shape(n_user_clusters=3, n_item_clusters=2, code_size=8)


def fit(cells, max_steps=400, advance=ignore):
    recipe = Recipe(SHAPE, 4.0, 0.01, 0.005, max_steps, "cpu")
    return fit_latent_model(cells, recipe, np.random.default_rng(0), advance)


@pytest.fixture(scope="module")
def noise():
    rng = np.random.default_rng(0)
    rows, columns = (rng.random((100, 50)) < 0.4).nonzero()
    values, weights = rng.normal(size=len(rows)), rng.uniform(0.5, 2, len(rows))
    return Triples.from_coordinates(rows, columns, values, weights, (100, 50))


def test_a_hidden_cell_tells_the_encoders_nothing(noise):
    shown = np.random.default_rng(1).random(len(noise)) < 0.7
    with running("cpu", np.random.default_rng(0)) as runtime:
        network = RatingNetwork(noise, SHAPE, runtime)
        whole, part = Batch.of(noise, runtime), Batch.of(noise.select(shown), runtime)
        hiding = network(whole.cells, whole.values, whole.weights * torch.tensor(shown))
        lacking = network(part.cells, part.values, part.weights)
    for ours, expected in zip(hiding, lacking, strict=True):
        torch.testing.assert_close(vars(ours), vars(expected))


def test_noise_is_not_learned(noise):
    steps = []
    model, trial = fit(noise, advance=lambda: steps.append(1))
    assert model.n_steps < len(steps) < 200  # it went past its best step, came back, and stopped
    assert len(trial.kept) + len(trial.held) == len(noise)
    assert trial.predictions.std() < 0.25


def test_held_out_ratings_reach_the_model_but_not_the_trial(noise):
    model, trial = fit(noise, max_steps=10)
    cell = noise.rows * 50 + noise.columns
    held = np.isin(cell, trial.held.rows * 50 + trial.held.columns)
    # Mirroring the held-out ratings in their mean keeps the level and the spread of the whole.
    mean = np.average(noise.values[held], weights=noise.weights[held])
    mirrored = noise.with_values(np.where(held, 2 * mean - noise.values, noise.values))
    other_model, other_trial = fit(mirrored, max_steps=10)
    assert_allclose(other_trial.predictions, trial.predictions, atol=1e-4)
    pairs = trial.held.rows, trial.held.columns
    change = model.predict(*pairs) - other_model.predict(*pairs)
    assert np.corrcoef(change, trial.held.values)[0, 1] > 0.3


def test_numpy_predicts_and_encodes_as_torch_does(noise, monkeypatch):
    monkeypatch.setattr(rating_training, "CLOSING_STEPS", 0)
    model, _ = fit(noise, max_steps=20)
    usual = np.flatnonzero(noise.counts >= np.median(noise.counts))
    expected = model.users.profiles(np.arange(100))
    model.fold_in(model.users, model.items, usual, noise.take_rows(usual))
    for name, values in expected.to_arrays().items():
        assert_allclose(getattr(model.users.known, name), values, atol=1e-5)

    # With the held-out ratings read by neither, the two formulas give the same predictions.
    monkeypatch.setattr(Triples, "hold_out", lambda cells, *_: (cells, cells))
    model, trial = fit(noise, max_steps=20)
    assert_allclose(model.predict(noise.rows, noise.columns), trial.predictions, atol=1e-5)


def test_a_huge_sparse_shape_costs_what_its_cells_do():
    # As a dense array of floats this would be 3.6 GB; under a mask it is 30,000 cells.
    lines = np.arange(30_000)
    cells = Triples.from_coordinates(lines, lines, lines % 5, None, (30_000, 30_000))
    with torch.profiler.profile(profile_memory=True) as profile:
        fit(cells, max_steps=1)
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < 50e6
