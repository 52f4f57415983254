"""A step size for variances that are refitted once a sweep."""

import numpy as np

from recco.compute.arrays import Floats

GROWTH, DECAY = 1.4, 0.6
"""Their product is below 1, so that steps of random sign slow down."""
SLOWEST, FASTEST = 0.3, 8.0


class Pace:
    """Such updates crawl where evidence is thin, so a steady direction gains speed, as in Rprop."""

    def __init__(self, size: int) -> None:
        self.factors: Floats = np.ones(size)
        self.previous: Floats = np.zeros(size)

    def scaled(self, steps: Floats) -> Floats:
        change = np.where(steps * self.previous > 0, GROWTH, DECAY)
        self.factors, self.previous = (self.factors * change).clip(SLOWEST, FASTEST), steps
        return self.factors * steps
