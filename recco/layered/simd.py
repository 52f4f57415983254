"""Sixteen float32 values at once, for kernels.

A row's linear algebra is too small for BLAS and its loops too short for the compiler to vectorise,
so the sampler spells the vectors out. LLVM maps them onto whatever registers the processor has.
Nothing here checks bounds: a C-contiguous float32 row must have 16 values from the given place on.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from recco.compute.arrays import Floats

N_LANES = 16

_VECTOR = ir.VectorType(ir.FloatType(), N_LANES)


def padded(width: int) -> int:
    """The least multiple of 16 that holds `width` values."""
    return -(-width // N_LANES) * N_LANES


def aligned_zeros(n_rows: int, width: int) -> Floats:
    """A float32 matrix that starts on a cache line, and may be read 16 values past its end."""
    memory = np.zeros(n_rows * width + 2 * N_LANES, np.float32)
    skip = -memory.ctypes.data % 64 // 4
    return memory[skip : skip + n_rows * width].reshape(n_rows, width)


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


register_model(Lanes)(lambda manager, lanes: models.PrimitiveModel(manager, lanes, _VECTOR))
_LANES = Lanes()


def _load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column : column + 16]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_lanes_address(context, builder, signature, arguments), align=4)

    return _LANES(matrix, types.intp, types.intp), generate


def _store(_: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    """`matrix[row, column : column + 16] = lanes`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _lanes_address(context, builder, signature, arguments), align=4)

    return types.none(matrix, types.intp, types.intp, _LANES), generate


def _splat(_: Any, value: Any) -> Any:
    """`value` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return broadcast(builder, arguments[0], _VECTOR)

    return _LANES(types.float32), generate


def _multiply_add(_: Any, left: Any, right: Any, total: Any) -> Any:
    """`left * right + total`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return fused_multiply_add(builder, *arguments)

    return _LANES(_LANES, _LANES, _LANES), generate


def _lane_sum(_: Any, lanes: Any) -> Any:
    """The sum of the 16 values."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        name = f"llvm.vector.reduce.fadd.v{N_LANES}f32"
        reduce = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(reduce, [ir.FloatType()(-0.0), arguments[0]], fastmath=["reassoc"])

    return types.float32(_LANES), generate


def _prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start fetching `array.flat[place]` into the cache, for any C-contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        wanted = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        operands = wanted, *map(ir.IntType(32), (0, 2, 1))  # to read, into the second level, data
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, operands)

    return types.none(array, types.intp), generate


def _lanes_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    first = address(context, builder, signature.args[0], *arguments[:3])
    return builder.bitcast(first, _VECTOR.as_pointer())


def address(context: Any, builder: Any, kind: Any, matrix: Any, row: Any, column: Any) -> Any:
    """LLVM code for a pointer to `matrix[row, column]`."""
    if (kind.dtype, kind.ndim, kind.layout) != (types.float32, 2, "C"):
        raise TypeError(f"Lanes need a C-contiguous float32 matrix, not {kind}.")
    array = context.make_array(kind)(context, builder, matrix)
    return cgutils.get_item_pointer(context, builder, kind, array, [row, column])


def broadcast(builder: Any, value: Any, kind: ir.VectorType) -> Any:
    """LLVM code for a vector that is `value` throughout."""
    first = builder.insert_element(kind(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), kind.count)(None))


def fused_multiply_add(builder: Any, left: Any, right: Any, total: Any) -> Any:
    """LLVM code for `left * right + total`, which the compiler may fuse but not reorder."""
    return builder.fadd(builder.fmul(left, right, flags=["contract"]), total, flags=["contract"])


load, store, splat = intrinsic(_load), intrinsic(_store), intrinsic(_splat)
multiply_add, lane_sum = intrinsic(_multiply_add), intrinsic(_lane_sum)
prefetch = intrinsic(_prefetch)
