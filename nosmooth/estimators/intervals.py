"""Split conformal prediction intervals, in standardised units."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nosmooth.data import Array

LEVELS = np.sort(np.append(np.arange(1, 101) / 100, [0.975, 0.995, 0.999]))


@dataclass(frozen=True, eq=False)
class Intervals:
    """Half-widths for each coverage in `LEVELS`.

    Parameters
    ----------
    spread : array of shape (level, channel)
        Quantiles of the training values' distance from their mean: all that is known without a
        model.
    widths : array of shape (case, level, channel)
        Quantiles of held-out errors. A case is a lead time, or a length of gap. NaN where there
        were too few errors to vouch for the level.
    """

    spread: Array
    widths: Array

    @classmethod
    def marginal(cls, y: Array) -> Self:
        """Start from standardised (row, channel) training values, with nothing calibrated."""
        distances = np.abs(y[:: y.size // 2**19 + 1])
        spread = np.nan_to_num(np.fmax.accumulate(_conformal(distances), axis=0))
        spread[-1] = np.fmax.reduce(distances, axis=0, initial=0)
        return cls(spread, np.empty((0, *spread.shape), np.float32))

    def calibrated(self, errors: list[Array], growth: float | None = None) -> Self:
        """Size each case from its (sample, channel) errors, in which NaN is unmeasured.

        With a `growth`, each case is at least that many times as wide as the one before.
        """
        widths = np.stack([_conformal(np.abs(case)) for case in errors])
        for case in range(1, len(widths) if growth else 0):
            widths[case] = np.maximum(widths[case], growth * np.nan_to_num(widths[case - 1]))
        return replace(self, widths=widths)

    def around(self, answer: Array, cases: Array, coverage: float) -> tuple[Array, Array]:
        """Return bounds for a (trajectory, time, channel) `answer` with (trajectory, time) `cases`.

        Where nothing was calibrated, they take in both the widest interval that was and the
        channel's own spread.
        """
        level = np.searchsorted(LEVELS, coverage - 1e-9)
        unknown = np.full_like(self.spread[:1], np.nan)
        width = np.concatenate([self.widths[:, level], unknown]).take(cases, axis=0, mode="clip")
        lower, upper = answer - width, answer + width
        if (uncalibrated := np.isnan(width)).any():
            widest = np.fmax.reduce(self.widths[:, : level + 1], axis=(0, 1), initial=0)
            np.minimum(answer - widest, -self.spread[level], out=lower, where=uncalibrated)
            np.maximum(answer + widest, self.spread[level], out=upper, where=uncalibrated)
        return lower, upper


def _conformal(scores: Array) -> Array:
    """Return the ⌈(n + 1) level⌉-th least of each channel's n scores; NaN if there is none."""
    ranked = np.sort(np.pad(scores, ((0, 1), (0, 0)), constant_values=np.nan), axis=0)
    counts = (~np.isnan(scores)).sum(axis=0)
    ranks = np.ceil((counts + 1) * LEVELS[:, None] - 1e-9).astype(int)
    return np.take_along_axis(ranked, ranks - 1, axis=0).astype(np.float32)
