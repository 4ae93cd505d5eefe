"""Measure a call's time and private memory, and publish a table of results."""

import ctypes
import gc
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click
import psutil

from benchmarks.store import ROOT, Values

SAMPLING_SECONDS = 0.005


def private_megabytes(process: psutil.Process) -> float:
    """Return resident memory less the pages of mapped files, which the system can drop (Linux)."""
    with suppress(psutil.NoSuchProcess):
        memory = process.memory_info()
        return (memory.rss - getattr(memory, "shared", 0)) / 1e6
    return 0.0


def watch(call: Callable[[], Any]) -> Values:
    """Return a call's wall `seconds`, and the `peak_mb` and `growth_mb` of private memory.

    Processes that the call starts count too.
    """
    gc.collect()
    with suppress(OSError, AttributeError):  # memory that glibc holds on to would hide the growth
        ctypes.CDLL(None).malloc_trim(0)
    process, done = psutil.Process(), threading.Event()
    older = set(process.children())
    readings = [private_megabytes(process)]

    def sample() -> None:
        children: set[psutil.Process] = set()
        while not done.wait(SAMPLING_SECONDS):
            if len(readings) % 40 == 0:  # listing them is slow
                children = set(process.children()) - older
            readings.append(sum(map(private_megabytes, [process, *children])))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        started = time.perf_counter()
        _result = call()  # kept until the last reading
        seconds = time.perf_counter() - started
    finally:
        done.set()
        sampler.join()
    peak = max(*readings, private_megabytes(process))
    return {"seconds": seconds, "peak_mb": peak, "growth_mb": peak - readings[0]}


def publish(name: str, markdown: str, quick: bool) -> None:
    """Print a table and, unless this is a rehearsal, write it where the docs include it."""
    click.echo(f"\n{markdown}")
    if not quick:
        (ROOT / "docs" / "results" / f"{name}.md").write_text(markdown, "utf-8")
