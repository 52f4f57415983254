"""The standard normal distribution in float32, without branches or calls, so that loops vectorise.

The tail beyond x is p(x)^-16 / 2 for a polynomial p (Abramowitz and Stegun, formula 26.2.19), which
also makes it easy to invert. In float32 it is right to 1e-6.
"""

import numpy as np
from numpy import float32

from recco.compute.kernels import inner_kernel

REACH = float32(8)
"""Further out than this many deviations, the tail counts as empty."""

_P1, _P2, _P3 = float32(0.0498673470), float32(0.0211410061), float32(0.0032776263)
_P4, _P5, _P6 = float32(0.0000380036), float32(0.0000488906), float32(0.0000053830)
_HALF, _ONE = float32(0.5), float32(1)


@inner_kernel
def cdf(x: float32) -> float32:
    power = _polynomial(min(abs(x), REACH))
    for _ in range(4):
        power *= power
    return _HALF / power if x < 0 else _ONE - _HALF / power


@inner_kernel
def quantile(share: float32) -> float32:
    """The inverse of `cdf`: a rough guess, then Newton's method on the polynomial."""
    target = _HALF / max(min(share, _ONE - share), float32(1e-15))
    for _ in range(4):
        target = np.sqrt(target)
    x = np.sqrt(float32(64) * (target - _ONE) / (target + _ONE) + float32(0.64)) - float32(0.8)
    for _ in range(3):
        x -= (_polynomial(x) - target) / _slope(x)
    return -x if share < _HALF else x


@inner_kernel
def mass(low: float32, high: float32) -> float32:
    """The chance of falling between `low` and `high`; never 0."""
    # Mirror into the lower half, where small chances are not lost to rounding.
    return max(cdf(min(high, -low)) - cdf(min(low, -high)), float32(1e-15))


@inner_kernel
def truncated(low: float32, high: float32, uniform: float32) -> float32:
    """Turn a uniform draw into a normal draw that lies between `low` and `high`."""
    below, above = cdf(min(low, -high)), cdf(min(high, -low))
    draw = quantile(below + (uniform + float32(2**-25)) * (above - below))
    return min(max(-draw if low > -high else draw, low), high)


@inner_kernel
def _polynomial(x: float32) -> float32:
    return _ONE + x * (_P1 + x * (_P2 + x * (_P3 + x * (_P4 + x * (_P5 + x * _P6)))))


@inner_kernel
def _slope(x: float32) -> float32:
    high_terms = float32(4) * _P4 + x * (float32(5) * _P5 + x * float32(6) * _P6)
    return _P1 + x * (float32(2) * _P2 + x * (float32(3) * _P3 + x * high_terms))
