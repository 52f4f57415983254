"""The DeepCC rating predictor. Fitting needs torch; nothing else does."""

from dataclasses import dataclass, replace

import numpy as np

from recco.compute.arrays import UNKNOWN, Bools, Floats, Ints, Seed, generator
from recco.compute.query import Query
from recco.compute.records import Record, part
from recco.compute.triples import Triples
from recco.deep.rating.model import N_UNCERTAINTIES, Arrays, LatentModel, LatentSide, Validation
from recco.deep.rating.sharing import shareable
from recco.errors import ReccoError, check_count, check_number, require
from recco.layered.predictive import Distribution
from recco.layered.sharing import blurred
from recco.limits import MAX_CLUSTERS
from recco.predictors.base import Side
from recco.predictors.calibration import Calibration
from recco.predictors.probabilistic import ProbabilisticPredictor
from recco.progress import task
from recco.ratings import Ratings

MAX_CODE_SIZE = 256
MAX_LOSS_WEIGHT = 1_000_000

SHARED_AXES = {axis: axis for axis in ("users", "items", "user_features", "item_features")}


@dataclass(frozen=True, eq=False)
class CalibratedNetworks(Record):
    networks: LatentModel = part(**SHARED_AXES)
    calibration: Calibration = part()

    @classmethod
    def migrate(cls, arrays: Arrays, version: int) -> Arrays:
        """Format 1 held the networks alone."""
        networks = {f"networks.{name}": array for name, array in arrays.items()}
        return networks | Calibration.none().to_arrays("calibration.")


