"""Time every public path at three sizes, and measure the speed targets.

python -m benchmarks.speed [PATTERN]
"""

import re
import time
import timeit
import warnings
from functools import cache, partial
from typing import Any

import click
import numpy as np
import torch

from benchmarks import workloads
from benchmarks.__main__ import benchmark
from benchmarks.experiments import DEFAULT
from benchmarks.markdown import number, table
from benchmarks.measuring import publish, watch
from benchmarks.plain_transformer import PlainTransformer
from benchmarks.store import Store, Values
from nosmooth import Forecaster, SmoothingRegressor, registry
from nosmooth.architectures import Problem
from nosmooth.data import Examples
from nosmooth.datasets import EXPERIMENTS, make_experiment
from nosmooth.systems import simulate
from nosmooth.training.loop import OPTIMIZERS
from nosmooth.training.losses import LOSSES, Criterion

SCALES = {"small": 0.1, "usual": 1, "large": 10}
TASKS = "smoothing", "forecasting"
REPEAT_BELOW = 0.5  # seconds: a shorter call is timed three times, and the least counts


def time_workload(workload: workloads.Workload, scales: dict[str, float]) -> Values:
    """Return the seconds and the growth of private memory at each scale, once warm."""
    workload(min(scales.values()))()
    values = {}
    for size, scale in scales.items():
        watched = watch(call := workload(scale))
        if watched["seconds"] < REPEAT_BELOW:
            watched["seconds"] = min(watched["seconds"], *timeit.repeat(call, number=1, repeat=2))
        values |= {size: watched["seconds"], f"{size}_mb": watched["growth_mb"]}
    return values


def best_time(call: workloads.Call, repeat: int = 3) -> float:
    return min(timeit.repeat(call, number=1, repeat=repeat))


@cache
def on_lorenz63(task: str) -> tuple[Any, Any, Any]:
    """Return the default as fitted on the paper's experiment, and a usual input with its answer."""
    name, count = f"lorenz63-{task}", workloads.TRAJECTORIES
    X, y = make_experiment(name, 11 * count, random_state=workloads.SEED)
    kind = SmoothingRegressor if task == "smoothing" else Forecaster
    model = kind(max_time=workloads.FIT_SECONDS, device="cpu", random_state=workloads.SEED)
    return model.fit(X[count:], y[count:]), X[:count], y[:count]


def one_prediction(task: str, _quick: bool) -> Values:
    model, X, _ = on_lorenz63(task)
    seconds = timeit.repeat(partial(model.predict, X[:1]), number=1, repeat=21)
    return {"ours": float(np.median(seconds))}


def predict_against_plain(task: str, quick: bool) -> Values:
    model, X, y = on_lorenz63(task)
    X, plain = X[: 10 if quick else None], PlainTransformer(X.shape[2], y.shape[2]).eval()
    with torch.inference_mode():
        batches = torch.tensor(X, dtype=torch.float32).split(16)
        theirs = best_time(lambda: [plain(batch) for batch in batches], 2)
    return {"ours": best_time(partial(model.predict, X)), "theirs": theirs}


def fit_against_bare_loop(max_steps: int | None, quick: bool) -> Values:
    """Time a whole `fit`, then as many steps of its own module, loss and optimiser.

    The bare loop's batches are drawn beforehand, and it neither validates nor calibrates.
    """
    X, y = workloads.trajectories(1)
    settings = {"max_steps": 3 if quick else max_steps, "batch_size": None}
    model = workloads.estimator("smoothing", DEFAULT, **settings)
    workloads.default("smoothing")  # pays for the imports
    ours = best_time(partial(model.fit, X, y), 1)

    network = model.architecture_
    examples = Examples.from_arrays(*((a - a.mean((0, 1))) / a.std((0, 1)) for a in (X, y)))
    recipe = network.choose_recipe(Problem(network.task_, examples, examples))
    rng, steps = np.random.default_rng(0), network.history_["step"][-1]
    batches = [network.sample(examples, recipe.batch_size, rng) for _ in range(steps)]
    batches = [[torch.as_tensor(part) for part in batch] for batch in batches]
    criterion = Criterion(LOSSES[recipe.loss])
    kind = OPTIMIZERS.get(recipe.optimizer, recipe.optimizer)
    optimizer = kind(network.module_.parameters(), lr=recipe.learning_rate)
    network.module_.train()
    threads = torch.get_num_threads()
    torch.set_num_threads(recipe.threads or threads)
    started = time.perf_counter()
    for batch in batches:
        optimizer.zero_grad()
        network.loss(batch, criterion).backward()
        optimizer.step()
    theirs = time.perf_counter() - started
    torch.set_num_threads(threads)
    return {"ours": ours, "theirs": theirs, "steps": steps}


