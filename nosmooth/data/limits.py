"""Refuse a request that cannot fit in memory, before any of it is allocated."""

import os

DEFAULT_GIB = 8.0
VARIABLE = "NOSMOOTH_MEMORY_GIB"


def memory_limit() -> float:
    """Return the most bytes that one request may need: 8 GiB, or ``NOSMOOTH_MEMORY_GIB``."""
    return float(os.environ.get(VARIABLE, DEFAULT_GIB)) * 2**30


def check_memory(n_bytes: float, what: str, advice: str) -> None:
    """Raise `MemoryLimitError` if `what` needs more than `memory_limit`; `advice` is the remedy."""
    if n_bytes > memory_limit():
        raise MemoryLimitError(
            f"{what[:1].upper()}{what[1:]} needs {n_bytes / 2**30:,.1f} GiB of memory, and the "
            f"limit is {memory_limit() / 2**30:g} GiB. {advice[:1].upper()}{advice[1:].rstrip('.')}"
            f". To raise the limit, set the environment variable {VARIABLE}."
        )


class MemoryLimitError(MemoryError, ValueError):
    """A request needs more memory than the stated limit."""
