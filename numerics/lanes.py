"""A numba value that holds one number for each row of a tile, in vector registers.

Arithmetic on `Lanes` becomes the processor's widest instructions whatever the number of columns,
which loop vectorisation cannot promise. Scalars broadcast.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial

from parsimix.numerics.compiler import HAS_AVX512, inlined

# Four vector registers' worth: fewer leave the arithmetic waiting, and more spill to memory.
TILE = 32 if HAS_AVX512 else 16
Lanes = Any

_FLOATS = ir.VectorType(ir.DoubleType(), TILE)
_BITS = ir.VectorType(ir.IntType(64), TILE)
_WHOLE = ir.VectorType(ir.IntType(32), TILE)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes, _ARRAY = _LanesType(), types.Array


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, _FLOATS)


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, TILE)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), TILE)(None))


def _emit(
    generate: Any, kinds: Any, context: Any, builder: Any, signature: Any, values: Any
) -> Any:
    """Call `generate` with scalars broadcast where it wants lanes, and arrays as addresses."""
    arguments = []
    for wanted, kind, value in zip(kinds, signature.args, values, strict=True):
        if wanted is _ARRAY:
            value = context.make_array(kind)(context, builder, value).data
        elif wanted == _lanes and kind != _lanes:
            value = _splat(builder, context.cast(builder, value, kind, types.float64))
        else:
            value = context.cast(builder, value, kind, wanted)
        arguments.append(value)
    result = generate(builder, *arguments)
    return context.get_dummy_value() if result is None else result


def _instruction(result: Any, *kinds: Any) -> Callable[[Any], Any]:
    """Let kernels call a function that writes LLVM code. They leave out its first argument."""

    def define(generate: Any) -> Any:
        typing = {"key": generate, "generic": lambda self, given, keywords: result(*given)}
        infer_global(generate, types.Function(type(generate.__name__, (AbstractTemplate,), typing)))
        lower_builtin(generate, types.VarArg(types.Any))(partial(_emit, generate, kinds))
        return generate

    return define


def _define_operator(operation: Callable[..., Any], instruction: str) -> None:
    def generate(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, instruction)(left, right, flags=["contract"])

    type_callable(operation)(lambda _: lambda a, b: _lanes if _lanes in (a, b) else None)
    for pair in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(operation, *pair)(partial(_emit, generate, (_lanes, _lanes)))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _address(builder: Any, data: Any, row: Any, kind: Any = _FLOATS) -> Any:
    return builder.gep(builder.bitcast(data, kind.as_pointer()), [row])


@_instruction(_lanes, _lanes)
def broadcast(builder: Any, value: Any) -> Any:
    """Put `value` in every lane."""
    return value


@_instruction(_lanes, _ARRAY, types.intp)
def load(builder: Any, array: Any, row: Any) -> Any:
    """Read a row of a contiguous float64 array of shape (rows, TILE)."""
    return builder.load(_address(builder, array, row), align=8)


@_instruction(types.none, _ARRAY, types.intp, _lanes)
def store(builder: Any, array: Any, row: Any, value: Any) -> None:
    """Write a row of a contiguous float64 array of shape (rows, TILE)."""
    builder.store(value, _address(builder, array, row), align=8)


@_instruction(_lanes, _ARRAY, types.intp)
def load_whole(builder: Any, array: Any, tile: Any) -> Any:
    """Read a tile of a flat int32 array."""
    return builder.sitofp(builder.load(_address(builder, array, tile, _WHOLE), align=4), _FLOATS)


@_instruction(_lanes, _ARRAY, _ARRAY, types.intp)
def look_up(builder: Any, table: Any, entries: Any, row: Any) -> Any:
    """Read a flat float64 `table` at a row of int32 `entries`, of shape (rows, TILE)."""
    first = builder.bitcast(_address(builder, entries, row, _WHOLE), _WHOLE.element.as_pointer())
    found = _FLOATS(None)
    for lane in map(_WHOLE.element, range(TILE)):
        entry = builder.load(builder.gep(first, [lane]))
        found = builder.insert_element(found, builder.load(builder.gep(table, [entry])), lane)
    return found


@_instruction(types.none, _ARRAY, types.intp)
def prefetch(builder: Any, array: Any, row: Any) -> None:
    """Start fetching a row that `load` will want. A row past the end does no harm."""
    start = builder.bitcast(_address(builder, array, row), cgutils.voidptr_t)
    hints = [cgutils.int32_t(hint) for hint in (0, 3, 1)]  # to be read, kept in every cache, data
    kind = ir.FunctionType(ir.VoidType(), [start.type, *(hint.type for hint in hints)])
    fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for line in range(0, 8 * TILE, 64):
        builder.call(fetch, [builder.gep(start, [cgutils.int32_t(line)]), *hints])


@_instruction(_lanes, _lanes, _lanes, _lanes, _lanes)
def if_less(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Choose `then` in the lanes where ``left < right`` and `otherwise` in the rest."""
    return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)


