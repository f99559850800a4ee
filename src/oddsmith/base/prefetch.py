"""Asks the processor for a matrix's row before a compiled loop needs it.

A loop that waits for each row leaves memory idle while it computes. Asking ahead overlaps the two, and makes
scattered rows about as quick to read as consecutive ones. It is only a hint, and never changes a result.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from oddsmith.base.arrays import Numbers
from oddsmith.base.compiled import compiled

_LINE_BYTES = 64
# About what memory delivers while one request is on its way.
_AHEAD_BYTES = 4096


@compiled
def rows_ahead(matrix: Numbers) -> int:
    """How many rows early to ask."""
    return 4 + _AHEAD_BYTES // (int(matrix.shape[1]) * matrix.itemsize + _LINE_BYTES)


def prefetch(matrix: Numbers, row: int) -> None:
    """Does nothing in Python. Compiled, it asks for the row, or for the start of a long one."""


@overload(prefetch)  # type: ignore[untyped-decorator]
def _compile_prefetch(matrix: Any, row: Any) -> Any:
    def ask(matrix: Any, row: Any) -> None:
        first = np.intp(matrix.ctypes.data) + row * matrix.strides[0]
        length = min(matrix.shape[1] * matrix.itemsize, _AHEAD_BYTES)
        # A row may start anywhere in a cache line, so it can reach into one line more.
        for place in range(0, length + _LINE_BYTES, _LINE_BYTES):
            _prefetch_line(first + place)

    return ask


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch_line(_: Any, address: Any) -> Any:
    """Numba has no word for this, so it is said in the compiler's own terms."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        pointer = ir.IntType(8).as_pointer()
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        to_read = flag(0)
        nearest_cache = flag(3)
        as_data = flag(1)
        builder.call(hint, [builder.inttoptr(arguments[0], pointer), to_read, nearest_cache, as_data])

    return types.void(types.intp), generate
