"""The smoother's five states as one value, which kernels keep in registers.

They take +, - and * with each other, * with a number, and an index. As in `simd`, nothing checks
bounds: a matrix must be five wide.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from recco.layered.simd import broadcast

LENGTH = 5

_VECTOR = ir.VectorType(ir.DoubleType(), LENGTH)


class States(types.Type):
    def __init__(self) -> None:
        super().__init__("States")


register_model(States)(lambda manager, states: models.PrimitiveModel(manager, states, _VECTOR))
_STATES = States()


def _read(_: Any, matrix: Any, row: Any) -> Any:
    """`matrix[row]`, in double precision."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = builder.load(_row_address(context, builder, matrix, *arguments), align=4)
        return builder.fpext(stored, _VECTOR)

    return _STATES(matrix, types.intp), generate


def _write(_: Any, matrix: Any, row: Any, states: Any) -> Any:
    """`matrix[row] = states`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(context.get_value_type(matrix.dtype), LENGTH)
        place = _row_address(context, builder, matrix, *arguments[:2])
        builder.store(builder.fptrunc(arguments[2], kind), place, align=4)

    return types.none(matrix, types.intp, _STATES), generate


def _filled(_: Any, value: Any) -> Any:
    """`value` for every state."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return broadcast(builder, arguments[0], _VECTOR)

    return _STATES(types.float64), generate


def _roots(_: Any, states: Any) -> Any:
    """The square root of each."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, name = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.sqrt.v{LENGTH}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return _STATES(_STATES), generate


def _row_address(context: Any, builder: Any, kind: Any, matrix: Any, row: Any) -> Any:
    if not isinstance(kind.dtype, types.Float) or (kind.ndim, kind.layout) != (2, "C"):
        raise TypeError(f"States need a C-contiguous matrix of floats, not {kind}.")
    array = context.make_array(kind)(context, builder, matrix)
    first = builder.gep(array.data, [builder.mul(row, row.type(LENGTH))])
    vector = ir.VectorType(context.get_value_type(kind.dtype), LENGTH)
    return builder.bitcast(first, vector.as_pointer())


def _define(operation: Any, right: Any, result: Any, generate: Callable[..., Any]) -> None:
    """Give `operation(states, right)` a meaning. `generate` takes a builder and the two values."""

    def typer(first: Any, second: Any) -> Any:
        return result if first == _STATES and isinstance(second, right) else None

    type_callable(operation)(lambda _: typer)
    lower_builtin(operation, States, right)(lambda _, builder, __, two: generate(builder, *two))


def _scaled(builder: Any, states: Any, factor: Any) -> Any:
    return builder.fmul(states, broadcast(builder, builder.fpext(factor, _VECTOR.element), _VECTOR))


_define(operator.add, States, _STATES, ir.IRBuilder.fadd)
_define(operator.sub, States, _STATES, ir.IRBuilder.fsub)
_define(operator.mul, States, _STATES, ir.IRBuilder.fmul)
_define(operator.mul, types.Float, _STATES, _scaled)
_define(operator.getitem, types.Integer, types.float64, ir.IRBuilder.extract_element)

read, write, filled, roots = map(intrinsic, (_read, _write, _filled, _roots))
