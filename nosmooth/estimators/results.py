"""Collect a call's answers, or their intervals, and hand them back in the caller's container."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from nosmooth.data import Array
from nosmooth.data.containers import Block, is_list_of_records
from nosmooth.data.limits import check_memory
from nosmooth.data.parts import Part
from nosmooth.estimators.model import Model


class Results:
    """Arrays for the predictions at each block's `lengths`: one, or with a `coverage` two."""

    def __init__(self, model: Model, lengths: dict[Block, int], coverage: float | None) -> None:
        self.model, self.coverage = model, coverage
        n_outputs, n_arrays = len(model.preparation.outputs), 1 if coverage is None else 2
        n_rows = sum(block.shape[0] * length for block, length in lengths.items())
        check_memory(
            n_arrays * n_rows * n_outputs * np.dtype(model.y.dtype).itemsize,
            f"A prediction of {n_rows:,} samples",
            "Predict a slice of X at a time",
        )
        self.arrays = {
            block: [
                np.empty((block.shape[0], n, n_outputs), model.y.dtype) for _ in range(n_arrays)
            ]
            for block, n in lengths.items()
        }

    def put(self, part: Part, answer: Array, *cases: Array) -> None:
        """Store a part's standardised answer, or the widest of its intervals for the `cases`."""
        found = [answer]
        if self.coverage is not None:
            bounds = [self.model.intervals.around(answer, case, self.coverage) for case in cases]
            lowers, uppers = zip(*bounds, strict=True)
            found = [np.min(lowers, axis=0), np.max(uppers, axis=0)]
        for array, values in zip(self.arrays[part.x], found, strict=True):
            array[part.trajectories] = self.model.preparation.outputs.restore(values)

    def like(self, X: Any, wrap: Callable[[Block, Array], Any]) -> Any:
        """Return the prediction, or the lower and upper bounds, each shaped like `X`."""
        records = [[wrap(block, a) for a in arrays] for block, arrays in self.arrays.items()]
        found = tuple(
            map(list, zip(*records, strict=True)) if is_list_of_records(X) else records[0]
        )
        return found[0] if self.coverage is None else found


def checked_coverage(coverage: Any) -> float:
    """Return a probability that an interval can have."""
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise ValueError(f"coverage must lie between 0 and 1, such as 0.9; got {coverage!r}.")
    return float(coverage)
