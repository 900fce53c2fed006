"""The vector instructions of a network's layer, which numba's optimiser would not find by itself."""

from typing import Any, Final

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from hitstream.kernels.simd import F32, I64, instruction, splat, sum_lanes

BATCH: Final = 16
"""Floats that are taken at once."""
WIDE: Final = 64
MOST_FEATURES: Final = 128
_UNITS_AT_ONCE: Final = 4
_FLOATS: Final = ir.VectorType(F32, BATCH)


def _batch_at(builder: Any, array: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(array.data, [index]), _FLOATS.as_pointer())


def _repeated(builder: Any, array: Any, index: Any) -> Any:
    return splat(builder, builder.load(builder.gep(array.data, [index])), BATCH)


def _add_product(builder: Any, total: Any, left: Any, right: Any) -> None:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
    fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{BATCH}f32")
    builder.store(builder.call(fused, [left, right, builder.load(total, align=4)]), total, align=4)


def _emit_add(context: Any, builder: Any, vector: Any, weight: Any, other: Any) -> Any:
    with cgutils.for_range_slice(builder, I64(0), vector.nitems, I64(BATCH)) as (first, _):
        added = builder.load(_batch_at(builder, other, first), align=4)
        _add_product(builder, _batch_at(builder, vector, first), splat(builder, weight, BATCH), added)
    return context.get_dummy_value()


def _emit_add_products(context: Any, builder: Any, vector: Any, weight: Any, left: Any, right: Any) -> Any:
    with cgutils.for_range_slice(builder, I64(0), vector.nitems, I64(BATCH)) as (first, _):
        one, other = (builder.load(_batch_at(builder, side, first), align=4) for side in (left, right))
        _add_product(
            builder,
            _batch_at(builder, vector, first),
            builder.fmul(one, other),
            splat(builder, weight, BATCH),
        )
    return context.get_dummy_value()


def _emit_wide_dot(_: Any, builder: Any, left: Any, right: Any) -> Any:
    total, kind = (
        cgutils.alloca_once_value(builder, _FLOATS(None)),
        ir.VectorType(right.data.type.pointee, BATCH),
    )
    for first in map(I64, range(0, WIDE, BATCH)):
        other = builder.load(builder.bitcast(builder.gep(right.data, [first]), kind.as_pointer()), align=1)
        other = other if kind == _FLOATS else builder.sitofp(other, _FLOATS)
        _add_product(builder, total, builder.load(_batch_at(builder, left, first), align=4), other)
    return sum_lanes(builder, builder.load(total))


def _list_present(builder: Any, features: Any, first: Any, present: Any) -> Any:
    """Write down the features that are not zero throughout the batch, and return how many there are."""
    count, columns = cgutils.unpack_tuple(builder, features.shape)
    length = cgutils.alloca_once_value(builder, I64(0))
    with cgutils.for_range(builder, count) as feature:
        place = builder.add(builder.mul(feature.index, columns), first)
        above = builder.fcmp_ordered(
            ">", builder.load(_batch_at(builder, features, place), align=4), _FLOATS(None)
        )
        found = cgutils.is_not_null(builder, builder.bitcast(above, ir.IntType(BATCH)))
        builder.store(feature.index, builder.gep(present, [builder.load(length)]))
        builder.store(builder.add(builder.load(length), builder.zext(found, I64)), length)
    return builder.load(length)


def _emit_score(
    context: Any,
    builder: Any,
    features: Any,
    first: Any,
    weights: Any,
    biases: Any,
    outputs: Any,
    scores: Any,
) -> Any:
    zero, columns = _FLOATS(None), builder.extract_value(features.shape, 1)
    present = cgutils.alloca_once(builder, I64, MOST_FEATURES)
    count = _list_present(builder, features, first, present)
    score = cgutils.alloca_once_value(builder, zero)
    with cgutils.for_range_slice(builder, I64(0), biases.nitems, I64(_UNITS_AT_ONCE)) as (start, _):
        units = [builder.add(start, I64(offset)) for offset in range(_UNITS_AT_ONCE)]
        levels = [cgutils.alloca_once_value(builder, _repeated(builder, biases, unit)) for unit in units]
        with cgutils.for_range(builder, count) as loop:
            feature = builder.load(builder.gep(present, [loop.index]))
            place = builder.add(builder.mul(feature, columns), first)
            values = builder.load(_batch_at(builder, features, place), align=4)
            row = builder.mul(feature, biases.nitems)
            for unit, level in zip(units, levels, strict=True):
                _add_product(builder, level, values, _repeated(builder, weights, builder.add(row, unit)))
        for unit, level in zip(units, map(builder.load, levels), strict=True):
            active = builder.select(builder.fcmp_ordered(">", level, zero), level, zero)
            _add_product(builder, score, active, _repeated(builder, outputs, unit))
    builder.store(builder.load(score), _batch_at(builder, scores, first), align=4)
    return context.get_dummy_value()


def _add_multiple(vector: Any, weight: Any, other: Any) -> None:
    vector += weight * other[: len(vector)]


def _add_products(vector: Any, weight: Any, left: Any, right: Any) -> None:
    vector += weight * left * right


def _score_batch(features: Any, first: int, weights: Any, biases: Any, outputs: Any, scores: Any) -> None:
    levels = biases + features[:, first : first + BATCH].T @ weights[: len(features)]
    scores[first : first + BATCH] = np.maximum(levels, 0) @ outputs


add_multiple = instruction(types.none, _emit_add, _add_multiple)
"""`add_multiple(vector, weight, other)`: vector += weight · other, over a multiple of BATCH floats."""

add_products = instruction(types.none, _emit_add_products, _add_products)
"""`add_products(vector, weight, left, right)`: vector += weight · left ∗ right, likewise."""

wide_dot = instruction(types.float32, _emit_wide_dot, np.dot)
"""The inner product of WIDE floats with as many floats or bytes. Quicker than `dot`, but its rounding may vary."""

score_batch = instruction(types.none, _emit_score, _score_batch)
"""`score_batch(features, first, weights, biases, outputs, scores)` sets `scores[c]` to
`outputs · max(0, biases + features[:, c] @ weights)` for the BATCH columns c from `first` on.
There are at most MOST_FEATURES features."""
