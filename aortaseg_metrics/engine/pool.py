"""Helper threads that run only on free cores. More would take turns with each other, and hold up the longest task."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor


class Pool:
    """A caller offers its work, works on it too, and then withdraws the offers that nobody took."""

    def __init__(self, size: int) -> None:
        self._executor = ThreadPoolExecutor(size, thread_name_prefix="aortaseg")
        self._lock = threading.Lock()
        self._offers: dict[Future[None], Callable[[], None]] = {}
        self._cores = 1
        # Helpers, less the callers that wait for one and so lend their core.
        self._busy = 0

    def offer(self, work: Callable[[], None], count: int, cores: int) -> list[Future[None]]:
        """To `count` helpers. One of the `cores` is the caller's own."""
        offers: list[Future[None]] = [Future() for _ in range(count)]
        with self._lock:
            self._cores = cores
            self._offers.update(dict.fromkeys(offers, work))
            self._start_helpers()
        return offers

    def withdraw(self, offers: list[Future[None]]) -> None:
        """Returns when those that were taken are done."""
        with self._lock:
            taken = [offer for offer in offers if not self._offers.pop(offer, None)]
            if lends := not all(offer.done() for offer in taken):
                self._busy -= 1
                self._start_helpers()
        try:
            for offer in taken:
                offer.result()
        finally:
            with self._lock:
                self._busy += lends

    def _start_helpers(self) -> None:
        for _ in range(min(len(self._offers), self._cores - 1 - self._busy)):
            self._executor.submit(self._help)
            self._busy += 1

    def _help(self) -> None:
        while True:
            with self._lock:
                if not self._offers or self._busy >= self._cores:
                    self._busy -= 1
                    return
                work = self._offers.pop(offer := next(iter(self._offers)))
            try:
                try:
                    work()
                finally:
                    del work  # It may hold the caller's arrays, which must be free once the caller goes on.
                offer.set_result(None)
            except BaseException as error:
                offer.set_exception(error)
