"""Cut records into windows, and join the answers for windows into answers for records."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from nosmooth.data import Array, Examples

BATCH_VALUES = 2**19  # input values in one call of a window map: small enough to stay in cache


@dataclass(frozen=True)
class Window:
    """A model reads `context` samples and answers for `block`, from `offset` samples in.

    ==========================  ===========  ===========================
    task                        block        offset
    ==========================  ===========  ===========================
    smoothing                   context      0
    smoothing with a lookahead  1            context - 1 - lookahead
    forecasting                 1..context   context
    ==========================  ===========  ===========================
    """

    context: int
    block: int
    offset: int

    @property
    def forecasts(self) -> bool:
        """Whether the answer follows the samples that are read."""
        return self.offset == self.context

    def draw(
        self, examples: Examples, count: int, rng: np.random.Generator, *, replace: bool = False
    ) -> tuple[Array, Array]:
        """Return at most `count` random windows and their targets, NaN where not measured.

        The shapes are (window, context, inputs) and (window, block, outputs).
        """
        x, y = self.draw_spans(examples, count, rng, replace=replace)
        return self.inputs(x, x[:, :, y.shape[2] :]), y

    def draw_spans(
        self,
        examples: Examples,
        count: int,
        rng: np.random.Generator,
        *,
        steps: int | None = None,
        replace: bool = False,
    ) -> tuple[Array, Array]:
        """Like `draw`, with targets for `steps` samples and every row of x up to the last one."""
        targets = slice(self.offset, self.offset + (steps or self.block))
        length = max(self.context, targets.stop)
        starts = examples.starts(length, targets)
        chosen = rng.choice(starts, count if replace else min(count, len(starts)), replace=replace)
        x, y = examples.windows(chosen, length)
        return x, y[:, targets]

    def inputs(self, rows: Any, exogenous: Any, xp: ModuleType = np) -> Any:
        """Return what a model reads: `context` rows, beside the exogenous ones a block later."""
        past = rows[:, : self.context]
        if not self.forecasts or not exogenous.shape[2]:
            return past
        return xp.concatenate([past, exogenous[:, self.block : self.block + self.context]], axis=2)

    def compose(
        self,
        predict: Callable[[Any], Any],
        past: Any,
        future: Any,
        xp: ModuleType = np,
        then: Callable[[Any], Any] | None = None,
    ) -> Any:
        """Forecast block after block, each from the ones before, in NumPy or (`xp`) torch.

        `past` is (batch, time, observed). `future` is (batch, horizon, exogenous), and sets the
        horizon even when it has no channel. `then`, if given, takes over from `predict` after the
        first block. Either may answer for just the start of a block.
        """
        horizon, n_exogenous = future.shape[1:]
        rows = past[:, -self.context :]
        held = [future[:, -1:]] * (self.block - 1)
        known = xp.concatenate([rows[:, :, rows.shape[2] - n_exogenous :], future, *held], axis=1)
        blocks, done = [], 0
        while done < horizon:
            block = predict(self.inputs(rows, known[:, done:], xp))
            blocks.append(block)
            steps = block.shape[1]
            if n_exogenous:
                ahead = known[:, done + self.context :][:, :steps]
                block = xp.concatenate([block, ahead], axis=2)
            rows = xp.concatenate([rows[:, steps:], block], axis=1)
            predict, done = then or predict, done + steps
        return xp.concatenate(blocks, axis=1)[:, :horizon]

    def slide(self, predict: Callable[[Array], Array], x: Array, n_outputs: int, taper: Array | None = None) -> Array:
        """Smooth (batch, time, observed) by tapered overlap-add, in time linear in its length."""
        n_records, n_times, n_channels = x.shape
        n_covered = max(n_times, self.block)
        last = n_covered - self.block
        starts = np.append(np.arange(0, last, max(1, self.block // 2)), last)
        # Answers are best in the middle of a window, where it sees both ways.
        if taper is None:
            taper = np.sin(np.pi * (np.arange(self.block) + 0.5) / self.block) ** 2
        weight = np.zeros(n_covered)
        np.add.at(weight, starts[:, None] + np.arange(self.block), np.tile(taper, (len(starts), 1)))

        y = np.zeros((n_records, n_covered, n_outputs), np.float32)
        n_windows = n_records * len(starts)
        batch = max(1, BATCH_VALUES // (self.context * max(n_channels, n_outputs, 16)))
        for done in range(0, n_windows, batch):
            record, which = np.divmod(np.arange(done, min(done + batch, n_windows)), len(starts))
            start = starts[which]
            read = np.clip(start[:, None] - self.offset + np.arange(self.context), 0, n_times - 1)
            answers = predict(x[record[:, None], read])
            for row in range(self.block):
                share = (taper[row] / weight[start + row]).astype(np.float32)
                y[record, start + row] += share[:, None] * answers[:, row]
        return y[:, :n_times]
