"""Run independent measurements in turn, or side by side on a Dask cluster."""

import os
from collections.abc import Callable, Iterable
from typing import Any

import joblib


def run_each(calls: Iterable[Callable[[], Any]], scheduler: str | None) -> None:
    """Make the calls here, or on the workers of a `scheduler`, which share this file system."""
    if scheduler is None:
        for call in calls:
            call()
        return
    from distributed import Client

    settings = {name: value for name, value in os.environ.items() if name.startswith("NOSMOOTH_")}
    with Client(scheduler), joblib.parallel_config("dask"):
        tasks = (joblib.delayed(_run)(call, settings) for call in calls)
        joblib.Parallel(n_jobs=-1, batch_size=1)(tasks)


def _run(call: Callable[[], Any], settings: dict[str, str]) -> None:
    for name in [name for name in os.environ if name.startswith("NOSMOOTH_")]:
        del os.environ[name]  # left by an earlier command, such as a rehearsal
    os.environ.update(settings)
    with joblib.parallel_config("sequential"):  # the other workers are being timed
        call()
