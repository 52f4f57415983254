"""The one table of rating models. The command line, the harness and `load` all read it."""

from typing import Any

from recco import specs
from recco.errors import ReccoError

DEFAULT_MODEL = "layered"

_BREGMAN = "recco.predictors.bregman:BregmanPredictor"
_PUBLISHED = f"{_BREGMAN}:n_user_clusters=10,n_item_clusters=10,shrinkage=0"

MODELS = {
    "layered": "recco.predictors.layered:LayeredPredictor",
    "bregman": _BREGMAN,
    "sqe1": f"{_PUBLISHED},divergence=squared,scheme=1",
    "sqe3": f"{_PUBLISHED},divergence=squared,scheme=3",
    "idiv1": f"{_PUBLISHED},divergence=i-divergence,scheme=1",
    "idiv3": f"{_PUBLISHED},divergence=i-divergence,scheme=3",
    "deepcc": "recco.predictors.deepcc:DeepCCPredictor",
    "blend": "recco.predictors.blend:BlendPredictor",
    "pearson": "recco.predictors.pearson:PearsonKNN",
    "bias": "recco.predictors.bias:BiasPredictor",
    "mean": "recco.predictors.mean:MeanPredictor",
}


def make_predictor(spec: str, seed: int | None = 0) -> Any:
    """An unfitted `Predictor` from a name and options, such as `bregman:scheme=4`."""
    return specs.build(spec, MODELS, "model", random_state=seed)


def model_name(model_class: type[Any]) -> str:
    """The first name in the registry that stands for the class."""
    target = f"{model_class.__module__}:{model_class.__qualname__}"
    for name, entry in MODELS.items():
        if entry == target:
            return name
    raise ReccoError(
        f"{model_class.__name__} cannot be saved: a model file may name only a class in "
        "recco.predictors.registry.MODELS. Add it there."
    )
