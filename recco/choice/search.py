"""The one optimiser of this package."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from recco.compute.arrays import Floats

MAX_STEPS = 40
"""Steps of L-BFGS. Every loss here is preconditioned, and more steps change no list."""


def minimum(loss: Callable[[Floats], tuple[float, Floats]], size: int) -> Floats:
    """Where a loss that comes with its gradient is least, starting from zeros."""
    options = {"maxiter": MAX_STEPS, "ftol": 1e-5}
    return minimize(loss, np.zeros(size), jac=True, method="L-BFGS-B", options=options).x
