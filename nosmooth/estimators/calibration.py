"""What calibrating a smoother and a forecaster share: a budget of time and a tally of errors."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

import numpy as np

from nosmooth.data import Array

Item = TypeVar("Item")


def within_budget(items: Iterable[Item], deadline: float) -> Iterator[list[Item]]:
    """Yield ever larger lists of `items` while there is time to handle them; always the first.

    What a prediction costs is unknown until one is made, and differs a millionfold.
    """
    items, count = iter(items), 1
    while count and (batch := list(islice(items, count))):
        started = time.monotonic()
        yield batch
        now = time.monotonic()
        affordable = 0.7 * (deadline - now) * len(batch) / max(now - started, 1e-6)
        count = int(np.clip(affordable, 0, min(4 * count, 32)))


class Errors:
    """Squared errors of standardised predictions, and of the training mean, by lead and channel."""

    def __init__(self, n_leads: int, n_channels: int) -> None:
        self.n_samples = 0
        self._sums = np.zeros((3, n_leads, n_channels))

    def add(self, truth: Array, guess: Array) -> None:
        """Count (sample, lead, channel) predictions. NaN in `truth` is unmeasured."""
        self.n_samples += len(truth)
        terms = (~np.isnan(truth), (guess - truth) ** 2, truth**2)
        self._sums += [np.nansum(term, axis=0, dtype=float) for term in terms]

    def normalized_rmse(self) -> tuple[float, float]:
        """Return the model's error and the mean's. Leads and channels count equally."""
        counts, *squares = self._sums
        if not (seen := counts > 0).any():
            return np.nan, np.nan
        model, mean = (float(np.sqrt(np.mean(total[seen] / counts[seen]))) for total in squares)
        return model, mean
