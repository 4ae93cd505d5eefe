"""The three measured data sets, split into the four tasks of docs/benchmarks.md."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.io import loadmat

from nosmooth.data import Array
from nosmooth.metrics import normalized_rmse

SILVERBOX_TRAIN = slice(40_650, 105_712)
SILVERBOX_TEST = slice(105_712, 127_400)
SILVERBOX_TRANSIENT = 200


@dataclass(frozen=True)
class Split:
    """A measured task. A forecasting task has a `horizon`, and no `y_train`.

    `y_test` is NaN in the rows that are not scored.
    """

    X_train: Any
    y_train: Any
    X_test: Any
    y_test: Any
    horizon: int | None = None
    budget: float = 120

    @property
    def reference(self) -> Any:
        """The training values of the output channels."""
        return self.X_train if self.horizon else self.y_train

    def error(self, y_pred: Any) -> float:
        """Return the RMSE in units of each output channel's training deviation."""
        return normalized_rmse(self.y_test, y_pred, self.reference)


def pendulum_smoothing(folder: Path) -> Split:
    """θ1 → θ2, dθ1, dθ2."""
    train, test = ([[p[:, :1] for p in s], [p[:, 1:] for p in s]] for s in _pendulum(folder))
    return Split(*train, *test)


def pendulum_forecasting(folder: Path) -> Split:
    """100 samples of θ1, θ2 → the next 100."""
    train, test = ([piece[:, :2] for piece in pieces] for pieces in _pendulum(folder))
    return Split(train, None, *forecast_windows(test, 100, 100), horizon=100)


def laser_forecasting(folder: Path) -> Split:
    """100 samples of intensity → the next 50."""
    intensity = np.load(folder / "santafe_laser.npy").astype(float)
    return Split(intensity[:8000], None, *forecast_windows([intensity[8000:]], 100, 50), horizon=50)


def silverbox_smoothing(folder: Path) -> Split:
    """The drive V1 → the response V2, in volts."""
    train, test = silverbox(folder)
    test[:SILVERBOX_TRANSIENT, 1] = np.nan
    return Split(train[:, :1], train[:, 1:], test[:, :1], test[:, 1:], budget=600)


TASKS: dict[str, Callable[[Path], Split]] = {
    "pendulum-smoothing": pendulum_smoothing,
    "pendulum-forecasting": pendulum_forecasting,
    "laser-forecasting": laser_forecasting,
    "silverbox-smoothing": silverbox_smoothing,
}


def silverbox(folder: Path) -> tuple[Array, Array]:
    """Return the training and test rows of V1 and V2."""
    volts = pd.read_csv(folder / "silverbox.csv", usecols=["V1", "V2"]).to_numpy(float)
    return volts[SILVERBOX_TRAIN].copy(), volts[SILVERBOX_TEST].copy()


def forecast_windows(
    records: list[Array], context: int, horizon: int, stride: int = 10
) -> tuple[Array, Array]:
    """Return the past and the future of every `stride`-th start in each record."""
    views = [sliding_window_view(r, context + horizon, axis=0)[::stride] for r in records]
    windows = np.concatenate(views).transpose(0, 2, 1)
    return windows[:, :context], windows[:, context:]


def _pendulum(folder: Path) -> tuple[list[Array], list[Array]]:
    """Return the training and test pieces at every 10th sample: θ1, θ2, dθ1, dθ2."""
    cells = loadmat(folder / "double_pendulum.mat")
    pieces = [piece.T[::10] for name in ("Y_id", "Y_vad") for piece in cells[name].ravel()]
    return [piece for i, piece in enumerate(pieces) if i % 5 != 2], pieces[2::5]
