"""What a weight means to the sampler: the number of ratings that a cell counts as."""

from dataclasses import replace
from functools import partial

import numpy as np

from recco.compute.communicator import Communicator
from recco.compute.triples import Triples

USUAL_QUANTILE = 0.9
"""Heavier weights are the exception, and must not make all the others light."""
BOUNDS = 1e-12, 4
"""One rating, however heavy, cannot pin down its user and its item."""
MAX_SAMPLE = 2_000_000


def weight_unit(ratings: Triples, shards: Communicator) -> float:
    """The weight of one rating. In it, usual weights add up to Kish's effective count."""
    if ratings.weights is None:
        return 1.0
    quantile = partial(np.quantile, q=USUAL_QUANTILE, method="lower")
    ceiling = shards.sample([ratings.weights], MAX_SAMPLE, quantile)
    shares = np.minimum(ratings.weights, ceiling) / ceiling
    return float(ceiling * shards.mean(shares, shares))


def in_units(ratings: Triples, unit: float) -> Triples:
    if ratings.weights is None:
        return ratings
    return replace(ratings, weights=np.clip(ratings.weights / unit, *BOUNDS).astype(np.float32))
