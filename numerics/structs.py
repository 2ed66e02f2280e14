"""Objects that Python and kernels share: named fields in one block of memory, and methods.

A kernel gets a struct's address, and compiles for its class, so a method call costs no lookup.
numba's own classes do not serve: a jitclass cannot be cached, a StructRef counts references, and
a named tuple is passed word by word.
"""

import ctypes
import inspect
import math
from collections.abc import Mapping
from functools import cache, cached_property
from itertools import accumulate
from operator import attrgetter
from typing import Any, ClassVar, cast, get_type_hints

import numpy as np
from llvmlite import ir
from numba import extending, from_dtype, typeof, types
from numba.core.typing.templates import AttributeTemplate

from parsimix.numerics.compiler import Kernel, sources

_SCALARS = {bool: types.int64, int: types.int64, float: types.float64}
_ARRAY_WORDS = 13  # numba describes an array by five words, and two for each of up to four axes
_WORD = ir.IntType(64)
sources.add(__file__)


def zeros(*shape: int, dtype: Any = float) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    padded = np.zeros(size + 64, np.uint8)
    start = -padded.ctypes.data % 64
    return padded[start : start + size].view(dtype).reshape(shape)


@cache
def _array_type(dtype: np.dtype, ndim: int, writeable: bool) -> Any:
    """``numba.typeof``, which would take most of the time that it takes to make a chain."""
    return types.Array(from_dtype(dtype), ndim, "C", readonly=not writeable)


def _scalar(offset: int, kind: type) -> property:
    view = attrgetter("_floats" if kind is float else "_integers")
    return property(
        lambda self: view(self)[offset],
        lambda self, value: view(self).__setitem__(offset, kind(value)),
    )


class _Part:
    """A field that holds an array, a struct or a generator: to Python, a plain attribute."""

    def __init__(self, dims: Any = None, dtype: Any = float, fill: float = 0) -> None:
        self.dims, self.dtype, self.fill, self.name = dims, dtype, fill, ""

    def new(self, sizes: Mapping[str, int]) -> np.ndarray:
        values = zeros(*(sizes.get(dim, dim) for dim in self.dims), dtype=self.dtype)
        if self.fill:  # zeros take no memory until they are used
            values[...] = self.fill
        return values

    def __set__(self, owner: Struct, value: Any) -> None:
        if isinstance(value, Struct):
            kind, words = value._numba_type_, [value._address]
        elif isinstance(value, np.random.Generator):
            kind, source = typeof(value), value.bit_generator.ctypes
            calls = source.next_uint64, source.next_uint32, source.next_double
            words = [0, source.state_address, source.state.value]
            words += [ctypes.cast(call, ctypes.c_void_p).value or 0 for call in calls]
        else:
            if not value.flags.c_contiguous or value.ndim > 4:
                raise TypeError(f"{self.name} must be C-contiguous, with at most four axes.")
            kind = _array_type(value.dtype, value.ndim, value.flags.writeable)
            words = [0, 0, value.size, value.itemsize, value.ctypes.data]
            words += [*value.shape, *value.strides]
        if owner._kinds.setdefault(self.name, kind) != kind:
            raise TypeError(f"{self.name} must stay {owner._kinds[self.name]}, not {kind}.")
        owner._words[owner._offsets[self.name] :][: len(words)] = words
        vars(owner)[self.name] = value


def array(*dims: str | int, dtype: Any = float, fill: float = 0) -> np.ndarray:
    """Declare a field of a `Struct`, with a length or the name of one for each axis."""
    return cast(np.ndarray, _Part(dims, dtype, fill))


