"""The values that a rating can take."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

import numpy as np

from recco.compute.arrays import Bools, Floats, Ints
from recco.errors import ReccoError
from recco.messages import counted

FEW_LEVELS = 20
"""So few distinct values are levels even if none repeats."""
MAX_LEVELS = 128
"""Room for whole points from 0 to 100."""
SORTED_IN_CACHE = 1 << 16
"""Values whose distinct ones are found at once: few enough to sort in the processor's cache."""


@dataclass(frozen=True)
class Scale:
    """Bounds, and the levels between them if the scale is discrete.

    Parameters
    ----------
    low, high : float
        The lowest and the highest rating.
    levels : tuple of float, optional
        The values that a rating can take, rising. None for a continuous scale.

    Examples
    --------
    >>> Scale.stepped(1, 5, 1).snap(np.array([0.2, 3.4, 3.6]))
    array([1., 3., 4.])
    """

    low: float
    high: float
    levels: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if not (math.isfinite(self.low) and math.isfinite(self.high) and self.low <= self.high):
            raise ReccoError(f"A scale runs from low to high, not {self.low} to {self.high}.")
        if self.levels is not None:
            levels = tuple(map(float, self.levels))
            rising = len(levels) > 0 and (np.diff(levels) > 0).all()
            if not (rising and self.low <= levels[0] and levels[-1] <= self.high):
                raise ReccoError("The levels of a scale must rise and lie within its bounds.")
            object.__setattr__(self, "levels", levels)

    @classmethod
    def stepped(cls, low: float, high: float, step: float) -> Scale:
        """The levels from `low` to `high` in equal steps."""
        n_steps = (high - low) / step if step > 0 else math.nan
        if not (0 <= n_steps < MAX_LEVELS and math.isclose(n_steps, round(n_steps))):
            raise ReccoError(
                f"Steps of {step:g} must lead from {low:g} to {high:g} "
                f"in at most {MAX_LEVELS} levels."
            )
        return cls(low, high, tuple(np.linspace(low, high, round(n_steps) + 1).round(12)))

    @classmethod
    def of(cls, values: Floats, declared: Scale | None) -> Scale:
        """As declared, or else as the values show it. Declared bounds still take their levels."""
        if declared is not None and (declared.levels is not None or not len(values)):
            return declared
        inferred = cls.infer(values)
        return inferred if declared is None else inferred.within(declared)

    @classmethod
    def infer(cls, values: Floats) -> Scale:
        """Discrete when there are few distinct values, or a moderate number that repeat."""
        distinct = np.empty(0)
        for start in range(0, len(values), SORTED_IN_CACHE):
            distinct = np.union1d(distinct, np.unique(values[start : start + SORTED_IN_CACHE]))
            if len(distinct) > MAX_LEVELS:
                return cls(float(values.min()), float(values.max()))
        discrete = len(distinct) <= max(FEW_LEVELS, min(MAX_LEVELS, len(values) // 2))
        return cls(float(distinct[0]), float(distinct[-1]), tuple(distinct) if discrete else None)

    def within(self, bounds: Scale) -> Scale:
        """These levels, if there are any, between wider bounds."""
        return Scale(min(self.low, bounds.low), max(self.high, bounds.high), self.levels)

    def allows(self, values: Floats) -> Bools:
        """Whether each value is on the scale, to rounding."""
        return np.isclose(self.snap(values), values, rtol=1e-9, atol=1e-12)

    def clip(self, values: Floats) -> Floats:
        """The nearest value within the bounds."""
        return np.clip(values, self.low, self.high)

    def nearest_level(self, values: Floats) -> Ints:
        """The number of the level nearest each value; halves go up."""
        levels = np.asarray(self.levels)
        return np.searchsorted((levels[1:] + levels[:-1]) / 2, values, side="right")

    def snap(self, values: Floats) -> Floats:
        """The nearest value that the scale allows."""
        if self.levels is None:
            return self.clip(values)
        return np.asarray(self.levels)[self.nearest_level(values)]

    def __str__(self) -> str:
        kind = counted(len(self.levels), "level") if self.levels else "continuous"
        return f"{self.low:g} to {self.high:g}, {kind}"


ScaleLike = Scale | tuple[float, ...] | str | None
"""A scale, (low, high), (low, high, step), or the same as text: "1..5" and "0.5..5..0.5"."""


def as_scale(scale: ScaleLike) -> Scale | None:
    if scale is None or isinstance(scale, Scale):
        return scale
    try:
        pieces = re.split(r"\.\.|[,:]|(?<=[0-9])-", scale) if isinstance(scale, str) else scale
        numbers = [float(piece) for piece in pieces]
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) not in (2, 3):
        raise ReccoError(
            f"Write a scale as LOW..HIGH or LOW..HIGH..STEP, such as 1..5; not {scale!r}."
        )
    return Scale(numbers[0], numbers[1]) if len(numbers) == 2 else Scale.stepped(*numbers)
