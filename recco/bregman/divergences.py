"""Bregman divergences: d(z, x) = phi(z) - phi(x) - phi'(x) (z - x), for a strictly convex phi."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy.special import expit, kl_div, logit, rel_entr, xlogy

from recco.compute.arrays import Floats
from recco.errors import ReccoError, check_choice


class Divergence(ABC):
    """A loss d(z, x) = phi(z) - phi(x) - phi'(x) (z - x), for a strictly convex phi.

    To add one, write `phi`, its derivative `link`, and the inverse of that, `mean`. An instance
    can then be given as any estimator's `divergence`.

    Attributes
    ----------
    low, high : float
        The bounds of the values. By default there are none.
    factor : float, default=1
        phi' over `link`, if you prefer a link without a constant in it.
    reach : float, default=inf
        How far along the link a Newton step can be trusted. Longer ones are damped.

    Examples
    --------
    >>> class Exponential(Divergence):
    ...     def phi(self, z): return np.exp(z)
    ...     def link(self, x): return np.exp(x)
    ...     def mean(self, theta): return np.log(theta)
    >>> Exponential()(np.array([1.0]), np.array([0.0])).round(3)
    array([0.718])
    """

    low: float = -math.inf
    high: float = math.inf
    factor: float = 1.0
    reach: float = math.inf
    cure = "Rescale the values, or use the squared divergence."

    @abstractmethod
    def phi(self, z: Floats) -> Floats:
        """The convex function, cell by cell. Values at which it is not finite are refused."""

    @abstractmethod
    def link(self, x: Floats) -> Floats:
        """The derivative of `phi`: the scale on which a model's terms add up."""

    @abstractmethod
    def mean(self, theta: Floats) -> Floats:
        """The inverse of `link`."""

    def variance(self, theta: Floats) -> Floats:
        """The slope of `mean`, which is the variance in the matching exponential family."""
        lowest, highest = self.link_bounds
        step = 1e-5 * np.minimum(1 + np.abs(theta), np.minimum(theta - lowest, highest - theta))
        return (self.mean(theta + step) - self.mean(theta - step)) / (2 * step)

    def __call__(self, z: Floats, x: Floats) -> Floats:
        return self.phi(z) - self.phi(x) - self.factor * self.link(x) * (z - x)

    @property
    def name(self) -> str:
        return next((n for n, d in DIVERGENCES.items() if d is type(self)), type(self).__name__)

    @cached_property
    def link_bounds(self) -> tuple[float, float]:
        """The open range of links that have a mean."""
        with np.errstate(all="ignore"):
            lowest, highest = self.link(np.array([self.low, self.high], float))
        return float(np.fmax(lowest, -np.inf)), float(np.fmin(highest, np.inf))

    def check(self, smallest: float, largest: float) -> None:
        """Refuse data whose extremes lie outside the domain."""
        for value in (smallest, largest):
            with np.errstate(all="ignore"):
                finite = np.isfinite(self.phi(np.array([value]))).all()
            if not (finite and self.low <= value <= self.high):
                raise ReccoError(
                    f"The {self.name} divergence is not defined for the value {value:g}. "
                    f"{self.cure}"
                )


class Squared(Divergence):
    """(z - x)^2: Gaussian noise, and an additive model."""

    factor = 2.0
    cure = "Rescale the values."

    def phi(self, z: Floats) -> Floats:
        return z**2

    def link(self, x: Floats) -> Floats:
        return x

    def mean(self, theta: Floats) -> Floats:
        return theta

    def variance(self, theta: Floats) -> Floats:
        return np.ones_like(theta)

    def __call__(self, z: Floats, x: Floats) -> Floats:
        return (z - x) ** 2


class IDivergence(Divergence):
    """z log(z / x) - z + x: counts, and a multiplicative model."""

    low = 0.0
    reach = 1.0
    cure = "Shift the values so that none is negative, or use the squared divergence."

    def phi(self, z: Floats) -> Floats:
        return xlogy(z, z) - z

    def link(self, x: Floats) -> Floats:
        return np.log(x)

    def mean(self, theta: Floats) -> Floats:
        return np.exp(theta)

    def variance(self, theta: Floats) -> Floats:
        return np.exp(theta)

    def __call__(self, z: Floats, x: Floats) -> Floats:
        return kl_div(z, x)


class ItakuraSaito(Divergence):
    """z / x - log(z / x) - 1: positive values whose noise grows with their size."""

    low = 0.0
    cure = "Shift the values so that all are above 0, or use the squared divergence."

    def phi(self, z: Floats) -> Floats:
        return -np.log(z)

    def link(self, x: Floats) -> Floats:
        return -1 / x

    def mean(self, theta: Floats) -> Floats:
        return -1 / theta

    def variance(self, theta: Floats) -> Floats:
        return 1 / theta**2

    def __call__(self, z: Floats, x: Floats) -> Floats:
        ratio = z / x
        return ratio - np.log(ratio) - 1


class Logistic(Divergence):
    """z log(z / x) + (1 - z) log((1 - z) / (1 - x)): shares, and yes or no.

    Other bounds stand in for 0 and 1.
    """

    reach = 2.0
    cure = "Rescale the values to lie within its bounds, or use the squared divergence."

    def __init__(self, low: float = 0.0, high: float = 1.0) -> None:
        self.low, self.high = low, high

    def phi(self, z: Floats) -> Floats:
        return xlogy(z - self.low, z - self.low) + xlogy(self.high - z, self.high - z)

    def link(self, x: Floats) -> Floats:
        return logit((x - self.low) / (self.high - self.low))

    def mean(self, theta: Floats) -> Floats:
        return np.minimum(self.low + (self.high - self.low) * expit(theta), self.high)

    def variance(self, theta: Floats) -> Floats:
        odds = np.exp(-np.abs(theta))
        return (self.high - self.low) * odds / (1 + odds) ** 2

    def __call__(self, z: Floats, x: Floats) -> Floats:
        return rel_entr(z - self.low, x - self.low) + rel_entr(self.high - z, self.high - x)


DIVERGENCES: dict[str, type[Divergence]] = {
    "squared": Squared,
    "i-divergence": IDivergence,
    "itakura-saito": ItakuraSaito,
    "logistic": Logistic,
}


def get_divergence(divergence: str | Divergence) -> Divergence:
    if isinstance(divergence, Divergence):
        return divergence
    check_choice("divergence", divergence, DIVERGENCES)
    return DIVERGENCES[divergence]()
