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
GROUP: Final = 4
"""Queries that `screen_tile` takes at once."""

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
    """Bytes times bytes, neighbours added: half as many sums, of 16 bits."""
    count, features = unsigned.type.count, context.codegen().magic_tuple()[2]
    if "+avx2" in features:
        name = "llvm.x86.avx512.pmaddubs.w.512" if count == 64 else "llvm.x86.avx2.pmadd.ub.sw"
        kind = ir.FunctionType(ir.VectorType(I16, count // 2), [unsigned.type] * 2)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [unsigned, signed])
    wide = ir.VectorType(I16, count)
    products = builder.mul(builder.zext(unsigned, wide), builder.sext(signed, wide))
    return builder.add(*(_pick(builder, products, range(first, count, 2)) for first in (0, 1)))


def _score_tile(context: Any, builder: Any, tile: Any, starts: Any, queries: list[Any]) -> list[Any]:
    """The items' 8-bit scores, as floats, for each of the pointers to a query's pairs."""
    parts = 1 if "+avx512bw" in context.codegen().magic_tuple()[2] else 2
    octets, sums = ir.VectorType(I8, 2 * TILE // parts), ir.VectorType(I16, TILE // parts)
    totals = [
        [cgutils.alloca_once_value(builder, _load(builder, starts, sums, I64(part))) for part in range(parts)]
        for _ in queries
    ]
    with cgutils.for_range(builder, builder.udiv(tile.nitems, I64(TILE * LANES // 2))) as loop:
        for unrolled in range(LANES // 2):
            pair = builder.add(builder.mul(loop.index, I64(LANES // 2)), I64(unrolled))
            for query, its_totals in zip(queries, totals, strict=True):
                codes = splat(builder, builder.load(builder.gep(query, [pair])), octets.count // 4)
                for part, total in enumerate(its_totals):
                    items = _load(
                        builder, tile, octets, builder.add(builder.mul(pair, I64(parts)), I64(part))
                    )
                    products = _multiply_pairs(context, builder, builder.bitcast(codes, octets), items)
                    builder.store(builder.add(builder.load(total), products), total)
    whole = [_pick(builder, builder.load(own[0]), range(TILE), builder.load(own[-1])) for own in totals]
    return [builder.sitofp(scores, ir.VectorType(F32, TILE)) for scores in whole]


def _against_bar(builder: Any, scores: Any, scales: Any, slack: Any, relation: str, bar: Any) -> Any:
    """The mask of the items for which `(score + slack) · scale` stands in that relation to `bar`."""
    bound = builder.fadd(scores, splat(builder, slack, TILE))
    bound = builder.fmul(bound, _load(builder, scales, scores.type, I64(0)))
    holds = builder.fcmp_ordered(relation, bound, splat(builder, bar, TILE))
    return builder.zext(builder.bitcast(holds, I32), I64)


def _emit_compare(
    context: Any, builder: Any, tile: Any, scales: Any, pairs: Any, starts: Any, slack: Any, bar: Any
) -> Any:
    (scores,) = _score_tile(context, builder, tile, starts, [pairs.data])
    maybe = _against_bar(builder, scores, scales, slack, ">=", bar)
    surely = _against_bar(builder, scores, scales, builder.fneg(slack), ">", bar)
    return cgutils.pack_array(builder, [maybe, surely])


def _emit_screen(
    context: Any,
    builder: Any,
    tile: Any,
    scales: Any,
    starts: Any,
    pairs: Any,
    slacks: Any,
    bars: Any,
    group: Any,
) -> Any:
    places, width = (
        [_load(builder, group, I64, I64(n)) for n in range(GROUP)],
        builder.extract_value(pairs.shape, 1),
    )
    queries = [builder.gep(pairs.data, [builder.mul(place, width)]) for place in places]
    close = I64(0)
    for member, scores in enumerate(_score_tile(context, builder, tile, starts, queries)):
        slack, bar = (_load(builder, numbers, F32, places[member]) for numbers in (slacks, bars))
        found = cgutils.is_not_null(builder, _against_bar(builder, scores, scales, slack, ">=", bar))
        close = builder.or_(close, builder.select(found, I64(1 << member), I64(0)))
    return close


def _dot(left: Any, right: Any) -> Any:
    lanes = (left * right[: len(left)]).reshape(-1, LANES).cumsum(axis=0)[-1]
    return lanes.reshape(2, 2, 2).sum(axis=0).sum(axis=0).sum()


def _compare_tile(tile: Any, scales: Any, pairs: Any, starts: Any, slack: Any, bar: Any) -> tuple[int, int]:
    items = tile[: len(pairs)].view(np.int8).reshape(-1, TILE, 2).astype(np.int64)
    query = pairs.view(np.uint8).reshape(-1, 1, 4)[..., :2]
    scores, bits = (starts + (items * query).sum(axis=(0, 2))).astype(np.int16), 1 << np.arange(TILE)
    return int(bits[(scores + slack) * scales >= bar].sum()), int(bits[(scores - slack) * scales > bar].sum())


def _screen_tile(tile: Any, scales: Any, starts: Any, pairs: Any, slacks: Any, bars: Any, group: Any) -> int:
    masks = [_compare_tile(tile, scales, pairs[n], starts, slacks[n], bars[n])[0] for n in group[:GROUP]]
    return sum(1 << member for member, maybe in enumerate(masks) if maybe)


dot = instruction(types.float32, _emit_dot, _dot)
"""`dot(left, right)` over the length of `left`. The one canonical score: its order of additions is fixed."""

compare_tile = instruction(types.UniTuple(types.int64, 2), _emit_compare, _compare_tile)
"""`compare_tile(tile, scales, pairs, starts, slack, bar)`: bit masks of the items whose 8-bit score may reach
`bar`, and of those whose score surely passes it. `ranking.sketch` explains the arguments."""

screen_tile = instruction(types.int64, _emit_screen, _screen_tile)
"""`screen_tile(tile, scales, starts, pairs, slacks, bars, group)`: a bit for each of the first GROUP queries in
`group`, set if any item may reach its bar. The three arrays before it have a row for each query."""

count_bits = instruction(
    types.int64, lambda _, builder, mask: builder.ctpop(mask), lambda mask: int(mask).bit_count()
)
lowest_bit = instruction(
    types.int64,
    lambda _, builder, mask: builder.cttz(mask, cgutils.true_bit),
    lambda mask: int(mask & -mask).bit_length() - 1,
)