@_instruction(_lanes, _lanes, _lanes, _lanes, _lanes)
def if_equal(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("==", left, right), then, otherwise)


@_instruction(_lanes, _lanes, _lanes)
def maximum(builder: Any, left: Any, right: Any) -> Any:
    return if_less(builder, right, left, left, right)


@_instruction(types.int64, _lanes, _lanes)
def differing(builder: Any, left: Any, right: Any) -> Any:
    """An integer with a bit for each lane where `left` and `right` differ."""
    differs = builder.fcmp_ordered("!=", left, right)
    return builder.zext(builder.bitcast(differs, ir.IntType(TILE)), ir.IntType(64))


@_instruction(types.float64, _lanes)
def total(builder: Any, part: Any) -> Any:
    """Sum over the lanes."""
    while (width := part.type.count // 2) > 0:
        indices = ir.VectorType(ir.IntType(32), width)
        halves = (indices(list(range(start, start + width))) for start in (0, width))
        part = builder.fadd(*(builder.shuffle_vector(part, part, half) for half in halves))
    return builder.extract_element(part, ir.IntType(32)(0))


@_instruction(_lanes)
def counting(builder: Any) -> Any:
    """The lanes' own numbers: 0, 1, 2, ..."""
    return _FLOATS([float(lane) for lane in range(TILE)])


@_instruction(_lanes, types.int64, types.int64)
def uniforms(builder: Any, key: Any, start: Any) -> Any:
    """Outputs `start`, `start` + 1, ... of the SplitMix64 stream `key`, as numbers in (0, 1)."""
    step = 0x9E3779B97F4A7C15
    first = builder.add(key, builder.mul(start, ir.IntType(64)(step)))
    z = builder.add(_splat(builder, first), _BITS([i * step % 2**64 for i in range(TILE)]))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        z = builder.xor(z, builder.lshr(z, _BITS([shift] * TILE)))
        z = builder.mul(z, _BITS([factor] * TILE))
    one_to_two = builder.or_(builder.lshr(z, _BITS([12] * TILE)), _BITS([1023 << 52] * TILE))
    return builder.fsub(builder.bitcast(one_to_two, _FLOATS), _FLOATS([1 - 2.0**-53] * TILE))


def _shift_bits(instruction: str) -> Any:
    @_instruction(_lanes, _lanes, _lanes)
    def shift(builder: Any, value: Any, fill: Any) -> Any:
        moved = getattr(builder, instruction)(builder.bitcast(value, _BITS), _BITS([52] * TILE))
        return builder.bitcast(builder.or_(moved, builder.bitcast(fill, _BITS)), _FLOATS)

    return shift


_low_bits_to_exponent = _shift_bits("shl")
_exponent_to_low_bits = _shift_bits("lshr")

# Adding this to a small number rounds it and leaves it, as a biased exponent, in the lowest bits.
_ROUNDER = 2.0**52 + 1023
_LOG_2 = math.log(2)
_EXP_FIT = Chebyshev.interpolate(np.exp, 9, (-_LOG_2 / 2, _LOG_2 / 2)).convert(kind=Polynomial)
_EXP_SERIES = tuple(_EXP_FIT.coef[::-1].tolist())
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))


@inlined
def exp(x: Lanes) -> Lanes:
    """Exponential of ``x <= 0``, to 13 digits; arguments below -700 count as -700."""
    x = maximum(x, -700.0)
    rounded = x * (1 / _LOG_2) + _ROUNDER
    rest = x - (rounded - _ROUNDER) * _LOG_2
    # Odd and even powers are summed apart, so that neither waits for the other.
    odd, even, square = broadcast(_EXP_SERIES[0]), broadcast(_EXP_SERIES[1]), rest * rest
    for term in range(2, len(_EXP_SERIES), 2):
        odd, even = odd * square + _EXP_SERIES[term], even * square + _EXP_SERIES[term + 1]
    return (odd * rest + even) * _low_bits_to_exponent(rounded, 0.0)


@inlined
def log(x: Lanes) -> Lanes:
    """Logarithm of positive, finite numbers."""
    rounded = _exponent_to_low_bits(x * math.sqrt(2.0), 2.0**52)
    power = _low_bits_to_exponent(rounded, 0.0)
    ratio = (x - power) / (x + power)
    series = broadcast(_ATANH_SERIES[0])
    for term in range(1, len(_ATANH_SERIES)):
        series = series * (ratio * ratio) + _ATANH_SERIES[term]
    return series * ratio + (rounded - _ROUNDER) * _LOG_2
