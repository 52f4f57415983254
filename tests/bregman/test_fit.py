import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from recco.bregman.data.matrices import SparseCells, dense_cells
from recco.bregman.divergences import DIVERGENCES, Divergence, get_divergence
from recco.bregman.fit import fit_coclustering, place
from recco.bregman.objective import Shrinkage
from recco.compute.threads import use_threads
from recco.errors import ReccoError
from tests.bregman.plain import PlainCells, kept_means, random_matrix

WORKED_EXAMPLE = np.array(
    [
        [-66, 54, -63, 93, 51, 96],
        [35, 87, 37, -26, 84, -22],
        [-68, 56, -64, 92, 52, 94],
        [30, 83, 32, -24, 80, -21],
        [-63, 55, -60, 92, 53, 95],
    ],
    dtype=float,
)


class InverseGaussian(Divergence):
    low = 0.0

    def phi(self, z):
        return 1 / z

    def link(self, x):
        return -1 / x**2

    def mean(self, theta):
        return (-theta) ** -0.5


every_scheme = pytest.mark.parametrize("scheme", [1, 2, 3, 4])
every_divergence = pytest.mark.parametrize(
    "divergence", [*DIVERGENCES, pytest.param(InverseGaussian(), id="own")]
)


def fit(cells, sizes, seed=0, **options):
    return fit_coclustering(cells, sizes, rng=np.random.default_rng(seed), **options)


def test_worked_example():
    model = fit(dense_cells(WORKED_EXAMPLE), (2, 3), scheme=1).model
    assert adjusted_rand_score(model.labels[0], [0, 1, 0, 1, 0]) == 1
    assert adjusted_rand_score(model.labels[1], [0, 1, 0, 2, 1, 2]) == 1
    means = model.reconstruct()[np.ix_([1, 0], [0, 1, 3])]
    np.testing.assert_allclose(means, [[33.5, 83.5, -23.25], [-64, 53.5, 281 / 3]])


@pytest.mark.parametrize("seed", range(5))
def test_worked_example_with_two_cells_missing(seed):
    matrix = WORKED_EXAMPLE.copy()
    matrix[[3, 4], [2, 0]] = np.nan
    model = fit(dense_cells(matrix), (2, 3), seed, scheme=1).model
    np.testing.assert_allclose(model.predict(np.array([3, 4]), np.array([2, 0])), [34, -64.2])


@every_scheme
@every_divergence
@pytest.mark.parametrize("shrinkage", [0, Shrinkage((0.5, 6), 2)])
def test_objective_never_rises_and_is_the_true_one(divergence, scheme, shrinkage):
    values, weights = random_matrix(seed=scheme)
    rng = np.random.default_rng(0)
    start = [rng.integers(3, size=length) for length in values.shape]
    options = {"divergence": divergence, "scheme": scheme, "shrinkage": shrinkage}
    cells = dense_cells(values, weights)
    model, objectives = fit(cells, (4, 3), start=start, max_iter=5, tol=0, **options)
    assert len(objectives) == 5
    assert (np.diff(objectives) <= 1e-10).all()
    assert objectives[-1] < fit(cells, (4, 3), start=start, fixed=(0, 1), **options).objectives[-1]

    x = model.reconstruct()
    misfit = np.nansum(weights * get_divergence(divergence)(values, x))
    if shrinkage:
        assert misfit < objectives[-1]
        assert np.nansum(weights * (values - x)) == pytest.approx(0, abs=1e-6)
    else:
        assert misfit == pytest.approx(objectives[-1], rel=1e-6)
        for observed, fitted in kept_means(values, weights, x, model.labels, scheme):
            np.testing.assert_allclose(fitted, observed, atol=1e-6)


@every_scheme
@every_divergence
def test_weight_of_zero_is_a_missing_cell(divergence, scheme):
    values, weights = random_matrix(seed=1)
    zeroed = dense_cells(np.nan_to_num(values, nan=-99), np.where(np.isnan(values), 0, weights))
    first, second = (
        fit(cells, (2, 2), divergence=divergence, scheme=scheme, max_iter=1, precision=0.1).model
        for cells in (zeroed, dense_cells(values, weights))
    )
    np.testing.assert_array_equal(first.reconstruct(), second.reconstruct())


