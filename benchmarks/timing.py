"""Measuring, and printing Markdown rows."""

import time
from collections.abc import Callable
from typing import Any

_SECONDS_PER_TIMING = 1.5
_MOST_REPEATS = 30


def timed(action: Callable[[], Any], fewest: int = 1) -> tuple[float, Any]:
    """The best of as many runs as fit in a short while, and the result. What is slow runs once."""
    seconds: list[float] = []
    while len(seconds) < fewest or (sum(seconds) < _SECONDS_PER_TIMING and len(seconds) < _MOST_REPEATS):
        start = time.perf_counter()
        result = action()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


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
