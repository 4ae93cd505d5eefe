"""Where on the attractor the rank condition holds for the paper's observations, and how well.

    python benchmarks/observability.py [--states 2000]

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


def singular_set(name: str, states: np.ndarray) -> None:
    """Print the order-1 verdict where observed neighbours of the hidden variables vanish."""
    experiment = EXPERIMENTS[name]
    for zeros in ([20], [38], [38, 1], [20, 22], [20, 22, 23]):
        moved = states.copy()
        moved[:, zeros] = 0
        result = rank_condition(experiment.system, experiment.observed, moved)
        where = ", ".join(f"u{i + 1}" for i in zeros)
        print(
            f"{name}, {where} = 0: satisfied at {result.satisfied.mean():.0%} of states,", end=" "
        )
        print(f"at orders {np.unique(result.order).tolist()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, default=2000)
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

    singular_set("lorenz96-smoothing", lorenz96[:few])
    for name in ("ks-smoothing", "ks-forecasting"):
        rest = rank_condition(EXPERIMENTS[name].system, EXPERIMENTS[name].observed, 0 * ks[0], 5)
        print(f"{name}, u = 0, order 5: {rest.verdict}, rank {rest.rank}")
    start = time.process_time()
    rank_condition("lorenz96", 0, lorenz96[0], order=10)
    print(f"Lorenz-96 at order 10, one state: {time.process_time() - start:.2f} s of CPU")


if __name__ == "__main__":
    main()
