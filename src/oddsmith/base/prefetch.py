"""Asks the processor for a matrix's row before a compiled loop needs it.

A loop that waits for each row leaves memory idle while it computes. Asking ahead overlaps the two, and makes
scattered rows about as quick to read as consecutive ones. It is only a hint, and never changes a result.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from oddsmith.base.arrays import Numbers
from oddsmith.base.compiled import compiled

_LINE_BYTES = 64
# About what memory delivers while one request is on its way.
_AHEAD_BYTES = 4096


@compiled
def rows_ahead(matrix: Numbers) -> int:
    """How many rows early to ask."""
    return 4 + _AHEAD_BYTES // (int(matrix.shape[1]) * matrix.itemsize + _LINE_BYTES)


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, matrix: Any, row: Any) -> Any:
    """`prefetch(matrix, row)`. Numba has no word for this, so it is said in the compiler's own terms."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, flag = context.make_array(matrix)(context, builder, arguments[0]), ir.IntType(32)
        first = cgutils.pointer_add(
            builder,
            array.data,
            builder.mul(arguments[1], builder.extract_value(array.strides, 0)),
            cgutils.voidptr_t,
        )
        kind = ir.FunctionType(ir.VoidType(), [first.type, flag, flag, flag])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [first.type], kind)
        length, line = (
            builder.mul(builder.extract_value(array.shape, 1), array.itemsize),
            cgutils.intp_t(_LINE_BYTES),
        )
        # A row may start anywhere in a cache line, so it can reach into one line more.
        with cgutils.for_range_slice(builder, cgutils.intp_t(0), builder.add(length, line), line) as (
            place,
            _,
        ):
            builder.call(
                hint, [builder.gep(first, [place]), flag(0), flag(3), flag(1)]
            )  # Read, nearest cache, data.

    return types.void(matrix, types.intp), generate
