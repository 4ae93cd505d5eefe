"""Cut records into windows, and join the answers for windows into answers for records."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from nosmooth.data import Array, Examples

NO_TARGETS = "No window of the training data has a measured target. Set a shorter context."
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

    @property
    def is_dense(self) -> bool:
        """Whether there is an answer for every sample that is read."""
        return self.offset == 0 and self.block == self.context

    @property
    def taper(self) -> Array:
        """Weights for a block's rows. Answers are best in the middle, which sees both ways."""
        return np.sin(np.pi * (np.arange(self.block) + 0.5) / self.block) ** 2

    def span(self, steps: int | None = None) -> int:
        """Return the rows that a window and its answer, of `steps` or one block, cover."""
        return max(self.context, self.offset + (steps or self.block))

    def starts(self, examples: Examples, steps: int | None = None) -> Array:
        """Return each row at which such a span can start, and have a measured target."""
        targets = slice(self.offset, self.offset + (steps or self.block))
        return examples.starts(self.span(steps), targets)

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
        starts = self.starts(examples, steps)
        chosen = rng.choice(starts, count if replace else min(count, len(starts)), replace=replace)
        x, y = examples.windows(chosen, self.span(steps))
        return x, y[:, self.offset : self.offset + (steps or self.block)]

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

    def slide(
        self,
        predict: Callable[[Array], Array],
        x: Array,
        n_outputs: int,
        taper: Array | None = None,
        stride: int | None = None,
    ) -> Array:
        """Smooth (batch, time, observed) by overlap-add, in time linear in its length.

        `taper` weighs the rows of a block, and by default windows overlap more the narrower it is.
        """
        n_records, n_times, n_channels = x.shape
        starts, shares = self._overlaps(n_times, self.taper if taper is None else taper, stride)
        y = np.zeros((n_records, n_times, n_outputs), np.float32)
        n_windows = n_records * len(starts)
        batch = max(1, BATCH_VALUES // (self.context * max(n_channels, n_outputs, 16)))
        for done in range(0, n_windows, batch):
            record, which = np.divmod(np.arange(done, min(done + batch, n_windows)), len(starts))
            read = starts[which, None] - self.offset + np.arange(self.context)
            answers = shares[which, :, None] * predict(
                x[record[:, None], read.clip(0, n_times - 1)]
            )
            rows = record[:, None] * n_times + self._rows(starts[which], n_times)
            flat = (rows[:, :, None] * n_outputs + np.arange(n_outputs)).ravel()
            np.add.at(y.reshape(-1), flat, answers.astype(np.float32, copy=False).ravel())
        return y

    def _rows(self, starts: Array, n_times: int) -> Array:
        return (starts[:, None] + np.arange(self.block)).clip(0, n_times - 1)

    def _overlaps(self, n_times: int, taper: Array, stride: int | None) -> tuple[Array, Array]:
        """Return where the blocks start, and the share of the answer that each row has."""
        last = n_times - self.block
        if last < 0:
            # A short record is padded at each end in turn, to answer far from the padding.
            starts, ramp = np.array([0, last]), np.linspace(0.01, 1, n_times) ** 4
            weights = np.stack([np.pad(ramp[::-1], (0, -last)), np.pad(ramp, (-last, 0))])
        else:
            width = np.clip(round(taper.sum() / taper.max()), self.block // 4, self.block // 2)
            starts = np.append(np.arange(0, last, max(1, stride or width)), last)
            weights = np.broadcast_to(taper, (len(starts), self.block))
        rows = self._rows(starts, n_times)
        return starts, (weights / np.bincount(rows.ravel(), weights.ravel())[rows]).astype("f4")
