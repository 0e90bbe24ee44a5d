"""Parallel maps for kernels that release the GIL.

Numba's own threading layers clash with forked data loaders and with calls from several threads.
"""

import functools
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from numba.core.compiler_lock import global_compiler_lock

from .pool import Pool

Item = TypeVar("Item")
Result = TypeVar("Result")

# The work is bound by memory bandwidth, which a few threads use up.
MAX_THREADS = 8
_MOST_HELD = 1 << 22

PARSER_LOCK = global_compiler_lock
"""Held while NumPy reads an .npz file. It parses each header as Python, as Numba does its kernels, and on Python 3.11
two threads that parse at once can fail with a SystemError."""


def thread_count() -> int:
    """The cores this process may use, within the limit set for torch or OpenMP."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if torch_threads := getattr(sys.modules.get("torch"), "get_num_threads", None):
        cores = min(cores, torch_threads())
    elif (limit := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        cores = min(cores, int(limit))
    return max(1, min(cores, MAX_THREADS))


@functools.cache
def _pool() -> Pool:
    return Pool(MAX_THREADS - 1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item], *, worthwhile: bool = True) -> list[Result]:
    """Results in the order of the items. Calls may nest: the caller works too, and never waits for a free thread."""
    threads = thread_count() if worthwhile and len(items) > 1 else 1
    return _map_while(function, items, threads, lambda: True) if threads > 1 else list(map(function, items))


def parallel_stream(
    function: Callable[[Item], Result], items: Sequence[Item], size_of: Callable[[Result], int]
) -> Iterator[Result]:
    """As `parallel_map`, for results that may be too large to hold all at once. Sizes are in numbers of 8 bytes."""
    threads, done, held = thread_count(), 0, 0

    def counted(item: Item) -> Result:
        nonlocal held
        size = size_of(result := function(item))
        held += size
        return result

    def has_room() -> bool:
        return held < _MOST_HELD

    while done < len(items):
        results = deque(_map_while(counted, items[done:], threads, has_room))
        done, held = done + len(results), 0
        while results:
            yield results.popleft()


def _map_while(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int, goes_on: Callable[[], bool]
) -> list[Result]:
    """The results of the first items, as far as they were begun while `goes_on()`."""
    waiting = deque(enumerate(items))
    results: dict[int, Result] = {}
    errors: dict[int, Exception] = {}

    def work() -> None:
        while not errors and goes_on():
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            try:
                results[index] = function(item)
            except Exception as error:
                errors[index] = error

    pool = _pool()
    offers = pool.offer(work, min(threads, len(items)) - 1, threads)
    try:
        work()
    finally:
        waiting.clear()
        pool.withdraw(offers)
    if errors:
        try:
            raise errors[min(errors)]
        finally:
            errors.clear()  # An error's traceback holds this dict, and the cycle would keep the caller's arrays alive.
    return [results[index] for index in range(len(results))]


def spans(length: int, step: int, first: int = 0) -> list[slice]:
    """Cut `range(first, length)` into pieces of at most `step`."""
    return [slice(start, min(start + step, length)) for start in range(first, length, step)]
