"""Everything that needs a GPU, in one command of about eight minutes.

python -m benchmarks.gpu
python -m benchmarks.gpu --device cpu --quick   # a rehearsal
"""

import subprocess
import sys
import time
from functools import partial

import click
import torch

from benchmarks.__main__ import benchmark
from benchmarks.experiments import DEFAULT, PAPER_RECIPE, Run
from benchmarks.markdown import budget_of, table
from benchmarks.measuring import publish
from benchmarks.plain_transformer import PlainTransformer
from benchmarks.simulated import TRAINING_TRAJECTORIES, Data
from benchmarks.store import ROOT, Store, Values
from nosmooth import SmoothingRegressor
from nosmooth.architectures import Transformer
from nosmooth.datasets import EXPERIMENTS

PAPER_EXPERIMENT = "lorenz63-smoothing"
DEFAULT_BUDGET, PAPER_BUDGET = 30.0, 150.0


def run_tests() -> Values:
    """Run the tests that are marked `gpu`, and stop the benchmark if one fails."""
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "tests/test_gpu.py"]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if finished.returncode:
        raise click.ClickException(f"The GPU tests failed:\n{finished.stdout}{finished.stderr}")
    return {"summary": finished.stdout.splitlines()[-1]}


def time_steps(device: str, steps: int, batch: int) -> Values:
    """Time a training step of `transformer`, and of the same model in plain eager torch.

    The first half of the steps warm each up. Ours is timed inside `fit`, with its batching.
    """
    X, y = Data(PAPER_EXPERIMENT, 100).training_set()
    ours = SmoothingRegressor(
        Transformer(size="paper"), max_steps=steps, batch_size=batch, device=device, random_state=0
    )
    history = ours.fit(X, y).architecture_.history_
    step, seconds = [0, *history["step"]], [0, *history["seconds"]]
    warm = max(row for row, count in enumerate(step) if count <= steps // 2)
    our_step = (seconds[-1] - seconds[warm]) / (step[-1] - step[warm])

    module = PlainTransformer(X.shape[2], y.shape[2]).to(device)
    optimizer = torch.optim.Adam(module.parameters(), lr=1e-4)
    inputs, target = (torch.tensor(a[:batch], dtype=torch.float32, device=device) for a in (X, y))
    for _ in range(2):
        started = time.perf_counter()
        for _ in range(steps // 2):
            optimizer.zero_grad()
            error = (module(inputs) - target).flatten(1).norm(dim=1)
            loss = (error / target.flatten(1).norm(dim=1)).mean()
            loss.backward()
            optimizer.step()
        loss.item()  # waits for the device
        plain_step = (time.perf_counter() - started) / (steps // 2)
    return {"ours_ms": 1e3 * our_step, "plain_ms": 1e3 * plain_step, "ratio": plain_step / our_step}


@benchmark("gpu")
@click.option("--device", default="cuda")
def main(device: str, quick: bool) -> None:
    """Test, time a training step, and fit the default and the paper's model on one device."""
    if device.startswith("cuda") and not torch.cuda.is_available():
        raise click.ClickException("torch finds no GPU. To rehearse, add --device cpu --quick.")
    store = Store("gpu")
    where = {"device": torch.cuda.get_device_name(device) if device != "cpu" else device}
    tests = store.run(where | {"work": "tests"}, run_tests)
    steps, batch = (2, 2) if quick else (400, 16)
    step = store.run(where | {"work": "step"}, partial(time_steps, device, steps, batch))

    fits = [(name, DEFAULT, TRAINING_TRAJECTORIES[name], DEFAULT_BUDGET) for name in EXPERIMENTS]
    paper_size = EXPERIMENTS[PAPER_EXPERIMENT].paper_trajectories
    rows = []
    for name, model, size, budget in [
        *fits,
        (PAPER_EXPERIMENT, PAPER_RECIPE, paper_size, PAPER_BUDGET),
    ]:
        data = Data(name, 12, test=2) if quick else Data(name, size)
        run = Run(data, model, budget, {"device": device} | ({"max_steps": 1} if quick else {}))
        values = store.run(where | run.key, partial(run.fit_and_test, run.estimator()))
        rows.append([name, model, budget_of(budget), data.definition.paper_error, values["mean"]])

    summary = (
        f"On {where['device']}. Tests: {tests['summary']}. A training step of `transformer` takes "
        f"{step['ours_ms']:.3g} ms, and the plain model's {step['plain_ms']:.3g} ms: a ratio of "
        f"{step['ratio']:.2f}, where the target is 2.\n\n"
    )
    errors = table(["experiment", "model", "budget", "paper", "error"], rows)
    publish("gpu", summary + errors, quick or device == "cpu")


if __name__ == "__main__":
    main()
