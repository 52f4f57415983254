"""Names for array types, and the look-up that gives unknown ids a neutral value."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recco.errors import check_count

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Seed = int | np.random.RandomState | np.random.Generator | None

UNKNOWN = -1
"""The position of a user or an item that a model has never seen."""


def take(table: NDArray[Any], positions: Ints, unknown: Any = 0) -> NDArray[Any]:
    """Return `table[positions]`, with `unknown` wherever the position is UNKNOWN."""
    taken = (table if len(table) else np.zeros((1, *table.shape[1:]), table.dtype))[positions]
    taken[positions == UNKNOWN] = unknown
    return taken


def generator(seed: Seed) -> np.random.Generator:
    """Turn any of scikit-learn's kinds of `random_state` into a generator."""
    if isinstance(seed, np.random.RandomState):
        seed = int(seed.randint(2**31))
    if not (seed is None or isinstance(seed, np.random.Generator)):
        seed = check_count("random_state", seed, low=0)
    return np.random.default_rng(seed)