class DeepCCPredictor(ProbabilisticPredictor[CalibratedNetworks]):
    """Deep co-clustering for ratings: an encoder for users and one for items, with soft clusters.

    An encoder turns a row's ratings, their times and its attributes into an offset, a code z,
    memberships H and a drift that fades with time:

        rating = level + offset[u] + offset[i] + Hr[u] T Hc[i]' + 0.3 z[u] . z[i]
                 + trend(t) + drift[u](t) + drift[i](t)

    Parameters
    ----------
    n_user_clusters, n_item_clusters : int, default=8
        The numbers of soft clusters. Some may go unused.
    code_size : int, default=32
        The length of z.
    penalty : float, default=4.0
        The L2 penalty on the encoders' embeddings. Higher trusts each single user and item less.
    cross_weight : float, default=0.01
        The weight of the cross loss, which makes the pairs of clusters differ in their mean rating.
    mixture_weight : float, default=0.005
        The weight of the Gaussian mixture's variational bound, which makes clusters compact in z.
    max_steps : int, default=400
        The most steps of gradient descent before early stopping, which uses held-out ratings.
    device : str, default="auto"
        "auto" (CUDA where there is one), "cpu", "cuda" or "cuda:N".
    random_state : int or None, default=0
        The seed of the starting weights, and of the ratings that are held out or hidden.

    Attributes
    ----------
    user_memberships_, item_memberships_ : ndarray of shape (members, clusters)
        The soft clusters.

    References
    ----------
    Xu et al., "Deep Co-Clustering", SDM 2019.

    Examples
    --------
    >>> model = DeepCCPredictor(n_user_clusters=2, max_steps=5)
    >>> model.fit([("ann", "x"), ("bo", "x")], [4, 2]).user_memberships_.shape
    (2, 2)
    """

    parameters_type = CalibratedNetworks
    uses_attributes = True

    def __init__(
        self,
        n_user_clusters: int = 8,
        n_item_clusters: int = 8,
        *,
        code_size: int = 32,
        penalty: float = 4.0,
        cross_weight: float = 0.01,
        mixture_weight: float = 0.005,
        max_steps: int = 400,
        device: str = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.n_user_clusters = n_user_clusters
        self.n_item_clusters = n_item_clusters
        self.code_size = code_size
        self.penalty = penalty
        self.cross_weight = cross_weight
        self.mixture_weight = mixture_weight
        self.max_steps = max_steps
        self.device = device
        self.random_state = random_state

    @property
    def user_memberships_(self) -> Floats:
        """Soft clusters as (users, clusters), in the order of `user_ids_`. Rows add up to 1."""
        return self._side("users").known.memberships

    @property
    def item_memberships_(self) -> Floats:
        """Soft clusters as (items, clusters), in the order of `item_ids_`. Rows add up to 1."""
        return self._side("items").known.memberships

    def distribution_at(self, query: Query) -> Distribution:
        networks, calibration = self.parameters_.networks, self.parameters_.calibration
        if not len(calibration.weights):
            raise ReccoError("This model was saved by recco 0.1, without chances. Fit it again.")
        return calibration.distribution(networks.predict(query), networks.uncertainty(query))

    def fit_with_validation(self, ratings: Ratings) -> tuple[CalibratedNetworks, Validation]:
        """The parameters, and the split that stopped their training, for a blend to weigh them."""
        require("torch", "deep")
        from recco.deep.rating.network import Shape
        from recco.deep.rating.training import Hyperparameters, fit_latent_model

        shape = Shape(
            check_count("n_user_clusters", self.n_user_clusters, 1, MAX_CLUSTERS),
            check_count("n_item_clusters", self.n_item_clusters, 1, MAX_CLUSTERS),
            check_count("code_size", self.code_size, 1, MAX_CODE_SIZE),
        )
        options = Hyperparameters(
            shape,
            check_number("penalty", self.penalty, 0, MAX_LOSS_WEIGHT),
            check_number("cross_weight", self.cross_weight, 0, MAX_LOSS_WEIGHT),
            check_number("mixture_weight", self.mixture_weight, 0, MAX_LOSS_WEIGHT),
            check_count("max_steps", self.max_steps),
            self.device,
        )
        cells = ratings.timed_triples if ratings.has_dates else ratings.triples
        covariates = ratings.user_covariates, ratings.item_covariates
        with task("Training deepcc") as advance:
            networks, validation = fit_latent_model(
                cells, covariates, options, generator(self.random_state), advance
            )
        levels = None if ratings.scale.levels is None else np.array(ratings.scale.levels)
        model, query = validation.model, validation.query
        calibration = Calibration.fit(
            cells, levels, validation.held, model.predict(query), model.uncertainty(query)
        )
        return CalibratedNetworks(networks, calibration), validation

    def _fit(self, ratings: Ratings) -> CalibratedNetworks:
        return self.fit_with_validation(ratings)[0]

    def _score(self, users: Ints, items: Ints) -> Floats:
        return self._score_at(Query(users, items))

    def _score_at(self, query: Query) -> Floats:
        return self.parameters_.networks.predict(query)

    def _quantiles(self, query: Query, shares: tuple[float, ...]) -> Floats | None:
        is_calibrated = len(self.parameters_.calibration.weights) > 0
        return super()._quantiles(query, shares) if is_calibrated else None

    def _fold_in(self, side: Side, positions: Ints, ratings: Triples) -> CalibratedNetworks:
        covariates = self._covariates(side, positions)
        self.parameters_.networks.fold_in(self._side(side), positions, ratings, covariates)
        return self.parameters_

    def _factors(self, side: Side) -> Floats:
        return self._side(side).known.codes

    def _item_vectors(self) -> Floats:
        codes = self._factors("items")
        return codes - codes[: self.n_fitted_items_].mean(axis=0)

    def _attribute_effects(self, user: int, item: int) -> dict[str, float]:
        """Through the prior of each bias, which counts for less as the ratings grow."""
        effects = {}
        members: dict[Side, int] = {"users": user, "items": item}
        for side, position in members.items():
            if position != UNKNOWN:
                own, row = self._side(side), np.array([position])
                shrinkage = own.encoder.shrinkage
                weight = shrinkage / (shrinkage + own.known.counts[position])
                for name, effect in own.encoder.attributes.effects(
                    self._covariates(side, row)
                ).items():
                    in_ratings = self.parameters_.networks.units.spread * weight * effect
                    effects[f"{side[:-1]}.{name}"] = float(in_ratings)
        return effects

    def _shareable(self, parameters: CalibratedNetworks, rare_items: Bools) -> CalibratedNetworks:
        networks, calibration = parameters.networks, parameters.calibration
        rank = self.state_.shareable_directions(networks.items.known.counts)
        bounds = np.array(self.scale_.levels or (self.scale_.low, self.scale_.high))
        if len(calibration.weights):  # the edge of a bin is one rating
            calibration = replace(calibration, ordinal=blurred(calibration.ordinal, bounds))
        return CalibratedNetworks(shareable(networks, rare_items, rank), calibration)

    def _check_loaded(self) -> None:
        calibration, levels = self.parameters_.calibration, self.scale_.levels
        if not self.parameters_.networks.is_sound():
            raise ReccoError("its encoders are inconsistent")
        ordinal = calibration.ordinal
        fits_scale = ordinal.is_consistent() and (not levels or len(levels) == len(ordinal.values))
        if len(calibration.weights) and not (
            fits_scale and len(calibration.weights) == 1 + N_UNCERTAINTIES
        ):
            raise ReccoError("its distribution is inconsistent")

    def _side(self, side: Side) -> LatentSide:
        networks = self.parameters_.networks
        return networks.users if side == "users" else networks.items
