"""The error for input that cannot be scored."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """Bad data or settings. The message says what was found and how to fix it.

    >>> import aortaseg_metrics as am
    >>> try:
    ...     am.load_config(metrics="dcie")
    ... except am.InputError as error:
    ...     print(error)
    metrics holds 'dcie': there is no metric 'dcie'. Did you mean 'dice'?
    """


@contextmanager
def naming_case(case: str) -> Iterator[None]:
    """Put the case's name in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        error.args = (f"case {case}: {error}",)
        raise


def format_shape(shape: Sequence[int]) -> str:
    return "×".join(str(size) for size in shape)


def format_some(items: Sequence[object], limit: int = 12) -> str:
    """List the first items, and count the rest."""
    listed = ", ".join(str(item) for item in items[:limit])
    return listed if len(items) <= limit else f"{listed} and {len(items) - limit} more"


def format_mm(values: Iterable[float], separator: str = "×") -> str:
    return separator.join(f"{value + 0.0:.6g}" for value in values)
