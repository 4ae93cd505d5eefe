"""Where on the attractor the rank condition holds for the paper's observations, and how well.

    python benchmarks/observability.py [--states 1000]

The paper leaves this open for Lorenz-96 and Kuramoto–Sivashinsky, in item 1 of its section 5.
Kuramoto–Sivashinsky gets a twentieth of the states.
"""

import argparse
import time

import numpy as np

from nosmooth.datasets import EXPERIMENTS
from nosmooth.observability import rank_condition
from nosmooth.systems import simulate


def survey(label: str, system: object, observed: object, states: np.ndarray) -> None:
    """Print the least order that suffices, then the conditioning there and one order higher."""
    least = int(np.median(rank_condition(system, observed, states[:9]).order))
    for order in (least, least + 1):
        result = rank_condition(system, observed, states, order)
        quantiles = np.quantile(result.conditioning, [0.5, 0.05, 0])
        cells = [label, order, f"{result.satisfied.sum()} of {len(states)}"]
        print("|", " | ".join(map(str, cells + [f"{q:.1e}" for q in quantiles])), "|", flush=True)


def singular_sets(states: np.ndarray) -> None:
    """Move states onto sets where order 1 must fail for Lorenz-96, and print what suffices."""
    smoothing, forecasting = states.copy(), states.copy()
    smoothing[:, 19], smoothing[:, 23] = 0, states[:, 20]  # u20 = 0 and u24 = u21
    forecasting[:, [1, 4]], forecasting[:, 5] = 0, states[:, 2]  # u2 = u5 = 0 and u6 = u3
    for name, moved in (("lorenz96-smoothing", smoothing), ("lorenz96-forecasting", forecasting)):
        result = rank_condition("lorenz96", EXPERIMENTS[name].observed, moved)
        orders = np.unique(result.order).tolist()
        print(f"{name}, singular set: {result.satisfied.sum()} of {len(moved)}, orders {orders}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, default=1000)
    count = parser.parse_args().states
    few = max(2, count // 20)
    lorenz96 = simulate("lorenz96", count, 1, random_state=0)[:, 0]
    ks = simulate("kuramoto-sivashinsky", few, 1, random_state=0)[:, 0]

    print("| observation | order | satisfied | conditioning: median | 5% | least |")
    print("|---" * 6 + "|")
    for name, experiment in EXPERIMENTS.items():
        if not name.startswith("lorenz63"):
            states = ks if name.startswith("ks") else lorenz96
            survey(name, experiment.system, experiment.observed, states)
    survey("Lorenz-96, u1 alone", "lorenz96", 0, lorenz96[:few])

    singular_sets(lorenz96[:few])
    for name in ("ks-smoothing", "ks-forecasting"):
        rest = rank_condition(EXPERIMENTS[name].system, EXPERIMENTS[name].observed, 0 * ks[0], 5)
        print(f"{name}, u = 0, order 5: {rest.verdict}, rank {rest.rank}")
    start = time.process_time()
    rank_condition("lorenz96", 0, lorenz96[0], order=10)
    print(f"Lorenz-96 at order 10, one state: {time.process_time() - start:.2f} s of CPU")


if __name__ == "__main__":
    main()
