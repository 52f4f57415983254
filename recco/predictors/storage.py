"""Opening a saved model. `recco.serving.files` has the format."""

from typing import Any

from recco import specs
from recco.io.sources import PathLike
from recco.predictors.base import Predictor
from recco.predictors.registry import MODELS
from recco.serving.files import read_model


def load(path: PathLike) -> Predictor[Any]:
    """Read a model that `save` wrote. No code in the file is run."""
    return read_model(path, _unfitted)


def _unfitted(name: str, options: dict[str, Any]) -> Predictor[Any]:
    model_class, _ = specs.look_up(name, MODELS, "model")
    return model_class(**options)
