"""How kernels are compiled: on first use, without the GIL, and cached on disk."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function with Numba."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    try:
        compiled.enable_caching()
    except RuntimeError:
        # Neither the package's folder nor the user's cache is writable.
        _uncached.append(function.__name__)
    return cast(Function, compiled)


_uncached: list[str] = []


@functools.cache
def _announce_compiling() -> None:
    later = "set NUMBA_CACHE_DIR to a writable folder to keep them" if _uncached else "later runs reuse them"
    print(f"aortaseg-metrics: compiling kernels, which takes some seconds; {later}.", file=sys.stderr)


class _CompileListener(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("aortaseg_metrics."):
            _announce_compiling()

    def on_end(self, ended: Any) -> None:
        """Numba requires this hook."""


event.register("numba:compile", _CompileListener())