class Struct:
    """Base of compiled objects. Fields are annotated or an `array`, and methods may be kernels.

    The constructor takes the lengths that arrays name, and any fields. It zeroes or builds the
    rest, with no "slots" yet. Both sides may set a scalar. Only Python may replace an array or a
    struct, by one of the same type, and not while a kernel runs.
    """

    _hints: ClassVar[dict[str, Any]]
    _offsets: ClassVar[dict[str, int]]

    def __init_subclass__(cls) -> None:
        sources.add(getattr(inspect.getmodule(cls), "__file__", __file__))  # a notebook has none
        hints = {name: hint for name, hint in get_type_hints(cls).items() if name[0] != "_"}
        hints |= dict(inspect.getmembers(cls, lambda part: bool(getattr(part, "dims", ()))))
        # The scalars come first, and share a cache line or two.
        cls._hints = dict(sorted(hints.items(), key=lambda item: item[1] not in _SCALARS))
        lengths = (1 if hint in _SCALARS else _ARRAY_WORDS for hint in cls._hints.values())
        cls._offsets = dict(zip([*cls._hints, "_end"], accumulate(lengths, initial=0), strict=True))
        for name, hint in hints.items():
            if hint in _SCALARS:
                setattr(cls, name, _scalar(cls._offsets[name], hint))
            else:
                setattr(cls, name, part := hint if isinstance(hint, _Part) else _Part())
                part.name = name

    def __init__(self, sizes: Mapping[str, int] | None = None, **fields: Any) -> None:
        if unknown := fields.keys() - self._hints.keys():
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)}.")
        sizes = {"slots": 0, **(sizes or {})}
        for name, hint in self._hints.items():
            if name not in fields and hint not in _SCALARS:
                fields[name] = hint.new(sizes) if isinstance(hint, _Part) else hint(sizes)
        self.__setstate__(fields)

    def __setstate__(self, fields: dict[str, Any]) -> None:
        self._words = zeros(self._offsets["_end"], dtype=np.int64)
        self._integers, self._floats = self._words.data, self._words.view(float).data
        self._address = self._words.ctypes.data
        self._kinds = {name: _SCALARS[h] for name, h in self._hints.items() if h in _SCALARS}
        for name, value in fields.items():
            setattr(self, name, value)

    def __getstate__(self) -> dict[str, Any]:
        plain = {name: value for name, value in vars(self).items() if name[0] != "_"}
        return plain | {name: getattr(self, name) for name in self._hints}

    @cached_property
    def _numba_type_(self) -> Any:
        return _StructType(type(self), tuple(self._kinds[name] for name in self._hints))

    def reserve(self, slots: int, kept: int) -> None:
        """Give `slots` slots to each array that has them, here and below; copy the first `kept`."""
        for name, hint in self._hints.items():
            if isinstance(old := getattr(self, name), Struct):
                old.reserve(slots, kept)
            elif isinstance(hint, _Part) and "slots" in hint.dims:
                new = hint.new(dict(zip(hint.dims, old.shape, strict=True)) | {"slots": slots})
                first = (*[slice(None)] * hint.dims.index("slots"), slice(kept))
                new[first] = old[first]
                setattr(self, name, new)


class _StructType(types.Type):
    def __init__(self, struct: type[Struct], kinds: tuple[Any, ...]) -> None:
        self.struct, self.kinds = struct, dict(zip(struct._hints, kinds, strict=True))
        parts = ", ".join(str(kind) for kind in kinds if isinstance(kind, _StructType))
        super().__init__(name=f"{struct.__name__}({parts})")

    @property
    def key(self) -> Any:
        return self.struct, *self.kinds.values()


class _Method(types.BoundFunction):
    """A kernel whose first argument is the struct `this`."""

    def __init__(self, method: Kernel, this: _StructType) -> None:
        self.typing_key, self.this = method._numba_type_, this
        types.Type.__init__(self, name=f"{this}.{method.function.__name__}")

    @property
    def key(self) -> Any:
        return self.typing_key, self.this

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        return self.typing_key.get_call_type(context, (self.this, *arguments), keywords).as_method()

    def get_impl_key(self, signature: Any) -> Any:
        return self.typing_key.get_impl_key(signature)


@extending.register_model(_StructType)
@extending.register_model(_Method)
class _AddressModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@extending.unbox(_StructType)
def _unbox(kind: _StructType, struct: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(struct, "_address")
    pointer = c.builder.bitcast(c.pyapi.long_as_voidptr(address), _WORD.as_pointer())
    c.pyapi.decref(address)
    return extending.NativeValue(pointer)


@extending.infer_getattr
class _Attributes(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, kind: _StructType, name: str) -> Any:
        member = getattr(kind.struct, name, None)
        return _Method(member, kind) if isinstance(member, Kernel) else kind.kinds.get(name)


def _field(context: Any, builder: Any, kind: _StructType, struct: Any, name: str) -> Any:
    address = builder.gep(struct, [_WORD(kind.struct._offsets[name])], inbounds=True)
    return builder.bitcast(address, context.get_value_type(kind.kinds[name]).as_pointer())


@extending.lower_getattr_generic(_StructType)
def _read(context: Any, builder: Any, kind: _StructType, struct: Any, name: str) -> Any:
    value = builder.load(_field(context, builder, kind, struct, name))
    if kind.struct._hints[name] not in _SCALARS:  # no kernel replaces it, so loops need not reload
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@extending.lower_setattr_generic(_StructType)
def _write(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (kind, given), (struct, value) = signature.args, arguments
    value = context.cast(builder, value, given, _SCALARS[kind.struct._hints[name]])
    builder.store(value, _field(context, builder, kind, struct, name))