@every_scheme
@every_divergence
def test_thread_count_changes_nothing(divergence, scheme, monkeypatch):
    monkeypatch.setattr("recco.bregman.data.matrices.CHUNK", 100)
    values, weights = random_matrix(seed=2, shape=(1100, 8))
    options = {"divergence": divergence, "scheme": scheme, "max_iter": 2, "precision": 0.1}
    monkeypatch.setattr("recco.bregman.steps.CANDIDATES_PER_JOB", 1)
    results = []
    for n_threads in (1, 3):
        with use_threads(n_threads):
            results.append(fit(dense_cells(values, weights), (3, 2), **options).model)
    np.testing.assert_array_equal(*(model.reconstruct() for model in results))


@pytest.mark.parametrize("n_threads", [2, 3])
def test_starts_side_by_side_give_the_same_fit(n_threads):
    cells = dense_cells(*random_matrix(seed=2, shape=(60, 30)))
    with use_threads(n_threads):
        apart, together = (fit(cells, (4, 3), n_init=5, parallel_starts=p) for p in (False, True))
    assert together.objectives == apart.objectives
    np.testing.assert_array_equal(together.model.reconstruct(), apart.model.reconstruct())


@every_scheme
@pytest.mark.parametrize("divergence", ["squared", "i-divergence", "logistic"])
def test_sparse_zeros_fit_like_the_dense_matrix(divergence, scheme):
    values = np.nan_to_num(random_matrix(seed=3)[0])
    options = {"divergence": divergence, "scheme": scheme, "shrinkage": 0.5, "max_iter": 3}
    start = [np.arange(length) % 2 for length in values.shape]
    first, second = (
        fit(cells, (2, 2), start=start, **options).model.reconstruct()
        for cells in (SparseCells(sparse.csr_array(values)), dense_cells(values))
    )
    np.testing.assert_allclose(first, second, atol=1e-7)


def planted(divergence, scheme, seed, shape=(150, 120)):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(4, size=shape[0]), rng.integers(3, size=shape[1])
    pattern = np.array([[1, -1, 0], [-1, 1, 0], [0, -1, 1], [-1, 0, 1]])[rows][:, columns]
    links = pattern + (scheme == 3) * sum(
        rng.uniform(-0.5, 0.5, n) for n in [(shape[0], 1), shape[1]]
    )
    values = {
        "squared": lambda: rng.normal(links, 0.5),
        "i-divergence": lambda: rng.poisson(5 * np.exp(links)),
        "itakura-saito": lambda: rng.gamma(40, 1 / (40 * (2.5 - links))),
        "logistic": lambda: rng.binomial(10, 1 / (1 + np.exp(-1.5 * links))) / 10,
    }[divergence]()
    return np.where(rng.random(shape) < 0.7, np.nan, values), rows, columns


@pytest.mark.parametrize("scheme", [1, 3])
@pytest.mark.parametrize("divergence", DIVERGENCES)
def test_planted_clusters_are_found_with_70_percent_missing(divergence, scheme):
    values, rows, columns = planted(divergence, scheme, seed=0)
    model = fit(dense_cells(values), (4, 3), divergence=divergence, scheme=scheme).model
    assert adjusted_rand_score(model.labels[0], rows) > 0.95
    assert adjusted_rand_score(model.labels[1], columns) > 0.95


def test_a_cube_needs_only_its_entries():
    rng = np.random.default_rng(0)
    labels = [rng.permutation(np.arange(n) % k) for n, k in ((15, 3), (12, 2), (10, 2))]
    cube = rng.normal(3 * rng.normal(size=(3, 2, 2))[np.ix_(*labels)])
    model = fit(PlainCells(cube), (3, 2, 2), scheme=1).model
    assert list(map(adjusted_rand_score, labels, model.labels)) == [1, 1, 1]


def test_fixed_columns_give_k_means():
    points = np.array([[0.0, 0], [0, 2], [10, 10], [12, 10]])
    model = fit(dense_cells(points), (2, 2), scheme=1, start=[None, np.arange(2)], fixed=[1]).model
    np.testing.assert_allclose(model.reconstruct(), [[0, 1], [0, 1], [11, 10], [11, 10]], atol=1e-8)


