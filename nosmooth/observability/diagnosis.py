"""Judge from data alone whether observed channels determine hidden ones."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nosmooth.data import Array, Examples
from nosmooth.data.containers import read
from nosmooth.data.parts import pair
from nosmooth.data.preparation import Preparation, learn_channels
from nosmooth.data.reports import Report
from nosmooth.data.times import Clock
from nosmooth.observability.regression import Fit, regress

DETERMINED, NOT_DETERMINED, TOO_LITTLE = "determined", "not determined", "too little evidence"
MOST_VALUES = 2**23  # read from the data
MOST_TRAINING_ROWS, MOST_TEST_ROWS = 20_000, 1500
LEAST_TIMESCALES = 50  # of data, for any verdict
REACHES = (0.5, 2, 6)  # of the windows to either side, in timescales
# Shares of a hidden channel's variance that are left unexplained:
NEGLIGIBLE, SMALL = 0.001, 0.02
CLOSE = 0.03  # the squared distance to an analog, relative to that between any two windows


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """The result of `diagnose`, with one entry for each hidden channel.

    Attributes
    ----------
    channels : list
        Their names, or their positions.
    variance_explained : float array
        R² on held-out data, of quick regressions on windows of X. A trained model may do better.
        NaN if there is too little data to hold any out.
    verdict : str array
        "determined", "not determined" or "too little evidence".
    """

    channels: list[Hashable]
    variance_explained: Array
    verdict: Array

    @property
    def observable(self) -> Array:
        """Whether each channel is shown to be determined."""
        return self.verdict == DETERMINED

    def to_frame(self) -> pd.DataFrame:
        """Return a table with one row a channel."""
        columns = {"variance_explained": self.variance_explained, "verdict": self.verdict}
        return pd.DataFrame(columns, pd.Index(self.channels, name="channel"))

    def __repr__(self) -> str:
        return self.to_frame().to_string(float_format="{:.4f}".format)


def diagnose(X: Any, y: Any, *, random_state: Any = 0) -> Diagnosis:
    """Tell, in seconds and with no model of the system, whether X determines each channel of y.

    A channel is determined if windows of X explain nearly all of it on held-out data, and far
    more than correlation with X does. It is not determined if stretches of X that nearly repeat
    come with different values of it, and neither more data nor a wider window helps. In any
    other case there is too little evidence, as is usual for a system of high dimension.

    Parameters
    ----------
    X, y : containers
        Observed and hidden channels, as for `nosmooth.SmoothingRegressor.fit`.
    random_state : int or Generator
        Chooses the rows that are used, when there are many.

    Returns
    -------
    Diagnosis

    Examples
    --------
    >>> from nosmooth.datasets import make_smoothing
    >>> diagnose(*make_smoothing("lorenz63", "z", random_state=0)).verdict.tolist()
    ['not determined', 'not determined']
    """
    generator = np.random.default_rng(random_state)
    examples, channels = sample(X, y, generator)
    return Diagnosis(channels, *judge(examples, generator))


def sample(X: Any, y: Any, generator: np.random.Generator) -> tuple[Examples, list[Hashable]]:
    """Read enough of X and y onto one grid, as a fit does. Return that, and y's channel names."""
    xs, ys = read(X, "X"), read(y, "y")
    parts = [c for p in pair(Clock.learn(xs, None), xs, ys, follows=False) for c in p.chunks()]
    parts = [parts[i] for i in generator.permutation(len(parts))]
    parts = parts[: 1 + np.searchsorted(np.cumsum([part.size for part in parts]), MOST_VALUES)]
    for number, part in enumerate(parts):
        if part.size > 2 * MOST_VALUES:  # one long record
            stop = part.steps[len(part.steps) * MOST_VALUES // part.size]
            parts[number] = replace(part, span=(-np.inf, stop))
    (inputs, x_habits), (outputs, y_habits) = learn_channels(parts, generator, joined=False)
    habits, report = [x_habits, y_habits], Report()
    preparation = Preparation(inputs, outputs, habits, None, forecasts=False, causal=False)
    examples = preparation.examples(parts, report)
    report.warn("Those values are left out.")
    return examples, [ys[0].name(channel) for channel in range(ys[0].shape[2])]


def judge(examples: Examples, generator: np.random.Generator) -> tuple[Array, Array]:
    """Return the variance explained and the verdict, for each channel of `examples.y`."""
    x, y = examples.x, examples.y
    measured = ~np.isnan(y)
    is_complete = np.asarray(measured.all(axis=1))
    if is_complete.sum() < min(measured.sum(axis=0).max() / 2, MOST_TRAINING_ROWS):
        # The channels are seldom measured together, so they need different rows.
        halves = [judge(replace(examples, y=half), generator) for half in np.array_split(y, 2, 1)]
        explained, verdict = map(np.concatenate, zip(*halves, strict=True))
        return explained, verdict

    timescale = examples.timescale if len(x) else 1.0
    longest = int(np.median(np.repeat(examples.lengths, examples.lengths))) // 3 if len(x) else 0
    reaches = sorted({min(round(r), longest) for r in (2, *np.multiply(REACHES, timescale))})
    centres = examples.starts(2 * reaches[-1] + 1) + reaches[-1]
    centres = centres[is_complete[centres]]
    # Nearer rows than this would be each other's only neighbours.
    centres = centres[np.unique(centres // max(1, timescale // 8), return_index=True)[1]]
    train, test = _split(centres, reaches[-1], generator)
    if min(len(train), len(test)) < 20:
        return np.full(y.shape[1], np.nan), np.full(y.shape[1], TOO_LITTLE)

    fits = [regress(x, y, train, test, reach) for reach in reaches]
    is_constant = np.ptp(y[centres], axis=0) == 0
    variance = np.where(is_constant, np.inf, y[centres].var(axis=0, dtype=float))
    unexplained = _least_error(fits) / variance
    left_by_correlation = regress(x, y, train, test, 0).linear_error / variance
    is_determined = unexplained <= np.clip(left_by_correlation / 10, NEGLIGIBLE, SMALL)

    is_ambiguous = np.zeros_like(is_determined)
    widest = fits[-1]
    is_wide = reaches[-1] > max(2, 2 * timescale)
    has_analogs = is_wide and np.quantile(widest.distances, 0.75) <= CLOSE
    if has_analogs and not is_determined.all():
        is_near = widest.distances <= np.median(widest.distances)
        quarter = [regress(x, y, train[: len(train) // 4], test, reach) for reach in reaches]
        is_ambiguous = _least_error(fits, is_near) / variance > unexplained / 2
        is_ambiguous &= _least_error(quarter) / variance < 1.3 * unexplained
        # The cause may lie beyond the window, if widening it helped or the channel outlasts it.
        is_ambiguous &= _least_error(fits[:-1]) / variance < 1.3 * unexplained
        for channel in np.flatnonzero(is_ambiguous):
            own = replace(examples, x=np.nan_to_num(y[:, [channel]]))
            is_ambiguous[channel] = own.timescale <= reaches[-1]

    slowest = max(timescale, replace(examples, x=np.nan_to_num(y)).timescale)
    is_enough = len(np.unique(centres // slowest)) >= LEAST_TIMESCALES
    cases = [is_enough & is_determined, is_enough & is_ambiguous]
    return 1 - unexplained, np.select(cases, [DETERMINED, NOT_DETERMINED], TOO_LITTLE)


def _split(centres: Array, reach: int, generator: np.random.Generator) -> tuple[Array, Array]:
    """Hold out every fourth of 16 stretches. No training window overlaps a held-out one."""
    is_test = np.arange(len(centres)) * 16 // max(len(centres), 1) % 4 == 2
    train, test = centres[~is_test], centres[is_test]
    first = np.searchsorted(test, train - 2 * reach)
    overlaps = first < np.searchsorted(test, train + 2 * reach, "right")
    train = np.sort(generator.permutation(train[~overlaps])[:MOST_TRAINING_ROWS])
    return train, generator.permutation(test)[:MOST_TEST_ROWS]


def _least_error(fits: list[Fit], rows: Any = slice(None)) -> Array:
    return np.min([fit.errors[rows].mean(axis=0) for fit in fits], axis=0)
