"""Other people's methods on the six experiments, with the same data and test."""

from typing import Any

from benchmarks.delay_windows import DelayRegressor
from benchmarks.experiments import Run
from benchmarks.plain_transformer import PlainTransformerRegressor
from benchmarks.simulated import Data
from benchmarks.store import Store, Values
from nosmooth import registry

BUDGET = 120
PLUGINS = ["fno", "reservoir"]  # neuraloperator and reservoirpy, from plugins/
PEERS = ["plain-transformer", *PLUGINS, "ridge", "neighbours"]


def run_peer(peer: str, data: Data, budget: float) -> None:
    """Store a peer's test error. A plugin that does not offer the task is passed over."""
    if peer in PLUGINS and data.definition.task not in registry.architectures.resolve(peer).tasks:
        print(f"{peer} does not offer {data.definition.task}")
        return
    run = Run(data, peer, budget)

    def measure() -> Values:
        return run.fit_and_test(run.estimator() if peer in PLUGINS else _stand_alone(run))

    Store("peers").run(run.key, measure)


def _stand_alone(run: Run) -> Any:
    if run.architecture == "plain-transformer":
        return PlainTransformerRegressor(run.budget, run.data.seed)
    horizon = run.training_set[1].shape[1] if run.data.forecasts else None
    return DelayRegressor(run.architecture, horizon, run.budget, run.data.seed)
