"""Deep Co-Clustering (Xu et al., SDM 2019)."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from recco.cluster.base import Coclustering, Matrix, check_matrix, stored_values, to_dense
from recco.compute.arrays import Floats, Ints, Seed
from recco.compute.threads import thread_count, use_threads
from recco.deep.coclustering.presets import PRESETS, choose_preset
from recco.deep.coclustering.starts import image_start, text_start
from recco.errors import ReccoError, check_choice, check_count, check_number, require, warn
from recco.limits import check_size
from recco.progress import task

DEFAULT_STEPS = {"working": 60, "paper": 3000}
"""From a spectral start the labels settle within tens of steps; 3,000 is the authors' number."""
ABLATIONS = ("inf", "dae", "log", "sep")
TERMS = ("reconstruction", "mixture", "cross", "consistency", "penalty")
MIN_THREADED_SIZE = 10_000
"""Rows plus columns. Below it steps are so short that threads mostly wait for each other."""
MAX_SIDE = 250_000
"""Training is full-batch, and the image preset compares every pair of rows."""
MAX_CLUSTERS = 100
"""The networks' widths grow with it, and a step's cost with its square."""
MAX_PAPER_CELLS = 50_000_000
"""The paper's networks hold the matrix, its transpose and their reconstructions, all dense."""
MAX_STEPS = 1_000_000
MAX_WEIGHT = 1_000_000


