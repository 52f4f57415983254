"""Fit, predict and recommend on Dask, for logs that are larger than one machine.

Each function takes a Dask frame, or paths with the options of recco's readers. Work goes to the
current Dask client if there is one; `connect` makes one. `recco.distributed` does the work.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from recco.distributed.delivery import Transform, to_client, write_frames
from recco.distributed.lists import lists
from recco.distributed.log import ShardedLog
from recco.distributed.predictions import predictions
from recco.distributed.tasks import connect
from recco.formats.paths import PathLike
from recco.predictors.base import Predictor

__all__ = [
    "ShardedLog",
    "connect",
    "fit",
    "predict",
    "recommend_all",
    "write_lists",
    "write_predictions",
]

Fitted = TypeVar("Fitted", bound=Predictor[Any])


def fit(
    model: Fitted, ratings: Any, *, users: Any = None, items: Any = None, **options: Any
) -> Fitted:
    """Fit a model while the ratings stay on the workers.

    Parameters
    ----------
    model : LayeredPredictor or BregmanPredictor
    ratings : Dask frame, path, list of paths or ShardedLog
    users, items : path, frame or Dask frame, optional
        A table of ids and their attributes.
    **options
        Those of `recco.read_ratings`.

    Returns
    -------
    model
        The same object, fitted. It has no `history_`: for lists, give its log to `recommend_all`,
        `write_lists` or `with_history`.

    Examples
    --------
    >>> import dask.dataframe as dd, recco
    >>> log = {"user": ["ann", "ann", "bo"], "item": ["tea", "jam", "tea"], "rating": [5, 3, 4]}
    >>> fit(recco.BregmanPredictor(1, 1), dd.from_dict(log, npartitions=2)).user_ids_
    Ids(2: 'ann', 'bo')
    """
    model.check_dask()
    return model.fit(ShardedLog.read(ratings, users=users, items=items, **options))


def predict(model: Predictor[Any], pairs: Any, **options: Any) -> Iterator[pd.DataFrame]:
    """`model.predict_frame` of each partition or file, in order.

    Parameters
    ----------
    model : fitted predictor
    pairs : Dask frame, path or list of paths
        Users, items and perhaps times.
    **options
        Those of `recco.read_ratings` that bear on pairs, such as `time_column` and `dates`.

    Yields
    ------
    DataFrame
        Only a few are held at a time. `write_predictions` keeps them off this machine altogether.

    Examples
    --------
    >>> import dask.dataframe as dd, recco
    >>> log = {"user": ["ann", "bo"], "item": ["tea", "tea"], "rating": [5, 3]}
    >>> frames = predict(recco.MeanPredictor().fit(log), dd.from_dict(log, npartitions=2))
    >>> [frame["prediction"].tolist() for frame in frames]
    [[4.0], [4.0]]
    """
    yield from predictions(model.served_, pairs, options, to_client())


def write_predictions(
    model: Predictor[Any], pairs: Any, output: PathLike | None, **options: Any
) -> list[Path]:
    """Write what `predict` gives. The workers write it, if `output` names parts.

    Parameters
    ----------
    model, pairs, **options
        As in `predict`.
    output : path
        A pattern such as "out/part-*.parquet", or a folder (which exists, or ends in a slash), gets
        a part from each task. A folder's parts are CSV, unless it is named like "out.parquet/".
        They replace those of an earlier run once all are whole, and no other file is touched. Any
        other path is one file, which this machine writes.

    Returns
    -------
    list of Path
        The parts, in order; empty for one file.

    Examples
    --------
    >>> import dask.dataframe as dd, recco, tempfile
    >>> log = {"user": ["ann", "bo"], "item": ["tea", "tea"], "rating": [5, 3]}
    >>> model, pairs = recco.MeanPredictor().fit(log), dd.from_dict(log, npartitions=2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     [part.name for part in write_predictions(model, pairs, folder)]
    ['part-00000.csv', 'part-00001.csv']
    """
    return write_frames(partial(predictions, model.served_, pairs, options), output, [pairs])


def recommend_all(
    model: Predictor[Any], ratings: Any = None, n: int = 10, **options: Any
) -> Iterator[pd.DataFrame]:
    """Every user's list, in pieces.

    Parameters
    ----------
    model : fitted predictor
    ratings : Dask frame, path, list of paths or ShardedLog, optional
        The model's log, which says what each user has seen. It is needed if there is no `history_`.
    n : int, default=10
    **options
        `allow`, `exclude`, `where`, `max_per` and `rank_by`, as in `Predictor.recommend`.

    Yields
    ------
    DataFrame
        Only a few are held at a time. `write_lists` keeps them off this machine altogether.

    Examples
    --------
    >>> import recco
    >>> model = recco.BiasPredictor().fit([("ann", "a"), ("bo", "a"), ("bo", "b")], [4, 5, 5])
    >>> next(recommend_all(model))[["user", "item"]].to_numpy().tolist()
    [['ann', 'b']]
    """
    yield from lists(model.served_, ratings, n, options, to_client())


def write_lists(
    model: Predictor[Any],
    output: PathLike | None,
    ratings: Any = None,
    n: int = 10,
    *,
    transform: Transform | None = None,
    **options: Any,
) -> list[Path]:
    """Write what `recommend_all` gives. The workers write it, if `output` names parts.

    Parameters
    ----------
    model, ratings, n, **options
        As in `recommend_all`.
    output : path
        As in `write_predictions`.
    transform : callable, optional
        Changes each frame on its worker before it is written, as to add titles.

    Returns
    -------
    list of Path
        The parts, in order; empty for one file.

    Examples
    --------
    >>> import recco
    >>> model = recco.BiasPredictor().fit([("ann", "a"), ("bo", "a"), ("bo", "b")], [4, 5, 5])
    >>> import pandas as pd, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     (part,) = write_lists(model, f"{folder}/lists-*.parquet")
    ...     part.name, pd.read_parquet(part)["item"].tolist()
    ('lists-00000.parquet', ['b'])
    """
    frames = partial(lists, model.served_, ratings, n, options)
    return write_frames(frames, output, [ratings], transform)
