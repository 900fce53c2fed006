"""The vector instructions of the ranking kernel, which numba's optimiser would not find by itself."""

from collections.abc import Callable
from typing import Any, Final

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hitstream.kernels.jit import PLAIN

LANES: Final = 8
"""Vectors are padded with zeros to a multiple of this."""
TILE: Final = 32
"""Items that the filter takes at once."""

I8, I16, I32, I64, F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()


def instruction(returns: Any, emit: Callable[..., Any], plain: Callable[..., Any]) -> Any:
    """A numba function made by `emit`, which gets arrays as structures with `data` and `nitems`.

    `plain` does the same in numpy, where nothing is compiled.
    """
    if PLAIN:
        return plain

    def declare(_: Any, *kinds: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, packed: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
                for kind, value in zip(kinds, cgutils.unpack_tuple(builder, packed[0]), strict=True)
            ]
            return emit(context, builder, *values)

        assert all(kind.layout == "C" for kind in kinds if isinstance(kind, types.Array))
        return returns(types.StarArgTuple.from_types(kinds)), generate

    return intrinsic(declare)


def _load(builder: Any, array: Any, kind: Any, index: Any) -> Any:
    return builder.load(builder.gep(builder.bitcast(array.data, kind.as_pointer()), [index]), align=1)


def _pick(builder: Any, vector: Any, lanes: Any, second: Any = None) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(
        vector, second or vector, ir.Constant(ir.VectorType(I32, len(lanes)), lanes)
    )


def splat(builder: Any, value: Any, lanes: int) -> Any:
    return _pick(
        builder, builder.insert_element(ir.VectorType(value.type, 1)(None), value, I32(0)), [0] * lanes
    )


def _emit_dot(_: Any, builder: Any, left: Any, right: Any) -> Any:
    floats = ir.VectorType(F32, LANES)
    total = cgutils.alloca_once_value(builder, floats(None))
    with cgutils.for_range(builder, builder.udiv(left.nitems, I64(LANES))) as loop:
        product = builder.fmul(*(_load(builder, side, floats, loop.index) for side in (left, right)))
        builder.store(builder.fadd(builder.load(total), product), total)
    return sum_lanes(builder, builder.load(total))


def sum_lanes(builder: Any, vector: Any) -> Any:
    while half := vector.type.count // 2:
        vector = builder.fadd(
            _pick(builder, vector, range(half)), _pick(builder, vector, range(half, 2 * half))
        )
    return builder.extract_element(vector, I32(0))


def _multiply_pairs(context: Any, builder: Any, unsigned: Any, signed: Any) -> Any:
    """32 bytes times 32 bytes, neighbours added: 16 sums of 16 bits."""
    if "+avx2" in context.codegen().magic_tuple()[2]:
        kind = ir.FunctionType(ir.VectorType(I16, 16), [unsigned.type] * 2)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.pmadd.ub.sw")
        return builder.call(function, [unsigned, signed])
    wide = ir.VectorType(I16, 32)
    products = builder.mul(builder.zext(unsigned, wide), builder.sext(signed, wide))
    return builder.add(_pick(builder, products, range(0, 32, 2)), _pick(builder, products, range(1, 32, 2)))


def _emit_compare(
    context: Any, builder: Any, tile: Any, scales: Any, pairs: Any, starts: Any, slack: Any, bar: Any
) -> Any:
    octets, floats = ir.VectorType(I8, 32), ir.VectorType(F32, TILE)
    sums = ir.VectorType(I16, 16)
    halves = [cgutils.alloca_once_value(builder, _load(builder, starts, sums, I64(half))) for half in (0, 1)]
    with cgutils.for_range(builder, builder.udiv(pairs.nitems, I64(LANES // 2))) as loop:
        for unrolled in range(LANES // 2):
            pair = builder.add(builder.mul(loop.index, I64(LANES // 2)), I64(unrolled))
            query = builder.bitcast(splat(builder, _load(builder, pairs, I32, pair), 8), octets)
            for half, total in enumerate(halves):
                items = _load(builder, tile, octets, builder.add(builder.add(pair, pair), I64(half)))
                products = _multiply_pairs(context, builder, query, items)
                builder.store(builder.add(builder.load(total), products), total)
    low, high = (builder.load(total) for total in halves)
    scores = builder.sitofp(_pick(builder, low, range(TILE), high), floats)
    scale, slack, bar = (
        _load(builder, scales, floats, I64(0)),
        *(splat(builder, x, TILE) for x in (slack, bar)),
    )
    maybe = builder.fcmp_ordered(">=", builder.fmul(builder.fadd(scores, slack), scale), bar)
    surely = builder.fcmp_ordered(">", builder.fmul(builder.fsub(scores, slack), scale), bar)
    masks = [builder.zext(builder.bitcast(mask, I32), I64) for mask in (maybe, surely)]
    return cgutils.pack_array(builder, masks)


def _dot(left: Any, right: Any) -> Any:
    lanes = (left * right[: len(left)]).reshape(-1, LANES).cumsum(axis=0)[-1]
    return lanes.reshape(2, 2, 2).sum(axis=0).sum(axis=0).sum()


def _compare_tile(tile: Any, scales: Any, pairs: Any, starts: Any, slack: Any, bar: Any) -> tuple[int, int]:
    items = tile[: len(pairs)].view(np.int8).reshape(-1, TILE, 2).astype(np.int64)
    query = pairs.view(np.uint8).reshape(-1, 1, 4)[..., :2]
    scores, bits = (starts + (items * query).sum(axis=(0, 2))).astype(np.int16), 1 << np.arange(TILE)
    return int(bits[(scores + slack) * scales >= bar].sum()), int(bits[(scores - slack) * scales > bar].sum())


dot = instruction(types.float32, _emit_dot, _dot)
"""`dot(left, right)` over the length of `left`. The one canonical score: its order of additions is fixed."""

compare_tile = instruction(types.UniTuple(types.int64, 2), _emit_compare, _compare_tile)
"""`compare_tile(tile, scales, pairs, starts, slack, bar)`: bit masks of the items whose 8-bit score may reach
`bar`, and of those whose score surely passes it. `ranking.sketch` explains the arguments."""

count_bits = instruction(
    types.int64, lambda _, builder, mask: builder.ctpop(mask), lambda mask: int(mask).bit_count()
)
lowest_bit = instruction(
    types.int64,
    lambda _, builder, mask: builder.cttz(mask, cgutils.true_bit),
    lambda mask: int(mask & -mask).bit_length() - 1,
)