@pytest.mark.parametrize("divergence", ["squared", "i-divergence", "itakura-saito"])
def test_a_move_mends_a_cluster_cut_in_two_beside_two_merged(divergence):
    cells = dense_cells(np.array([[1.0], [1], [1.2], [1.2], [10], [10], [20], [20]]))
    start = [np.array([0, 0, 1, 1, 2, 2, 2, 2]), np.array([0])]
    stuck, mended = (
        fit(cells, (3, 1), divergence=divergence, scheme=1, start=start, n_moves=n_moves).model
        for n_moves in (0, 1)
    )
    assert stuck.reconstruct()[::2, 0] == pytest.approx([1, 1.2, 15, 15])
    assert mended.reconstruct()[::2, 0] == pytest.approx([1.1, 1.1, 10, 20])


@every_scheme
def test_empty_clusters_are_reseeded(scheme):
    values, _ = random_matrix(seed=4)
    start = [np.zeros(length, int) for length in values.shape]
    model = fit(dense_cells(values), (4, 3), scheme=scheme, start=start).model
    assert [len(set(labels)) for labels in model.labels] == [4, 3]


@every_scheme
@pytest.mark.parametrize("divergence", ["squared", "i-divergence", "logistic"])
@pytest.mark.parametrize("constant", [False, True])
def test_rows_at_the_edge_of_the_domain_stay_finite(divergence, scheme, constant):
    values = np.zeros((8, 7)) if constant else (random_matrix(5, (8, 7))[0] > 0.5).astype(float)
    values[0], values[1], values[2], values[:, 0] = 0, 1 - constant, np.nan, np.nan
    model, objectives = fit(dense_cells(values), (2, 2), divergence=divergence, scheme=scheme)
    assert np.isfinite(model.reconstruct()).all()
    assert (np.diff(objectives) <= 1e-9).all()
    if scheme >= 3 and divergence != "squared":
        assert model.reconstruct()[0, 1:] == pytest.approx(0, abs=1e-6)


@every_scheme
@every_divergence
@pytest.mark.parametrize("axis", [0, 1])
def test_placing_known_rows_again_finds_what_the_fit_found(divergence, scheme, axis):
    cells = dense_cells(*random_matrix(seed=6))
    options = {"divergence": divergence, "scheme": scheme, "shrinkage": Shrinkage((0.7, 3), 1)}
    model = fit(cells, (2, 2), tol=1e-9, **options).model
    np.testing.assert_allclose(
        place(cells, model, axis).reconstruct(), model.reconstruct(), atol=1e-3
    )


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (-1, {"divergence": "i-divergence"}, "i-divergence.*-1.*Shift"),
        (0, {"divergence": "itakura-saito"}, "itakura-saito.*0.*Shift"),
        (2, {"divergence": "logistic"}, "logistic.*2.*Rescale"),
        (np.nan, {}, "nothing to fit"),
        (1, {"divergence": "kl"}, "must be one of"),
        (1, {"scheme": 5}, "scheme must"),
        (1, {"shrinkage": -1}, "shrinkage must"),
        (1, {"start": [np.array([0, 2]), None]}, "starting labels"),
    ],
)
def test_refusals(value, options, message):
    with pytest.raises(ReccoError, match=message):
        fit(dense_cells(np.full((2, 2), float(value))), (2, 2), **options)


@pytest.mark.parametrize("scheme", [3, 4])
def test_counts_with_mostly_empty_columns_keep_their_means(scheme):
    rng = np.random.default_rng(0)
    counts = np.zeros((200, 1000))
    rows = np.repeat(np.arange(200), 3)
    counts[rows, 2 * rng.integers(20, size=600) + rows % 2] = 1
    cells = SparseCells(sparse.csr_array(counts))
    options = {"divergence": "i-divergence", "scheme": scheme, "max_iter": 5, "tol": 0}
    model, objectives = fit(cells, (2, 2), **options)
    assert (np.diff(objectives) <= 1e-6).all()
    x = model.reconstruct()
    assert get_divergence("i-divergence")(counts, x).sum() == pytest.approx(objectives[-1])
    for observed, fitted in kept_means(counts, np.ones_like(counts), x, model.labels, scheme):
        np.testing.assert_allclose(fitted, observed, atol=1e-7)
