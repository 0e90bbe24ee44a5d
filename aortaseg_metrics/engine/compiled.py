"""How kernels are compiled: on first use, without the GIL, and cached on disk."""

import functools
import gc
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils, event
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function with Numba."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    try:
        compiled.enable_caching()
    except RuntimeError:
        # Neither the package's folder nor the user's cache is writable.
        _uncached.append(function.__name__)
    return cast(Function, compiled)


_uncached: list[str] = []

variable = cast(Callable[[Any], int], np.int64)
"""In a kernel, a 64-bit integer. A kernel that is handed a constant would be compiled once more for that value."""


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """In a kernel, start loading `array[index]` into the processor's cache. An index past the end is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        pointer, integer = cgutils.voidptr_t, cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [pointer, integer, integer, integer])
        address = builder.bitcast(builder.gep(data, [arguments[1]]), pointer)
        to_read, every_level, as_data = integer(0), integer(3), integer(1)
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [address, to_read, every_level, as_data])

    return numba.void(array, index), generate


@functools.cache
def _announce_compiling() -> None:
    later = "set NUMBA_CACHE_DIR to a writable folder to keep them" if _uncached else "later runs reuse them"
    print(f"aortaseg-metrics: compiling kernels, which takes some seconds; {later}.", file=sys.stderr)


class _CompileListener(event.Listener):  # type: ignore[misc]
    """It announces compiling, and meanwhile pauses the garbage collector, which would take a tenth of the time."""

    _paused_for: Any = None

    def on_start(self, started: Any) -> None:
        if str(started.data["dispatcher"].py_func.__module__).startswith("aortaseg_metrics."):
            _announce_compiling()
            if gc.isenabled():
                gc.disable()
                self._paused_for = started.data["dispatcher"]

    def on_end(self, ended: Any) -> None:
        if ended.data["dispatcher"] is self._paused_for:
            self._paused_for = None
            gc.enable()


event.register("numba:compile", _CompileListener())
