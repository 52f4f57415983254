"""Functions that numba compiles. They release the GIL, so that plain threads can drive them.

A new user waits for the compiler, so kernels keep to loops over scalars. Assigning one array to
another, or calling a function such as `np.diff` or `np.argsort`, can add seconds of compiling.
"""

import gc
import inspect
import multiprocessing
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import compiler, types
from numba.core.codegen import JITCodeLibrary
from numba.core.imputils import impl_ret_borrowed
from numba.core.registry import cpu_target
from numba.core.types.misc import VarArg
from numba.extending import lower_builtin, type_callable

from recco.compute.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

COMPILING = "Compiling the numerical kernels that this job needs. Later runs reuse them."

_OPTIONS = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_INNER_OPTIONS = _OPTIONS | {"_nrt": False, "forceinline": True}


def kernel(function: Function) -> Function:
    """Compile a function on first use, and keep the machine code on disk.

    Sums may be reordered, so that loops vectorise; NaN and infinity keep their meaning.
    """
    compiled = numba.njit(function, nogil=True, pipeline_class=_KernelCompiler, **_OPTIONS)
    with suppress(RuntimeError):  # numba found no folder to write to: compile in each process
        compiled._cache = KernelCache(function)  # noqa: SLF001
    return cast(Function, compiled)


def inner_kernel(function: Function) -> Function:
    """A part of a kernel. It allocates nothing, and its parameters have no defaults.

    It counts no references, which would make threads fight over a cache line once a row. It is
    inlined, and becomes machine code only within the kernel: `numba.njit` would optimise it on its
    own, and again in every caller above it. Tests may call it from Python, but that is not cached.
    """
    on_its_own = numba.njit(function, **_INNER_OPTIONS)
    translated = cache(lambda *argument_types: _translate(function, argument_types))

    @wraps(function)
    def part(*arguments: Any, **named: Any) -> Any:
        return on_its_own(*arguments, **named)

    @wraps(function)
    def type_call(*argument_types: Any, **named: Any) -> Any:
        in_order = inspect.signature(function).bind(*argument_types, **named).args
        return translated(*in_order).signature

    def lower_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        code = translated(*signature.args)
        context.add_linking_libs([code.library])
        result = context.call_internal(builder, code.fndesc, signature, arguments)
        # The part did not count its reference to an array that it returns; a kernel must.
        return impl_ret_borrowed(context, builder, signature.return_type, result)

    type_callable(part)(lambda _: type_call)
    lower_builtin(part, VarArg(types.Any))(lower_call)
    return cast(Function, part)


@cache
def explain_compiling() -> None:
    """Say why the program has paused, once in its life."""
    sys.stderr.write(f"{COMPILING}\n")


class _KernelCompiler(compiler.Compiler):
    """numba's own compiler. It is called only for what is not in the cache."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        if _is_watched():
            explain_compiling()
        was_collecting = gc.isenabled()
        gc.disable()  # the compiler makes millions of objects, and nearly all live to its end
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


def _is_watched() -> bool:
    """Whether this is a program at a terminal or in a notebook, and not one of its workers."""
    at_terminal = sys.stderr is not None and sys.stderr.isatty()
    return (at_terminal or "ipykernel" in sys.modules) and not multiprocessing.parent_process()


class _Fragment(JITCodeLibrary):
    """LLVM code that will be linked into a kernel, and is never run as it is."""

    def add_ir_module(self, ir_module: ir.Module) -> None:
        for function in ir_module.functions:
            _keep_loops_rolled(function)
        super().add_ir_module(ir_module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _keep_loops_rolled(function: ir.Function) -> None:
    """Forbid unrolling loops of unknown length. They are still vectorised.

    The loops of inner kernels are short, so the copies cost time both to compile and to run.
    """
    module = function.module
    hint = module.add_metadata(["llvm.loop.unroll.runtime.disable"])
    labels: dict[ir.Block, ir.MDValue] = {}
    for number, block in enumerate(function.blocks):
        for header in set(function.blocks[: number + 1]).intersection(block.terminator.operands):
            if header not in labels:
                labels[header] = label = ir.MDValue(module, [], str(len(module.metadata)))
                label.operands = label, hint  # LLVM tells loops apart by this self-reference
            block.terminator.set_metadata("llvm.loop", labels[header])


def _translate(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
    """Take a function as far as LLVM code."""
    flags = compiler.Flags()
    cpu_target.options.parse_as_flags(flags, _INNER_OPTIONS | {"nopython": True})
    flags.no_compile = flags.no_cpython_wrapper = True
    contexts = cpu_target.typing_context, cpu_target.target_context
    fragment = _Fragment(cpu_target.target_context.codegen(), function.__qualname__)
    return compiler.compile_extra(*contexts, function, argument_types, None, flags, {}, fragment)