class DeepCoclustering(Coclustering):
    """Two autoencoders with Gaussian mixtures on them, tied by a mutual-information loss.

    Training begins from spectral labels, and adds self-training to the paper's three terms.

    Parameters
    ----------
    n_row_clusters : int, default=2
        The number of row clusters.
    n_column_clusters : int, default=None
        The number of column clusters. None means as many as for rows.
    preset : {"auto", "text", "image"}, default="auto"
        "text" suits counts and block matrices, and "image" rows that vary smoothly. "auto" chooses
        by predicting held-out columns.
    objective : {"working", "paper"}, default="working"
        "paper" trains the objective, networks and weights as printed, from a random start.
    ablation : {"inf", "dae", "log", "sep"}, default=None
        One of the paper's variants: no reconstruction loss, no mixture, the likelihood in place
        of its variational bound, or autoencoders that only the reconstruction trains.
    n_steps : int, default=None
        Steps on the joint objective, after half as many of warm-up. None means 60, or 3,000 for
        the paper's objective.
    reconstruction_weight, mixture_weight, cross_weight : float, default=1.0
        Factors on the objective's own weights for the autoencoders' error, the mixtures' bound and
        the mutual information between row and column clusters.
    consistency_weight : float, default=1.0
        The factor on the self-training term, which only the working objective has.
    penalty_weight : float, default=1.0
        The factor on the autoencoders' weight decay, which only the paper's objective has.
    device : str, default="auto"
        "cpu", "cuda" or "cuda:N". "auto" takes CUDA where torch can run on it.
    random_state : int, Generator or None, default=0
        The seed of the start, the weights and the noise.

    Attributes
    ----------
    row_labels_, column_labels_ : ndarray of shape (n_rows,) and (n_columns,)
        The cluster of each row and column.
    row_memberships_, column_memberships_ : ndarray of shape (n_rows, k) and (n_columns, l)
        Soft assignments, which sum to 1 for each row or column.
    preset_ : str
        The preset that was used.
    start_row_labels_, start_column_labels_ : ndarray or None
        The spectral start's labels. None for the paper's objective.
    training_curves_ : dict of str to ndarray
        Each term's value at each step, before its weight. NaN while the term is not in use.

    References
    ----------
    Xu et al., "Deep Co-Clustering", SDM 2019.

    Examples
    --------
    >>> counts = np.random.default_rng(0).poisson(np.kron(4 * np.eye(2) + 1, np.ones((10, 15))))
    >>> model = DeepCoclustering(2).fit(counts)
    >>> model.preset_, np.bincount(model.row_labels_), np.bincount(model.column_labels_)
    ('text', array([10, 10]), array([15, 15]))
    """

    def __init__(
        self,
        n_row_clusters: int = 2,
        n_column_clusters: int | None = None,
        *,
        preset: str = "auto",
        objective: str = "working",
        ablation: str | None = None,
        n_steps: int | None = None,
        reconstruction_weight: float = 1.0,
        mixture_weight: float = 1.0,
        cross_weight: float = 1.0,
        consistency_weight: float = 1.0,
        penalty_weight: float = 1.0,
        device: str = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.n_row_clusters = n_row_clusters
        self.n_column_clusters = n_column_clusters
        self.preset = preset
        self.objective = objective
        self.ablation = ablation
        self.n_steps = n_steps
        self.reconstruction_weight = reconstruction_weight
        self.mixture_weight = mixture_weight
        self.cross_weight = cross_weight
        self.consistency_weight = consistency_weight
        self.penalty_weight = penalty_weight
        self.device = device
        self.random_state = random_state

    def predict(self, X: Any) -> Ints:
        """The cluster of each row of `X`, which has the columns of the fitted matrix."""
        return self.memberships(X).argmax(axis=1)

    def memberships(self, X: Any) -> Floats:
        """Each row's memberships, of shape (rows, k)."""
        check_is_fitted(self, "row_labels_")
        matrix = check_matrix(self, X, reset=False)
        if np.isnan(stored_values(matrix)).any():
            raise ReccoError("The rows have missing cells (NaN). Fill them with CoclusterImputer.")
        return self._fitted.row_memberships(matrix / self._peak)

    def _fit(self, matrix: Matrix, rng: np.random.Generator) -> tuple[Ints, Ints]:
        require("torch", "deep")
        self._check_options()
        self._check_size(matrix)
        self._peak = np.abs(stored_values(matrix)).max(initial=0) or 1.0
        matrix = matrix / self._peak
        is_small = self.objective == "working" and sum(matrix.shape) < MIN_THREADED_SIZE
        with use_threads(1 if is_small else thread_count()):
            self._train(matrix, rng)
        self.training_curves_ = self._fitted.curves
        self.row_memberships_ = self._fitted.row_memberships(matrix)
        self.column_memberships_ = self._fitted.column_memberships
        rows = self.row_memberships_.argmax(axis=1)
        if (n_used := len(np.unique(rows))) < self.n_clusters_[0]:
            warn(f"Only {n_used} of the {self.n_clusters_[0]} row clusters hold rows.")
        return rows, self.column_memberships_.argmax(axis=1)

    def _train(self, matrix: Matrix, rng: np.random.Generator) -> None:
        from recco.deep.coclustering.objective import fit_from_start
        from recco.deep.coclustering.training import TrainingPlan
        from recco.deep.runtime import running

        if sparse.issparse(matrix) and matrix.min() < 0:
            matrix = to_dense(matrix, "The matrix, shifted to have no negative values")
        # A stream of its own, so that naming the preset that "auto" chose changes nothing.
        preset_rng = np.random.default_rng(rng.integers(2**63))
        n_steps = DEFAULT_STEPS[self.objective] if self.n_steps is None else self.n_steps
        multipliers = {term: getattr(self, f"{term}_weight") for term in TERMS}
        with running(self.device, rng) as runtime:
            self.preset_ = self.preset
            if self.preset == "auto":
                self.preset_ = choose_preset(matrix, self.n_clusters_[0], preset_rng)
            plan = TrainingPlan(self.n_clusters_, self.preset_, self.ablation, n_steps, multipliers)
            self.start_row_labels_ = self.start_column_labels_ = None
            with task("Training DeepCC", plan.n_warm_up_steps + plan.n_steps) as advance:
                if self.objective == "paper":
                    from recco.deep.coclustering.paper import fit_as_printed

                    self._fitted = fit_as_printed(matrix, plan, runtime, advance)
                    return
                make_start = text_start if plan.preset == "text" else image_start
                start = make_start(matrix, self.n_clusters_, rng)
                self._fitted = fit_from_start(matrix, start, plan, runtime, rng, advance)
        self.start_row_labels_, self.start_column_labels_ = start.row_labels, start.column_labels

    def _check_options(self) -> None:
        check_choice("preset", self.preset, ("auto", *PRESETS))
        check_choice("objective", self.objective, DEFAULT_STEPS)
        check_choice("ablation", self.ablation, (None, *ABLATIONS))
        if self.n_steps is not None:
            check_count("n_steps", self.n_steps, 1, MAX_STEPS)
        for term in TERMS:
            check_number(f"{term}_weight", getattr(self, f"{term}_weight"), 0, MAX_WEIGHT)
        absent = "consistency" if self.objective == "paper" else "penalty"
        if getattr(self, f"{absent}_weight") != 1:
            raise ReccoError(f"objective={self.objective} has no {absent}: drop {absent}_weight.")

    def _check_size(self, matrix: Matrix) -> None:
        if max(matrix.shape) > MAX_SIDE or max(self.n_clusters_) > MAX_CLUSTERS:
            raise ReccoError(
                f"DeepCC takes at most {MAX_SIDE:,} rows or columns, in at most {MAX_CLUSTERS} "
                "clusters. Use the method bregman, or fit some rows and predict the rest."
            )
        if self.objective == "paper":
            n_cells, cure = math.prod(matrix.shape), "That is for objective=paper: use the default."
            check_size("The matrix", n_cells, MAX_PAPER_CELLS, "cells", cure)
            if len(set(self.n_clusters_)) > 1:
                raise ReccoError(
                    "objective=paper needs as many column clusters as row clusters, not "
                    f"{self.n_clusters_[1]} and {self.n_clusters_[0]}."
                )