def simulate_against_dopri5(experiment: str, count: int, n_samples: int, quick: bool) -> Values:
    """Time a batch by `simulate`, and by torchdiffeq at the loosest tolerance that is as accurate.

    Errors are against a run at the tightest tolerance, over a span too short for chaos to matter.
    """
    from torchdiffeq import odeint

    count, n_samples = (2, 3) if quick else (count, n_samples)
    system, dt = (
        registry.systems.resolve(EXPERIMENTS[experiment].system),
        EXPERIMENTS[experiment].dt,
    )
    starts = simulate(system, count, 1, random_state=workloads.SEED)[:, 0]
    ours = partial(simulate, system, n_samples=n_samples, dt=dt, initial_states=starts)
    truth, field = ours(tolerance=1e-12), torch_field(system)

    def error(states: Any) -> float:
        return float(np.linalg.norm(states - truth) / np.linalg.norm(truth))

    values = {"ours": best_time(ours), "our_error": error(ours())}
    for tolerance in 10.0 ** -np.arange(6, 13):
        times = dt * torch.arange(n_samples, dtype=torch.float64)
        started = time.perf_counter()
        with torch.inference_mode():
            states = odeint(field, torch.tensor(starts), times, rtol=tolerance, atol=tolerance)
        values |= {"theirs": time.perf_counter() - started}
        values |= {"their_error": error(states.transpose(0, 1).numpy())}
        if values["their_error"] <= values["our_error"]:
            break
    return values


def torch_field(system: Any) -> Any:
    """Return a system's equations as a user of torchdiffeq would write them."""

    def lorenz63(_: Any, u: Any) -> Any:
        x, y, z = u.unbind(1)
        slopes = system.sigma * (y - x), x * (system.rho - z) - y, x * y - system.beta * z
        return torch.stack(slopes, dim=1)

    def lorenz96(_: Any, u: Any) -> Any:
        return (u.roll(-1, 1) - u.roll(2, 1)) * u.roll(1, 1) - u + system.forcing

    if (name := registry.systems.name_of(system)) != "kuramoto-sivashinsky":
        return {"lorenz63": lorenz63, "lorenz96": lorenz96}[name]
    return lambda _, u: system.vector_field(u)


# Each comparison, with its target for their time over ours.
TARGETS = {
    **{
        f"`predict`, {task}, against the plain transformer": (
            partial(predict_against_plain, task),
            "≥ 20",
        )
        for task in TASKS
    },
    "`fit`, against a bare loop": (partial(fit_against_bare_loop, None), "≥ 0.91"),
    "`fit` of only 1,500 steps, likewise": (partial(fit_against_bare_loop, 1500), "≥ 0.91"),
    "simulating Lorenz-63, against dopri5": (
        partial(simulate_against_dopri5, "lorenz63-smoothing", 2000, 251),
        "≥ 10",
    ),
    "simulating Lorenz-96, against dopri5": (
        partial(simulate_against_dopri5, "lorenz96-smoothing", 256, 101),
        "≥ 10",
    ),
    "simulating KS, against dopri5": (
        partial(simulate_against_dopri5, "ks-smoothing", 64, 21),
        "≥ 10",
    ),
    **{
        f"`predict`, {task}, one Lorenz-63 trajectory": (
            partial(one_prediction, task),
            "under 10 ms",
        )
        for task in TASKS
    },
}


@benchmark("speed")
@click.argument("pattern", default="")
def main(pattern: str, quick: bool) -> None:
    """Time everything, or what matches the regular expression PATTERN."""
    warnings.simplefilter("ignore", UserWarning)  # a fit of a few steps has no skill, and says so
    if quick:
        workloads.FIT_SECONDS = 1.0
    store, targets, paths = Store("speed"), [], []
    for name, (compare, target) in TARGETS.items():
        if re.search(pattern, name):
            values = store.run({"work": name}, partial(compare, quick))
            ours, theirs = 1e3 * values["ours"], 1e3 * values.get("theirs", 0)
            targets.append([name, ours, theirs or "–", theirs / ours or "–", target])

    scales = dict.fromkeys(SCALES, 0.1) if quick else SCALES
    for name, workload in workloads.all_workloads().items():
        if re.search(pattern, name):
            values = store.run({"work": name}, partial(time_workload, workload, scales))
            cells = [f"{number(1e3 * values[s])} ms, {values[f'{s}_mb']:.0f} MB" for s in SCALES]
            paths.append([name, *cells, f"{values['large'] / values['usual']:.1f}"])

    rehearsal = quick or bool(pattern)
    publish(
        "speed-targets", table(["work", "ms", "peer's ms", "ratio", "target"], targets), rehearsal
    )
    publish("speed", table(["work", *SCALES, "large ÷ usual time"], paths), rehearsal)


if __name__ == "__main__":
    main()
