"""Cache what is derived from a reference alone, so that it is computed once however many epochs see it."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")

# A whole CT takes about 3 MB.
MAX_BYTES = 1 << 30
# Random patches never come back, so their number is bounded too.
MAX_ENTRIES = 1024


class ReferenceCache:
    """A thread-safe cache, keyed by content, that evicts the least recently used entries."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()
        self.nbytes = 0

    def get(self, key: Hashable, compute: Callable[[], Value], nbytes: Callable[[Value], int]) -> Value:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                known: Value = self._entries[key][0]
                return known
        value = compute()
        size = nbytes(value)
        # Finding nothing is quick, and keeping it would push out what is costly.
        if size:
            with self._lock:
                self.nbytes += size - self._entries.get(key, (None, 0))[1]
                self._entries[key] = value, size
                while self.nbytes > MAX_BYTES or len(self._entries) > MAX_ENTRIES:
                    self.nbytes -= self._entries.popitem(last=False)[1][1]
        return value


references = ReferenceCache()

if hasattr(os, "register_at_fork"):
    # Another thread may hold the lock at the moment of the fork.
    os.register_at_fork(after_in_child=references.clear)
