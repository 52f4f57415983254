"""The DeepCC rating predictor. Fitting needs torch; nothing else does."""

from typing import TYPE_CHECKING

from sklearn.utils.validation import check_is_fitted

from recco.compute.arrays import Floats, Ints, Seed, generator
from recco.compute.triples import Triples
from recco.deep.rating.model import LatentModel
from recco.errors import ReccoError, check_count, check_number, require
from recco.io.limits import MAX_CLUSTERS
from recco.predictors.base import Predictor, Side
from recco.progress import task
from recco.ratings import Ratings

if TYPE_CHECKING:
    from recco.deep.rating.training import Trial

MAX_CODE_SIZE = 256
MAX_LOSS_WEIGHT = 1_000_000


class DeepCCPredictor(Predictor[LatentModel]):
    """Two encoders turn a user's ratings, and an item's, into a code z and soft clusters H:

        rating = level + offset[u] + offset[i] + Hr[u] T Hc[i]' + 0.3 z[u] . z[i]

    Parameters
    ----------
    n_user_clusters, n_item_clusters
        The columns of `user_memberships_` and `item_memberships_`. Some may go unused.
    code_size
        The length of z.
    penalty
        On the encoders' embeddings. Higher trusts each single user and item less.
    cross_weight
        Of the cross loss, which makes the pairs of clusters differ in their mean rating.
    mixture_weight
        Of the Gaussian mixture's bound, which makes each cluster compact in z.
    max_steps
        A limit on the search for the best step, which ratings held out of the training set end.
    device
        "auto" (CUDA where there is one), "cpu", "cuda" or "cuda:N".
    random_state : int or None
    """

    parameters_type = LatentModel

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
        check_is_fitted(self)
        return self.parameters_.users.known.memberships

    @property
    def item_memberships_(self) -> Floats:
        """Soft clusters as (items, clusters), in the order of `item_ids_`. Rows add up to 1."""
        check_is_fitted(self)
        return self.parameters_.items.known.memberships

    def _fit(self, ratings: Ratings) -> LatentModel:
        return self._train(ratings.triples)[0]

    def _train(self, cells: Triples) -> "tuple[LatentModel, Trial]":
        require("torch", "deep")
        from recco.deep.rating.network import Shape
        from recco.deep.rating.training import Recipe, fit_latent_model

        shape = Shape(
            check_count("n_user_clusters", self.n_user_clusters, 1, MAX_CLUSTERS),
            check_count("n_item_clusters", self.n_item_clusters, 1, MAX_CLUSTERS),
            check_count("code_size", self.code_size, 1, MAX_CODE_SIZE),
        )
        recipe = Recipe(
            shape,
            check_number("penalty", self.penalty, 0, MAX_LOSS_WEIGHT),
            check_number("cross_weight", self.cross_weight, 0, MAX_LOSS_WEIGHT),
            check_number("mixture_weight", self.mixture_weight, 0, MAX_LOSS_WEIGHT),
            check_count("max_steps", self.max_steps),
            self.device,
        )
        with task("Training deepcc") as advance:
            return fit_latent_model(cells, recipe, generator(self.random_state), advance)

    def _score(self, users: Ints, items: Ints) -> Floats:
        return self.parameters_.predict(users, items)

    def _fold_in(self, side: Side, positions: Ints, ratings: Triples) -> LatentModel:
        model = self.parameters_
        own, other = (model.users, model.items) if side == "users" else (model.items, model.users)
        model.fold_in(own, other, positions, ratings)
        return model

    def _item_vectors(self) -> Floats:
        codes = self.parameters_.items.known.codes
        return codes - codes[: self.n_fitted_items_].mean(axis=0)

    def _check_loaded(self) -> None:
        model = self.parameters_
        sound = model.users.encoder.is_sound() and model.items.encoder.is_sound()
        if not (sound and model.mean_weight > 0):
            raise ReccoError("its encoders are inconsistent")
