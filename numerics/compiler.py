"""How kernels are compiled: without allocation, and to machine code only where Python enters.

This module, `structs` and `lanes` use numba's internals, so ``pyproject.toml`` bounds its version.
"""

import inspect
import zlib
from collections.abc import Callable
from functools import cached_property, update_wrapper
from graphlib import TopologicalSorter
from pathlib import Path
from types import MethodType, SimpleNamespace
from typing import Any, cast

from numba import njit, types
from numba.core.codegen import JITCodeLibrary, get_host_cpu_features
from numba.core.compiler import Compiler
from numba.extending import intrinsic

# Kernels never allocate, so reference counting is off: it would dominate small data.
_OPTIONS: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True}
_OPTIONS |= {"error_model": "numpy", "fastmath": {"contract"}}
HAS_AVX512 = "+avx512f" in get_host_cpu_features()
sources = {__file__}  # the files that compiled code is made from


class _Fragment(JITCodeLibrary):
    """A kernel's LLVM code, left for an entry to link, optimise and turn into machine code.

    numba would do all that for every kernel, and again in every kernel that calls it.
    """

    @property
    def codegen(self) -> Any:
        # There is no machine code to give a Python environment to, and no kernel needs one.
        return SimpleNamespace(set_env=lambda name, environment: None)

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """Only an entry asks. Callers go first, since the linker drops what nothing yet calls."""
        calls, waiting = {}, [self]
        while waiting:
            if (library := waiting.pop()) not in calls:
                calls[library] = library._linking_libraries if type(library) is _Fragment else []
                waiting += calls[library]
        _, *callees = reversed([*TopologicalSorter(calls).static_order()])
        module = super()._get_module_for_linking().clone()
        for library in callees:
            module.link_in(JITCodeLibrary._get_module_for_linking(library), preserve=True)
        return module


class _FragmentCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Fragment(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class Kernel:
    """A compiled function, or method of a `Struct`. Called from Python, it compiles on the spot."""

    def __init__(self, function: Any, **options: Any) -> None:
        update_wrapper(self, function)
        sources.add(inspect.getfile(function))
        options |= {"no_cpython_wrapper": True, "pipeline_class": _FragmentCompiler}
        self.function, self.fragment = function, njit(function, **_OPTIONS, **options)
        resolve = self.fragment.get_call_template
        # numba would compile a kernel again for each constant that it is called with.
        self.fragment.get_call_template = lambda arguments, keywords: resolve(
            tuple(types.unliteral(argument) for argument in arguments), keywords
        )
        self._numba_type_ = types.Dispatcher(self.fragment)

    @cached_property
    def _whole(self) -> Any:
        return njit(self.function, nogil=True, **_OPTIONS)

    def __call__(self, *arguments: Any) -> Any:
        return self._whole(*arguments)

    def __get__(self, instance: Any, owner: type) -> Any:
        return self if instance is None else MethodType(self, instance)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that other kernels call."""
    return cast(F, Kernel(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Compile a small kernel into each of its callers."""
    return cast(F, Kernel(function, forceinline=True))


def entry[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that the library calls from Python, and keep the result on disk.

    numba's cache watches the function's own file. A digest in its name makes it watch them all.
    """
    text = b"".join(Path(source).read_bytes() for source in sorted(sources))
    function.__qualname__ += f"_{zlib.crc32(text, HAS_AVX512):x}"
    return njit(function, cache=True, nogil=True, **_OPTIONS)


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
