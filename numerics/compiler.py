"""How kernels are compiled: without allocation, and with their state passed by address."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar

from numba import njit, types
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
)

F = TypeVar("F", bound=Callable[..., Any])

# Kernels never allocate, so reference counting is off: it would dominate small data.
OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}


class _Fragment(JITCodeLibrary):
    """A kernel's LLVM code, left for its caller to optimise and turn into machine code.

    numba would do both for every kernel, and again in every kernel that calls it.
    """

    @property
    def codegen(self) -> Any:
        # There is no machine code to give a Python environment to, and no kernel needs one.
        return SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _FragmentCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Fragment(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def _compile(function: F, **options: Any) -> F:
    dispatcher = njit(
        function, no_cpython_wrapper=True, pipeline_class=_FragmentCompiler, **OPTIONS, **options
    )
    resolve = dispatcher.get_call_template
    # numba would compile a kernel again for each constant that it is called with.
    dispatcher.get_call_template = lambda arguments, keywords: resolve(
        tuple(types.unliteral(argument) for argument in arguments), keywords
    )
    return dispatcher


def kernel(function: F) -> F:
    """Compile a function that only other kernels call; Python wrappers are slow to compile."""
    return _compile(function)


def inlined(function: F) -> F:
    """Compile a small kernel into each of its callers."""
    return _compile(function, forceinline=True)


def pasted(function: F) -> F:
    """Paste a function into its callers' source, since a kernel may not return an array."""
    return njit(function, inline="always", **OPTIONS)


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(name=f"Reference({target})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return "Reference", ()


@register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: _Reference) -> None:
        pointer = manager.lookup(reference.target).get_value_type().as_pointer()
        super().__init__(manager, reference, pointer)


@infer_getattr
class _ReferenceFields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        return reference.target[reference.target.fields.index(name)]


@lower_getattr_generic(_Reference)
def _read_field(context: Any, builder: Any, reference: _Reference, value: Any, name: str) -> Any:
    position = reference.target.fields.index(name)
    return builder.load(cgutils.gep_inbounds(builder, value, 0, position))


@intrinsic
def by_reference(typing_context: Any, state: Any) -> Any:
    """Stand for a named tuple by its address, which is valid until the caller returns.

    numba otherwise passes every field of every array in the tuple, hundreds of words a call.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return _Reference(state)(state), generate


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
