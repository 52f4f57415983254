"""The products of a band of eight columns with the columns from there on, summed over rows.

This is the inner loop of Gram matrices and of Cholesky factors. It works through tiles whose sums
all stay in registers, so their shapes follow the processor. Each entry is summed row by row
whatever the shape, so all processors with fused multiply-add give the same result.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from recco.compute.arrays import Floats
from recco.compute.kernels import inner_kernel
from recco.layered.simd import address, broadcast, fused_multiply_add

BAND = 8

_HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
_REGISTER = 16 if _HAS_AVX512 else 8
"""Floats in one register. Arm's hold 4, but a pair of them stands in for one of AVX2's."""
_HEIGHT = 8 if _HAS_AVX512 else 4
"""Of a tile three registers wide: 24 of AVX-512's 32 registers, or 12 of AVX2's 16."""

_VECTOR = ir.VectorType(ir.FloatType(), _REGISTER)


def _tile(height: int, n_registers: int, subtracts: bool) -> Any:
    """The function that updates one tile of `target`, whose corner is at (`top`, `left`)."""

    def define(_: Any, source: Any, first: Any, stop: Any, target: Any, top: Any, left: Any) -> Any:
        index = types.intp
        return types.none(source, index, index, target, index, index), generate

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, first, stop, target, top, left = arguments
        source_type, target_type = signature.args[0], signature.args[3]

        def registers(kind: Any, matrix: Any, row: Any) -> list[Any]:
            start = address(context, builder, kind, matrix, row, left)
            start = builder.bitcast(start, _VECTOR.as_pointer())
            return [builder.gep(start, [left.type(n)]) for n in range(n_registers)]

        def read(place: Any) -> Any:
            return builder.load(place, align=4)

        rows = [
            registers(target_type, target, builder.add(top, top.type(n))) for n in range(height)
        ]
        # Additions start from 0, so that a long Gram matrix is rounded in pieces.
        starts = [[read(place) if subtracts else _VECTOR(None) for place in row] for row in rows]
        sums = [[cgutils.alloca_once_value(builder, start) for start in row] for row in starts]
        with cgutils.for_range(builder, stop, start=first) as loop:
            vectors = [read(place) for place in registers(source_type, source, loop.index)]
            factors = address(context, builder, source_type, source, loop.index, top)
            for n, row in enumerate(sums):
                factor = read(builder.gep(factors, [top.type(n)]))
                factor = broadcast(builder, builder.fneg(factor) if subtracts else factor, _VECTOR)
                for vector, total in zip(vectors, row, strict=True):
                    builder.store(fused_multiply_add(builder, factor, vector, read(total)), total)
        for row, totals in zip(rows, sums, strict=True):
            for place, total in zip(row, totals, strict=True):
                result = read(total) if subtracts else builder.fadd(read(total), read(place))
                builder.store(result, place, align=4)

    return intrinsic(define)


def _band(subtracts: bool) -> Callable[[Floats, int, int, Floats, int, int], None]:
    single = _tile(BAND, 1, subtracts)
    double, triple = (_tile(_HEIGHT, n_registers, subtracts) for n_registers in (2, 3))

    def update(source: Floats, first: int, stop: int, target: Floats, band: int, end: int) -> None:
        left = band - band % _REGISTER
        while left < end:
            # A single register loads a value for each product, so four are split as two and two.
            n_left = (end - left + _REGISTER - 1) // _REGISTER
            n_registers = 2 if n_left == 4 else min(n_left, 3)
            if n_registers == 1:
                single(source, first, stop, target, band, left)
            else:
                for top in range(band, band + BAND, _HEIGHT):
                    if n_registers == 2:
                        double(source, first, stop, target, top, left)
                    else:
                        triple(source, first, stop, target, top, left)
            left += n_registers * _REGISTER

    return inner_kernel(update)


add_products = _band(subtracts=False)
"""`(source, first, stop, target, band, end)`: with `rows = source[first:stop]`, do

    target[band : band + 8, band:end] += rows[:, band : band + 8].T @ rows[:, band:end]

`band` is a multiple of 8. The rest of those eight rows of `target` means nothing afterwards.
"""
subtract_products = _band(subtracts=True)
"""The same with `-=`."""
