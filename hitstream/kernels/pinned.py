"""A model's state as one pointer.

numba passes a tuple of arrays as seven or more numbers for each array, at every call. For `blend` those are hundreds,
and LLVM spends most of its time on copying them. Pinned, they lie in memory, and are read where they are used.
"""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, lower_getattr_generic, models, register_model, unbox
from xxhash import xxh3_64_hexdigest

from hitstream.kernels.jit import PLAIN
from hitstream.kernels.simd import I64


class Pinned:
    """A named tuple of arrays, or of more such tuples. Compiled code can read its fields by name, and only so."""

    def __init__(self, parts: Any) -> None:
        self.parts, self._words = parts, np.fromiter(_describe(parts), np.uint64)
        self.address = self._words.ctypes.data

    @property
    def argument(self) -> Any:
        """Not stored, since a cycle would keep outgrown tables in memory until a garbage collection."""
        return self.parts if PLAIN else self

    def __reduce__(self) -> Any:
        """A copy's arrays have other addresses."""
        return Pinned, (self.parts,)

    @cached_property
    def _numba_type_(self) -> Any:
        return _pinned_type(numba.typeof(self.parts))


def _describe(part: Any) -> Iterator[int]:
    if isinstance(part, tuple):
        for inner in part:
            yield from _describe(inner)
    else:
        yield from (part.ctypes.data, part.size, *part.shape, *part.strides)


def _count_words(kind: Any) -> int:
    return 2 + 2 * kind.ndim if isinstance(kind, types.Array) else sum(map(_count_words, kind))


def _is_series(kind: Any) -> bool:
    """Tuples of one type, which a loop may go through."""
    return isinstance(kind, types.NamedUniTuple) and not isinstance(kind.dtype, types.Array)


class _PinnedType(types.Type):  # type: ignore[misc]
    def __init__(self, parts: Any) -> None:
        self.parts, named = parts, parts.instance_class
        super().__init__(f"{named.__name__}_{xxh3_64_hexdigest(f'{named.__module__} {parts}'.encode())}")


_pinned_type = cache(_PinnedType)


@register_model(_PinnedType)
class _Pointer(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, I64.as_pointer())


@unbox(_PinnedType)  # type: ignore[untyped-decorator]
def _unbox(_: Any, pinned: Any, call: Any) -> Any:
    address = call.pyapi.object_getattr_string(pinned, "address")
    pointer = call.builder.bitcast(call.pyapi.long_as_voidptr(address), I64.as_pointer())
    call.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _PinnedType

    def generic_resolve(self, pinned: Any, name: str) -> Any:
        if name not in pinned.parts.fields:
            return None
        kind = pinned.parts[pinned.parts.fields.index(name)]
        if _is_series(kind):
            return types.NamedUniTuple(_pinned_type(kind.dtype), len(kind), kind.instance_class)
        return kind if isinstance(kind, types.Array) else _pinned_type(kind)


@lower_getattr_generic(_PinnedType)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, pinned: Any, pointer: Any, name: str) -> Any:
    place = pinned.parts.fields.index(name)
    kind, first = pinned.parts[place], sum(map(_count_words, pinned.parts.types[:place]))
    if _is_series(kind):
        starts = range(first, first + _count_words(kind), _count_words(kind.dtype))
        return cgutils.pack_array(builder, [builder.gep(pointer, [I64(start)]) for start in starts])
    if not isinstance(kind, types.Array):
        return builder.gep(pointer, [I64(first)], inbounds=True)
    array = context.make_array(kind)(context, builder)

    def read(word: int, held: Any = I64) -> Any:
        address = builder.gep(pointer, [I64(first + word)], inbounds=True)
        value = builder.load(builder.bitcast(address, held.as_pointer()))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # so it can leave a loop
        return value

    lengths = [read(2 + word) for word in range(2 * kind.ndim)]
    array.data, array.nitems = read(0, array.data.type), read(1)
    array.itemsize = I64(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    array.shape = cgutils.pack_array(builder, lengths[: kind.ndim], I64)
    array.strides = cgutils.pack_array(builder, lengths[kind.ndim :], I64)
    return array._getvalue()
