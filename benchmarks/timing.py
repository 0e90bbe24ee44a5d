"""Measuring, and printing Markdown rows."""

import multiprocessing
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

_SECONDS_PER_TIMING = 1.5


def timed(action: Callable[[], Any], fewest: int = 1) -> tuple[float, Any]:
    """The best of as many runs as fit in a short while, and the result. What is slow runs once."""
    seconds: list[float] = []
    while len(seconds) < fewest or sum(seconds) < _SECONDS_PER_TIMING:
        start = time.perf_counter()
        result = action()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def timed_within(limit_seconds: float, action: Callable[[], Any]) -> tuple[float, Any] | None:
    """As `timed`, but in a process of its own that is ended after the limit, which gives None."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_send_timing, args=(action, sender))
    process.start()
    sender.close()  # A process that dies then raises here, and does not pass for a slow one.
    try:
        receiver.recv()
        return receiver.recv() if receiver.poll(limit_seconds) else None
    finally:
        process.kill()
        process.join()


def _send_timing(action: Callable[[], Any], sender: Connection) -> None:
    sender.send("The imports are done.")
    sender.send(timed(action))


def seconds_of(action: Callable[[], Any]) -> float:
    """After a first run that compiles and fills caches."""
    action()
    return timed(action, fewest=3)[0]


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f}"


def heading(*columns: str) -> None:
    print()
    row(*columns)
    print("|" + "---|" * len(columns))


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def verdict(target: str, met: bool) -> str:
    return target if met else f"{target}, **missed**"
