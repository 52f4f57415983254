"""Predict missing ratings and see the groups behind them.

From a sparse rating log and a catalogue, recco predicts next month's ratings and makes top-N
lists. Start with `read_ratings` and `LayeredPredictor`; `evaluate` backtests models, `segment`
finds who likes what, and `recco.cluster` co-clusters any matrix.

Examples
--------
>>> import recco
>>> ratings = recco.datasets.simulate_service(n_users=200, n_items=60).ratings
>>> model = recco.LayeredPredictor(effort=0.1).fit(ratings)
>>> list(model.recommend(["1"], n=5))
['user', 'rank', 'item', 'prediction', 'score']
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recco import cluster as cluster
    from recco import datasets as datasets
    from recco import interop as interop
    from recco.bregman.divergences import Divergence as Divergence
    from recco.compute.threads import use_threads as use_threads
    from recco.errors import ReccoError as ReccoError
    from recco.errors import ReccoWarning as ReccoWarning
    from recco.evaluation.harness import evaluate as evaluate
    from recco.io.attributes import read_attributes as read_attributes
    from recco.io.logs import read_ratings as read_ratings
    from recco.io.titles import read_titles as read_titles
    from recco.predictors.base import Predictor as Predictor
    from recco.predictors.bias import BiasPredictor as BiasPredictor
    from recco.predictors.blend import BlendPredictor as BlendPredictor
    from recco.predictors.bregman import BregmanPredictor as BregmanPredictor
    from recco.predictors.deepcc import DeepCCPredictor as DeepCCPredictor
    from recco.predictors.layered import LayeredPredictor as LayeredPredictor
    from recco.predictors.mean import MeanPredictor as MeanPredictor
    from recco.predictors.pearson import PearsonKNN as PearsonKNN
    from recco.predictors.storage import load as load
    from recco.ratings import Attributes as Attributes
    from recco.ratings import Ratings as Ratings
    from recco.ratings import Scale as Scale
    from recco.report.segments import segment as segment
    from recco.segmentation.saved import load_segments as load_segments

# Names resolve on first use, so that `recco --help` starts without NumPy.
_SUBPACKAGES = ("cluster", "datasets", "interop")
_HOMES = {
    "Attributes": "ratings",
    "BiasPredictor": "predictors.bias",
    "BlendPredictor": "predictors.blend",
    "BregmanPredictor": "predictors.bregman",
    "DeepCCPredictor": "predictors.deepcc",
    "Divergence": "bregman.divergences",
    "LayeredPredictor": "predictors.layered",
    "MeanPredictor": "predictors.mean",
    "PearsonKNN": "predictors.pearson",
    "Predictor": "predictors.base",
    "Ratings": "ratings",
    "ReccoError": "errors",
    "ReccoWarning": "errors",
    "Scale": "ratings",
    "evaluate": "evaluation.harness",
    "load": "predictors.storage",
    "load_segments": "segmentation.saved",
    "read_attributes": "io.attributes",
    "read_ratings": "io.logs",
    "read_titles": "io.titles",
    "segment": "report.segments",
    "use_threads": "compute.threads",
}
__all__ = [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"recco.{name}")
    if name in _HOMES:
        return getattr(import_module(f"recco.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'recco' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
