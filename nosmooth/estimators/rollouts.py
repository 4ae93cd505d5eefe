"""Tell the caller when a forecast leaves the attractor or collapses onto a point."""

import numpy as np

from nosmooth.data import Array
from nosmooth.data.channels import STRETCH, Channels
from nosmooth.data.containers import Block
from nosmooth.data.faults import extremes
from nosmooth.data.reports import listed, warn

MARGIN = 0.25  # of the training range's width


class RolloutWarning(UserWarning):
    """A forecast left the range of the training data, or stopped moving."""


class RolloutWatch:
    """Findings about the forecasts of one call, by a model that was fitted for `horizon` steps."""

    def __init__(self, outputs: Channels, horizon: int) -> None:
        self.outputs, self.horizon = outputs, horizon
        self.findings: list[str] = []
        self.n_failed = self.n_seen = 0

    def check(self, guess: Array, block: Block, numbers: Array) -> None:
        """Look at standardised forecasts for the trajectories `numbers` of a block."""
        outputs, failed = self.outputs, np.zeros(len(guess), bool)
        low, high = map(outputs.restore, extremes(guess))
        if outputs.outside(low, high, MARGIN).any():
            values = outputs.restore(guess)
            outside = outputs.outside(values, values, MARGIN)
            failed |= outside.any(axis=(1, 2))
            step, channel = np.argwhere(outside[failed.argmax()])[0]
            self.findings.append(
                f"the forecast of {block.locate(numbers, int(failed.argmax()), channel)} leaves "
                f"the training range at step {step + 1}"
            )
        # Within the fitted horizon, tending to the mean can be the best that anyone could do.
        if guess.shape[1] > self.horizon and (moving := outputs.calm > 0).any():
            end = outputs.restore(guess[:, -max(STRETCH, min(guess.shape[1] // 4, 2000)) :])
            if (still := outputs.too_calm(end)[:, moving].all(axis=1)).any():
                where = block.locate(numbers, int(still.argmax()), int(moving.argmax()))
                self.findings.append(f"the forecast of {where} collapses to a nearly fixed value")
                failed |= still
        self.n_failed += int(failed.sum())
        self.n_seen += len(guess)

    def warn(self) -> None:
        """Issue at most one warning."""
        if self.findings:
            warn(
                f"{self.n_failed} of {self.n_seen} forecasts leave the attractor of the training "
                f"data: {listed(self.findings)}. Do not trust them from there on. Shorten the "
                "horizon, or fit for longer, on more data or with another architecture.",
                RolloutWarning,
            )
