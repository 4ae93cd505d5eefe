"""Fit architectures on one part of a file, and judge them all on the same other part."""

import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sklearn.base import clone

from nosmooth import Forecaster, SmoothingRegressor
from nosmooth.cli import options, records
from nosmooth.data.files import Data
from nosmooth.metrics import normalized_rmse, r2


class Trial:
    """The data, split and estimator settings that the options of `fit` and `compare` describe."""

    def __init__(
        self,
        path: Path,
        reading: dict[str, Any],
        *,
        observed: list[str] | None,
        hidden: list[str] | None,
        exogenous: list[str] | None,
        test_size: float,
        seed: int,
        **parameters: Any,
    ) -> None:
        columns = observed and list(dict.fromkeys([*observed, *(hidden or exogenous or ())]))
        data = records.read(path, columns, reading)
        self.hidden = hidden
        self.inputs = [name for name in records.channels(data) if name not in (hidden or ())]
        self.train, self.test, self.held_out = (
            records.hold_out(data, test_size) if test_size else (data, data, "")
        )
        parameters |= {"exogenous": exogenous, "random_state": seed}
        given = {name: value for name, value in parameters.items() if value is not None}
        self.template = (SmoothingRegressor if hidden else Forecaster)(**given)
        self.rows: list[tuple[str, float, float, str]] = []
        self._seconds = 0.0

    def estimator(self, architecture: str, settings: Iterable[tuple[str, Any]] = ()) -> Any:
        """Return an unfitted estimator. A setting that is none of its own is the architecture's."""
        estimator = clone(self.template).set_params(architecture=architecture)
        own = estimator.get_params(deep=False)
        nested = {
            name if name.partition("__")[0] in own else f"architecture__{name}": value
            for name, value in settings
        }
        return estimator.set_params(**nested)

    def fit(self, name: str, estimator: Any) -> None:
        """Fit on the training part."""
        options.report(f"Fitting {name}.")
        started = time.monotonic()
        with records.in_file_rows(self.train):
            estimator.fit(*self._arguments(self.train))
        self._seconds = time.monotonic() - started

    def judge(self, name: str, estimator: Any) -> None:
        """Add the errors of the estimator that was fitted last to `rows`."""
        try:
            with records.in_file_rows(self.test):
                true, predicted = estimator.evaluate(*self._arguments(self.test))
            error = normalized_rmse(true, predicted, scale=estimator.y_scale_)
        except ValueError as fault:
            raise ValueError(
                f"Cannot test on {self.held_out}: {fault} Or change --test-size."
            ) from fault
        self.rows.append((name, error, r2(true, predicted), f"{self._seconds:.1f}"))

    def enter(self, name: str, estimator: Any) -> None:
        """Fit and judge a rival, whose warnings would only repeat those about the same data."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            self.fit(name, estimator)
            self.judge(name, estimator)

    @contextmanager
    def tolerating(self, name: str) -> Iterator[None]:
        """Report the failure of one architecture, and let the others go on."""
        try:
            yield
        except options.EXPLAINED as error:
            options.report(f"Left out {name}: {error}")

    def print_table(self) -> None:
        """Print the errors, least first."""
        options.report(f"Errors on {self.held_out}, which no fit saw:")
        header = ["architecture", "normalised RMSE", "R2", "fit seconds"]
        rows = sorted(self.rows, key=lambda row: row[1])
        options.print_table(header, [(a, e, f"{r:.4f}", s) for a, e, r, s in rows])

    def _arguments(self, data: Data) -> list[Data]:
        return [records.select(data, names) for names in (self.inputs, self.hidden) if names]
