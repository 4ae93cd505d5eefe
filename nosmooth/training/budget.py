"""How far a fit has come, in steps or in time."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from nosmooth.training.replicas import Replicas


@dataclass
class Budget:
    """A number of steps, a number of seconds, or whichever of the two ends first.

    `progress` runs from 0 to 1, and the learning-rate schedule spans it.
    """

    max_steps: float
    max_seconds: float
    step: int = 0
    seconds: float = 0.0
    progress: float = 0.0
    started: float = field(default_factory=time.monotonic)

    def epoch(self, replicas: Replicas) -> Iterator[int]:
        """Count the steps up to the next validation.

        Epochs start short, since small data overfits early, and grow to 2.5% of the budget, or to
        300 steps if that is more: a validation costs about four.
        """
        first_step, first_progress = self.step, self.progress
        while True:
            yield self.step
            self.step += 1
            self.seconds = time.monotonic() - self.started
            # Counting a step ahead keeps a slow model from running past the deadline.
            timed = self.seconds * (1 + 1 / self.step) / max(self.max_seconds, 1e-9)
            self.progress = replicas.largest(min(1, max(self.step / self.max_steps, timed)))
            taken = self.step - first_step
            is_long = taken >= 300 and self.progress - first_progress >= 0.025
            if self.progress == 1 or is_long or taken >= max(25, first_step / 3):
                return

    def resume(self, step: int, seconds: float, progress: float) -> None:
        """Go on from a checkpoint, whose time counts as spent."""
        self.step, self.seconds, self.progress = step, seconds, progress
        self.started -= seconds
