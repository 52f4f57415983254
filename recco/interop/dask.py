"""Fit, predict and recommend on Dask, for logs that are larger than one machine.

Each function takes a Dask frame, or paths with the options of recco's readers. Work goes to the
current Dask client if there is one; `connect` makes one. `recco.distributed` does the work.
"""

from typing import Any

from recco.distributed.log import ShardedLog
from recco.distributed.serving import predict, recommend_all
from recco.distributed.tasks import connect
from recco.errors import ReccoError
from recco.predictors.base import Predictor
from recco.predictors.bregman import BregmanPredictor

__all__ = ["ShardedLog", "check_fittable", "connect", "fit", "predict", "recommend_all"]


def check_fittable(model: Predictor[Any]) -> BregmanPredictor:
    """Refuse, before any log is read, a model that cannot be fitted on Dask."""
    if not isinstance(model, BregmanPredictor):
        raise ReccoError(
            f"Only bregman and its presets can be fitted on Dask, not {type(model).__name__}. "
            "Choose one of those (-m bregman), or fit on one machine."
        )
    return model


def fit(model: Predictor[Any], ratings: Any, **options: Any) -> BregmanPredictor:
    """Fit a `BregmanPredictor` while the ratings stay on the workers. It keeps no history."""
    return check_fittable(model).fit(ShardedLog.read(ratings, **options))
