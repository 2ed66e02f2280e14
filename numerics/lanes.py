"""A numba value that holds one number for each row of a tile, in vector registers.

Arithmetic on `Lanes` becomes the processor's widest instructions whatever the number of columns,
which loop vectorisation cannot promise. Scalars broadcast.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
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


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, _FLOATS)


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, TILE)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), TILE)(None))


def _vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Broadcast the scalars among `arguments`."""
    vectors = []
    for kind, value in zip(signature.args, arguments, strict=True):
        if kind != _lanes:
            value = _splat(builder, context.cast(builder, value, kind, types.float64))
        vectors.append(value)
    return vectors


def _define_operator(operation: Callable[..., Any], instruction: str) -> None:
    @type_callable(operation)
    def result_type(context: Any) -> Callable[..., Any]:
        return lambda left, right: _lanes if _lanes in (left, right) else None

    @lower_builtin(operation, _LanesType, _LanesType)
    @lower_builtin(operation, _LanesType, types.Number)
    @lower_builtin(operation, types.Number, _LanesType)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = _vectors(context, builder, signature, arguments)
        return getattr(builder, instruction)(*operands, flags=["contract"])


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, arguments: Any, row: Any = _FLOATS) -> Any:
    """Pointer to the row that the second argument numbers."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, row.as_pointer()), [arguments[1]])


@intrinsic
def broadcast(typing_context: Any, value: Any) -> Any:
    """Put `value` in every lane."""
    return _lanes(value), lambda *call: _vectors(*call)[0]


@intrinsic
def load(typing_context: Any, array: Any, row: Any) -> Any:
    """Read a row of a contiguous float64 array of shape (rows, TILE)."""
    return _lanes(array, types.intp), lambda *call: call[1].load(_address(*call), align=8)


@intrinsic
def store(typing_context: Any, array: Any, row: Any, value: Any) -> Any:
    """Write a row of a contiguous float64 array of shape (rows, TILE)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return types.none(array, types.intp, value), generate


@intrinsic
def if_less(typing_context: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Choose `then` in the lanes where ``left < right`` and `otherwise` in the rest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right, then, otherwise = _vectors(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)

    return _lanes(left, right, then, otherwise), generate


@intrinsic
def total(typing_context: Any, value: Any) -> Any:
    """Sum over the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        part, width = arguments[0], TILE
        while width > 1:
            width //= 2
            indices = ir.VectorType(ir.IntType(32), width)
            halves = (indices(list(range(start, start + width))) for start in (0, width))
            part = builder.fadd(*(builder.shuffle_vector(part, part, half) for half in halves))
        return builder.extract_element(part, ir.IntType(32)(0))

    return types.float64(value), generate


@intrinsic
def counting(typing_context: Any) -> Any:
    """The lanes' own numbers: 0, 1, 2, ..."""
    return _lanes(), lambda *call: _FLOATS([float(lane) for lane in range(TILE)])


@intrinsic
def uniforms(typing_context: Any, key: Any, start: Any) -> Any:
    """Outputs `start`, `start` + 1, ... of the SplitMix64 stream `key`, as numbers in (0, 1)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        step = 0x9E3779B97F4A7C15
        first = builder.add(arguments[0], builder.mul(arguments[1], ir.IntType(64)(step)))
        z = builder.add(_splat(builder, first), _BITS([i * step % 2**64 for i in range(TILE)]))
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            z = builder.xor(z, builder.lshr(z, _BITS([shift] * TILE)))
            z = builder.mul(z, _BITS([factor] * TILE))
        one_to_two = builder.or_(builder.lshr(z, _BITS([12] * TILE)), _BITS([1023 << 52] * TILE))
        return builder.fsub(builder.bitcast(one_to_two, _FLOATS), _FLOATS([1 - 2.0**-53] * TILE))

    return _lanes(types.int64, types.int64), generate


@intrinsic
def load_whole(typing_context: Any, array: Any, tile: Any) -> Any:
    """Read a tile of a flat int32 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, _WHOLE)
        return builder.sitofp(builder.load(address, align=4), _FLOATS)

    return _lanes(array, types.intp), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, row: Any) -> Any:
    """Start fetching a row that `load` will want. A row past the end does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        # To be read, kept in every cache, and data rather than code.
        hints = [cgutils.int32_t(hint) for hint in (0, 3, 1)]
        kind = ir.FunctionType(ir.VoidType(), [start.type, *(hint.type for hint in hints)])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(0, 8 * TILE, 64):
            builder.call(fetch, [builder.gep(start, [cgutils.int32_t(line)]), *hints])
        return context.get_dummy_value()

    return types.none(array, types.intp), generate


@intrinsic
def differing(typing_context: Any, left: Any, right: Any) -> Any:
    """An integer with a bit for each lane where `left` and `right` differ."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        differs = builder.fcmp_ordered("!=", *arguments)
        return builder.zext(builder.bitcast(differs, ir.IntType(TILE)), ir.IntType(64))

    return types.int64(left, right), generate


def _shift_bits(instruction: str) -> Any:
    @intrinsic
    def shift(typing_context: Any, value: Any, fill: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value, fill = (
                builder.bitcast(v, _BITS) for v in _vectors(context, builder, signature, arguments)
            )
            moved = getattr(builder, instruction)(value, _BITS([52] * TILE))
            return builder.bitcast(builder.or_(moved, fill), _FLOATS)

        return _lanes(value, fill), generate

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
def maximum(left: Lanes, right: Lanes) -> Lanes:
    return if_less(right, left, left, right)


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
