"""`time.perf_counter_ns` for compiled code: CPython's own C function, which every system has and needs no GIL."""

import time
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from hitstream.kernels.simd import I32, I64, instruction


def _emit_read(_: Any, builder: Any) -> Any:
    kind, reading = ir.FunctionType(I32, [I64.as_pointer()]), cgutils.alloca_once(builder, I64)
    builder.call(cgutils.get_or_insert_function(builder.module, kind, "PyTime_PerfCounterRaw"), [reading])
    return builder.load(reading)


nanoseconds = instruction(types.int64, _emit_read, time.perf_counter_ns)
