"""Choose how cautiously the rollout branch composes, by the statistics of its rollouts."""

from collections.abc import Callable

import numpy as np

from nosmooth.architectures.problem import Problem
from nosmooth.architectures.window import Window
from nosmooth.data import Array
from nosmooth.metrics import wasserstein_distance

USUAL, OTHERS = 2.0, (1.0, 2.5, 3.0)
N_ROLLOUTS, STEPS, TRANSIENT = 48, 1000, 200
MOST_CHANNELS = 32  # that are compared


def choose_caution(
    problem: Problem, context: int, forecast: Callable[[float, Array, Array], Array]
) -> float:
    """Return the caution whose rollouts' values and increments are most like the training data's.

    A loss over a few steps says little about these, and they differ from one fit to the next.
    """
    rng, every = np.random.default_rng(problem.seed), -(-problem.task.n_outputs // MOST_CHANNELS)
    past = Window(context, 1, context).draw(problem.train, N_ROLLOUTS, rng)[0]
    pairs = Window(2, 2, 0).draw(problem.train, 20_000, rng)[0][..., ::every]

    def distance(caution: float) -> float:
        y = forecast(caution, past, np.empty((len(past), STEPS, 0), np.float32))
        y = y[:, TRANSIENT:, ::every]
        views = (pairs[:, 0], y[:, ::4]), (pairs[:, 1] - pairs[:, 0], np.diff(y, axis=1)[:, ::4])
        values, increments = (wasserstein_distance(*view, pooled=True) for view in views)
        # Increments are never as true as values. In a sum, they would hide a drift of the values.
        return max(values, increments / 2)

    # Short rollouts give noisy distances, so another must be clearly better.
    distances = {USUAL: distance(USUAL) * 0.85} | {other: distance(other) for other in OTHERS}
    return min(distances, key=distances.__getitem__)
