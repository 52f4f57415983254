"""What recco raises and warns: each message gives the cause and the cure."""

import inspect
import math
import warnings
from collections.abc import Collection
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any


class ReccoError(ValueError):
    """A mistake in the input or the options. The message gives the cause and the cure.

    It is a `ValueError`. The command line prints it and exits with 2.

    Examples
    --------
    >>> import recco
    >>> try:
    ...     recco.BiasPredictor(shrinkage=-1).fit([("ann", "tea")], [4])
    ... except recco.ReccoError as error:
    ...     print(error)
    shrinkage must be a number of at least 0, not -1.
    """


class NoRatings(ReccoError):
    """An input that is sound but empty, which a caller who adds a day's ratings may let pass."""


class MissingExtraError(ReccoError, ImportError):
    """An optional dependency is not installed."""


class ReccoWarning(UserWarning):
    """A fallback that the caller should know about, such as an unknown id.

    The command line prints it as a note.

    Examples
    --------
    >>> import warnings
    >>> import recco
    >>> model = recco.BiasPredictor().fit([("ann", "tea")], [4])
    >>> with warnings.catch_warnings(action="ignore", category=recco.ReccoWarning):
    ...     model.predict([("bo", "tea")])
    array([4.])
    """


def warn(message: str) -> None:
    """Raise a `ReccoWarning` that points at the first caller outside recco."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "recco":
        level, frame = level + 1, frame.f_back
    warnings.warn(message, ReccoWarning, stacklevel=level)


def require(module: str, extra: str) -> None:
    """Say which extra to install if `module` is absent."""
    if find_spec(module) is None:
        raise MissingExtraError(
            f"This needs {module}. Install recco with its {extra} extra: run "
            f'`pip install ".[{extra}]"` in its source folder, or '
            f'`pip install "recco[{extra}] @ git+URL"`.'
        )


def check_count(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """Return an option that must be a whole number within bounds."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise ReccoError(f"{name} must be a whole number {_bounds(low, high)}, not {value!r}.")
    return int(value)


def check_number(name: str, value: Any, low: float = 0, high: float = math.inf) -> float:
    """Return an option that must be a finite number within bounds."""
    if not (isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high):
        kind = "finite number" if low == -high == -math.inf else f"number {_bounds(low, high)}"
        raise ReccoError(f"{name} must be a {kind}, not {value!r}.")
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in list(choices):
        raise ReccoError(f"{name} must be one of {', '.join(map(str, choices))}; not {value!r}.")


def _bounds(low: float, high: float) -> str:
    return f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
