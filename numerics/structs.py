"""Objects that Python and kernels share: named fields in one block of memory, and methods.

A kernel gets a struct's address, and compiles for its class, so a method call costs no lookup.
numba's own classes do not serve: a jitclass cannot be cached, a StructRef counts references, and
a named tuple is passed word by word.
"""

import inspect
import math
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self, get_origin, get_type_hints

import numpy as np
from llvmlite import ir
from numba import typeof, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)

from parsimix.numerics.compiler import Kernel, sources

# Arrays that `Struct.reserve` lengthens, along this axis.
PerSlot = Annotated[np.ndarray, 0]
PerBlockAndSlot = Annotated[np.ndarray, 1]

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


def _scalar(offset: int, kind: type) -> property:
    view = "_floats" if kind is float else "_integers"
    return property(
        lambda self: vars(self)[view][offset],
        lambda self, value: vars(self)[view].__setitem__(offset, kind(value)),
    )


class _Part:
    """A field that holds an array or a struct. Python reads it as a plain attribute."""

    def __init__(self, name: str, offset: int) -> None:
        self.name, self.offset = name, offset

    def __set__(self, owner: "Struct", value: Any) -> None:
        if isinstance(value, Struct):
            kind, words = value._numba_type_, [value._address]
        else:
            kind = typeof(value)
            if kind.layout != "C" or value.ndim > 4:
                raise TypeError(f"{self.name} must be C-contiguous, with at most four axes.")
            words = [0, 0, value.size, value.itemsize, value.ctypes.data]
            words += [*value.shape, *value.strides]
        if owner._kinds.setdefault(self.name, kind) != kind:
            raise TypeError(f"{self.name} must stay {owner._kinds[self.name]}, not {kind}.")
        owner._words[self.offset : self.offset + len(words)] = words
        vars(owner)[self.name] = value


class Struct:
    """Base of compiled objects. A subclass annotates its fields, and marks methods as kernels.

    Scalars start at zero, and both sides may set them. Only Python may replace an array or a
    struct, by one of the same type, and not while a kernel runs.
    """

    _hints: ClassVar[dict[str, Any]]
    _offsets: ClassVar[dict[str, int]]

    def __init_subclass__(cls) -> None:
        sources.add(inspect.getfile(cls))
        hints = get_type_hints(cls, include_extras=True).items()
        cls._hints = {name: hint for name, hint in hints if get_origin(hint) is not ClassVar}
        # The scalars come first, and share a cache line or two.
        names = sorted(cls._hints, key=lambda name: cls._hints[name] not in _SCALARS)
        cls._offsets, offset = {}, 0
        for name in names:
            hint, cls._offsets[name] = cls._hints[name], offset
            setattr(cls, name, _scalar(offset, hint) if hint in _SCALARS else _Part(name, offset))
            offset += 1 if hint in _SCALARS else _ARRAY_WORDS

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        self = super().__new__(cls)
        self._lay_out()
        return self

    def _lay_out(self) -> None:
        self._words = zeros(max(self._offsets.values(), default=0) + _ARRAY_WORDS, dtype=np.int64)
        self._integers, self._floats = self._words.data, self._words.view(float).data
        self._address = self._words.ctypes.data
        self._kinds = {name: _SCALARS[h] for name, h in self._hints.items() if h in _SCALARS}

    def __init__(self, **fields: Any) -> None:
        self.__setstate__(fields)

    def __setstate__(self, fields: dict[str, Any]) -> None:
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
            old = getattr(self, name)
            if isinstance(old, Struct):
                old.reserve(slots, kept)
            elif get_origin(hint) is Annotated:
                (axis,) = hint.__metadata__
                new = zeros(*old.shape[:axis], slots, *old.shape[axis + 1 :], dtype=old.dtype)
                new.swapaxes(0, axis)[:kept] = old.swapaxes(0, axis)[:kept]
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


@register_model(_StructType)
@register_model(_Method)
class _AddressModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@unbox(_StructType)
def _unbox(kind: _StructType, struct: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(struct, "_address")
    pointer = c.builder.bitcast(c.pyapi.long_as_voidptr(address), _WORD.as_pointer())
    c.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _Attributes(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, kind: _StructType, name: str) -> Any:
        member = getattr(kind.struct, name, None)
        return _Method(member, kind) if isinstance(member, Kernel) else kind.kinds.get(name)


def _field(context: Any, builder: Any, kind: _StructType, struct: Any, name: str) -> Any:
    address = builder.gep(struct, [_WORD(kind.struct._offsets[name])], inbounds=True)
    return builder.bitcast(address, context.get_value_type(kind.kinds[name]).as_pointer())


@lower_getattr_generic(_StructType)
def _read(context: Any, builder: Any, kind: _StructType, struct: Any, name: str) -> Any:
    value = builder.load(_field(context, builder, kind, struct, name))
    if kind.struct._hints[name] not in _SCALARS:  # no kernel replaces it, so loops need not reload
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@lower_setattr_generic(_StructType)
def _write(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (kind, given), (struct, value) = signature.args, arguments
    value = context.cast(builder, value, given, _SCALARS[kind.struct._hints[name]])
    builder.store(value, _field(context, builder, kind, struct, name))
