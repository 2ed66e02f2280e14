"""Counters that threads share."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from parsimix.numerics.compiler import sources

sources.add(__file__)


def _atomic(operation: str) -> Any:
    @intrinsic
    def change(typing_context: Any, counters: Any, position: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            data = context.make_array(counters)(context, builder, arguments[0]).data
            address = builder.gep(data, [arguments[1]])
            return builder.atomic_rmw(operation, address, arguments[2], "seq_cst")

        return types.int64(counters, types.intp, types.int64), generate

    return change


# These change one entry of an int64 array that threads share, and return what it held before.
atomic_add = _atomic("add")
atomic_set = _atomic("xchg")
