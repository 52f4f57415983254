"""The models that the harness can run: recco's own, and those it is compared with."""

from typing import TYPE_CHECKING, Any

from recco import specs
from recco.predictors.registry import MODELS

if TYPE_CHECKING:
    from recco.interop.rankers import Ranker
    from recco.predictors.base import Predictor

RANKERS = {
    "popular": "recco.interop.rankers:Popular",
    "trending": "recco.interop.rankers:Trending",
    "item-knn": "recco.interop.item_knn:ItemKNN",
    "content": "recco.interop.content:ContentBased",
    "random": "recco.interop.rankers:RandomOrder",
    "implicit.als": "recco.interop.implicit:ImplicitALS",
}


def make_model(spec: str, seed: int | None = 0) -> "Predictor[Any] | Ranker":
    """An unfitted model from a spec such as `bias`, `surprise.SVD:n_factors=50` or `popular`.

    A `Ranker` only recommends. Once fitted, a model from another library has `fit_seconds_`, which
    leaves out the conversion of the ratings.
    """
    if spec.strip().startswith("surprise."):
        from recco.interop.surprise import SurprisePredictor

        return SurprisePredictor.from_spec(spec, seed)
    return specs.build(spec, MODELS | RANKERS, "model", random_state=seed)
