"""Functions that numba compiles. They release the GIL, so that plain threads can drive them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

from recco.compute.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

_ARITHMETIC = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile a function on first use, and keep the machine code on disk.

    Sums may be reordered, so that loops vectorise; NaN and infinity keep their meaning.
    """
    compiled = numba.njit(function, nogil=True, **_ARITHMETIC)
    with suppress(RuntimeError):  # numba found no folder to write to: compile in each process
        compiled._cache = KernelCache(function)  # noqa: SLF001
    return cast(Function, compiled)


def inner_kernel(function: Function) -> Function:
    """A part of a kernel that allocates nothing: it is inlined, and counts no references.

    Counting references to shared arrays makes threads fight over a cache line, once a row.
    """
    return cast(Function, numba.njit(function, _nrt=False, forceinline=True, **_ARITHMETIC))
