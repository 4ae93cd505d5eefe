"""Simulate, fit, predict and score on a store several times the process's private memory.

python -m benchmarks.beyond_memory [--gigabytes 8]
"""

import math
import tempfile
from functools import partial
from typing import Any

import click

from benchmarks.__main__ import benchmark
from benchmarks.markdown import table
from benchmarks.measuring import publish, watch
from benchmarks.store import Store, Values, cache_folder
from nosmooth import SmoothingRegressor
from nosmooth.datasets import make_experiment

EXPERIMENT = "lorenz96-smoothing"  # the most bytes for each second of simulation
N_SAMPLES, N_CHANNELS = 2000, 40
STAGES = ("simulate", "fit", "predict", "score")
PREDICTED = 100  # trajectories: the answer is returned in memory


def measure(gigabytes: float, budget: float, scored: float) -> Values:
    """Run each stage on one store, which is deleted afterwards."""
    count = math.ceil(gigabytes * 1e9 / (4 * N_SAMPLES * N_CHANNELS))
    options = {"n_samples": N_SAMPLES, "burn_in": 10, "tolerance": 1e-5, "n_jobs": -1}
    model = SmoothingRegressor(max_time=budget, device="cpu", random_state=0)
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        simulate = partial(
            make_experiment, EXPERIMENT, count, random_state=0, path=folder, **options
        )
        values: dict[str, Any] = {"simulate": watch(simulate)}
        X, y = simulate()  # finds the store complete, and maps it
        rows = slice(math.ceil(scored * count))
        values["fit"] = watch(lambda: model.fit(X, y))
        values["predict"] = watch(lambda: model.predict(X[:PREDICTED]))
        values["score"] = watch(lambda: model.score(X[rows], y[rows]))
    store_mb = (X.nbytes + y.nbytes) / 1e6
    ratio = store_mb / max(stage["peak_mb"] for stage in values.values())
    return values | {"store_mb": store_mb, "ratio": ratio, "error": model.validation_error_}


@benchmark("beyond-memory")
@click.option("--gigabytes", default=8.0, help="The size of the store.")
@click.option("-b", "--budget", default=60.0, help="max_time of the fit.")
@click.option("--scored", default=0.1, help="The share of the store to score.")
def main(gigabytes: float, budget: float, scored: float, quick: bool) -> None:
    """Show the peak private memory of each stage beside the size of the store."""
    gigabytes, budget = (0.01, 2.0) if quick else (gigabytes, budget)
    key = {"gigabytes": gigabytes, "budget": budget, "scored": scored}
    values = Store("beyond-memory").run(key, partial(measure, **key))
    summary = (
        f"A store of {values['store_mb']:,.0f} MB, which is {values['ratio']:.2g} times the peak. "
        f"The fit's held-out error is {values['error']:.3g}. `predict` is given {PREDICTED} "
        f"trajectories, and `score` {scored:.0%} of the store.\n\n"
    )
    rows = [[stage, values[stage]["seconds"], round(values[stage]["peak_mb"])] for stage in STAGES]
    publish("beyond-memory", summary + table(["stage", "seconds", "peak private MB"], rows), quick)


if __name__ == "__main__":
    main()
