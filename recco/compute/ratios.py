"""Division by counts that may be 0."""

import numpy as np

from recco.compute.arrays import Floats, Ints


def ratio(totals: Floats | Ints, counts: Floats | Ints, empty: float = np.nan) -> Floats:
    """`totals / counts`, and `empty` where the count is 0.

    >>> ratio(np.array([6, 0]), np.array([4, 0]), empty=0)
    array([1.5, 0. ])
    """
    shape = np.broadcast_shapes(totals.shape, counts.shape)
    return np.divide(totals, counts, out=np.full(shape, empty, float), where=counts > 0)
