"""R² of predictions that arrive a few at a time."""

from collections.abc import Iterable

import numpy as np

from nosmooth.data import Array


def pooled_r2(pairs: Iterable[tuple[Array, Array]], mean: Array, scale: Array) -> float:
    """Return `nosmooth.metrics.r2` of all the (truth, prediction) `pairs`, keeping none of them.

    The sums are of values standardised by `mean` and `scale`, so that an offset costs no digits.
    """
    sums = np.zeros((4, len(mean)))
    for true, pred in pairs:
        centred, error = (true - mean) / scale, np.subtract(pred, true, dtype=float) / scale
        terms = (~np.isnan(true), centred, centred**2, error**2)
        sums += [np.nansum(term, axis=(0, 1)) for term in terms]
    if not sums[0].any():
        raise ValueError("There is no measured value to score: the targets are all NaN.")
    count, total, squares, errors = sums[:, sums[0] > 0]
    variation = squares - total**2 / count
    unexplained = np.sign(errors)  # of a constant channel
    np.divide(errors, variation, out=unexplained, where=variation > 1e-13 * squares)
    return float(1 - unexplained.mean())
