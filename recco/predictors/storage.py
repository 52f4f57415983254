"""Opening a saved model. `recco.serving.saving` has the format."""

from typing import Any

from recco import specs
from recco.io.bundles import File
from recco.predictors.base import Predictor
from recco.predictors.registry import MODELS
from recco.serving.saving import read_model


def load(path: File, *, private: File | None = None) -> Predictor[Any]:
    """Read a model that `save` wrote. No code in its files is run.

    Parameters
    ----------
    path : path or binary file
        The first file. Without its private partner the model serves newcomers and similar items,
        and `with_history` rebuilds its users.
    private : path or binary file, optional
        The private file, if it is not beside the first.

    Returns
    -------
    Predictor

    Examples
    --------
    >>> import io, recco
    >>> model = recco.BiasPredictor().fit([("ann", "tea"), ("bo", "tea")], [4, 2])
    >>> model.save(first := io.BytesIO(), private=(second := io.BytesIO()))
    >>> recco.load(io.BytesIO(first.getvalue()), private=io.BytesIO(second.getvalue())).user_ids_
    Ids(2: 'ann', 'bo')
    """
    return read_model(path, private, _unfitted)


def _unfitted(name: str, options: dict[str, Any]) -> Predictor[Any]:
    model_class, _ = specs.look_up(name, MODELS, "model")
    return model_class(**options)
