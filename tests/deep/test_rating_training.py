"""What the networks may see, and when training stops."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

torch = pytest.importorskip("torch")

from recco.compute.covariates import Covariates  # noqa: E402
from recco.compute.query import Query  # noqa: E402
from recco.compute.triples import Triples  # noqa: E402
from recco.deep.rating.baseline import Baseline  # noqa: E402
from recco.deep.rating.batches import Batch  # noqa: E402
from recco.deep.rating.model import Units  # noqa: E402
from recco.deep.rating.network import RatingNetwork, Shape  # noqa: E402
from recco.deep.rating.training import Hyperparameters, Trainer, fit_latent_model  # noqa: E402
from recco.deep.runtime import running  # noqa: E402
from recco.progress import ignore  # noqa: E402

SHAPE = Shape(n_user_clusters=3, n_item_clusters=2, code_size=8)
OPTIONS = Hyperparameters(SHAPE, 4.0, 0.01, 0.005, 400, "cpu")


def fit(cells, max_steps=400, advance=ignore, covariates=(None, None)):
    options = replace(OPTIONS, max_steps=max_steps)
    return fit_latent_model(cells, covariates, options, np.random.default_rng(0), advance)


def predictions(validation):
    return validation.model.predict(validation.query)


@pytest.fixture(scope="module")
def noise():
    rng = np.random.default_rng(0)
    rows, columns = (rng.random((100, 50)) < 0.4).nonzero()
    values, weights = rng.normal(size=len(rows)), rng.uniform(0.5, 2, len(rows))
    return Triples.from_coordinates(rows, columns, values, weights, (100, 50))


@pytest.fixture(scope="module", params=["bare", "with times and attributes"])
def known(request, noise):
    """Cells, and covariates for both sides."""
    if request.param == "bare":
        return noise, (None, None)
    rng = np.random.default_rng(2)
    times = np.where(rng.random(len(noise)) < 0.05, np.nan, 19_000 + 40 * rng.random(len(noise)))
    covariates = tuple(
        Covariates(sparse.csr_array(rng.random((n, 3), np.float32)), np.zeros(3, int), ("x",))
        for n in noise.shape
    )
    return replace(noise, times=times), covariates


def test_a_hidden_cell_tells_the_encoders_nothing(known):
    cells, covariates = Units.of(known[0]).standardised(known[0]), known[1]
    shown, baseline = (
        np.random.default_rng(1).random(len(cells)) < 0.7,
        Baseline.fit(cells, covariates),
    )
    with running("cpu", np.random.default_rng(0)) as runtime:
        network = RatingNetwork(cells, covariates, baseline, SHAPE, runtime)
        whole, part = (Batch.of(some, baseline, runtime) for some in (cells, cells.select(shown)))
        hiding = network(replace(whole, weights=whole.weights * torch.tensor(shown)))
        lacking = network(part)
    for ours, expected in zip(hiding, lacking, strict=True):
        torch.testing.assert_close(*(vars(side) | {"residuals": 0} for side in (ours, expected)))


def test_noise_is_not_learned(noise):
    steps = []
    model, trial = fit(noise, advance=lambda: steps.append(1))
    assert model.n_steps < len(steps) < 200  # it went past its best step, came back, and stopped
    assert len(trial.kept) + len(trial.held) == len(noise)
    assert predictions(trial).std() < 0.25


def test_held_out_ratings_reach_the_model_but_not_the_trial(noise):
    model, trial = fit(noise, max_steps=10)
    cell = noise.rows * 50 + noise.columns
    held = np.isin(cell, trial.held.rows * 50 + trial.held.columns)
    # Mirroring the held-out ratings in their mean keeps the level and the spread of the whole.
    mean = np.average(noise.values[held], weights=noise.weights[held])
    mirrored = noise.with_values(np.where(held, 2 * mean - noise.values, noise.values))
    other_model, other_trial = fit(mirrored, max_steps=10)
    assert_allclose(predictions(other_trial), predictions(trial), atol=1e-4)
    change = model.predict(trial.query) - other_model.predict(trial.query)
    assert np.corrcoef(change, trial.held.values)[0, 1] > 0.3


def test_numpy_predicts_and_encodes_as_torch_does(known):
    cells, covariates = known
    units = Units.of(cells)
    standard = units.standardised(cells)
    baseline = Baseline.fit(standard, covariates)
    if covariates[0]:  # a newcomer's prior is not out of fold
        means = covariates[0].matrix @ baseline.users.coefficients
        baseline = replace(baseline, users=replace(baseline.users, means=means))
    with running("cpu", np.random.default_rng(0)) as runtime:
        trainer = Trainer(
            RatingNetwork(standard, covariates, baseline, SHAPE, runtime), OPTIONS, runtime
        )
        batch = Batch.of(standard, baseline, runtime)
        for _ in range(20):
            trainer.step(batch)
        model = trainer.exported(batch, baseline, units)
        errors = batch.values - trainer.average.predict(*trainer.average(batch), batch)
    found = model.predict(Query(cells.rows, cells.columns, cells.times))
    assert_allclose(cells.values - found, units.spread * errors.numpy(), atol=1e-4)

    usual = np.flatnonzero(cells.counts >= np.median(cells.counts))
    expected = model.users.profiles(np.arange(100))
    features = covariates[0] and covariates[0].take_rows(usual)
    model.fold_in(model.users, usual, cells.take_rows(usual), features)
    for name, values in expected.to_arrays().items():
        assert_allclose(getattr(model.users.known, name), values, atol=1e-4)


def test_a_huge_sparse_shape_costs_what_its_cells_do():
    # As a dense array of floats this would be 3.6 GB; under a mask it is 30,000 cells.
    lines = np.arange(30_000)
    cells = Triples.from_coordinates(lines, lines, lines % 5, None, (30_000, 30_000))
    with torch.profiler.profile(profile_memory=True) as profile:
        fit(cells, max_steps=1)
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < 50e6
