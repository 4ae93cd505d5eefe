"""Pair X with y on one axis of steps, and cut the pairs into parts that are read one at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nosmooth.data.containers import Block
from nosmooth.data.examples import Array
from nosmooth.data.times import Clock, is_timed, usual_spacing

EVERYTHING = (-np.inf, np.inf)
# Values read at a time, from an array or not. A store has large chunks; a cache is small.
CHUNK_VALUES = {True: 2**19, False: 2**23}
GROUP_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class Part:
    """Some trajectories of a block of X, and of its y, over a span of steps.

    Parameters
    ----------
    x, y : Block
        Both placed on the steps of `x`. `y` may be None.
    numbers : int array
        The trajectories, in increasing order.
    span : (float, float)
        The steps that are read, from the first up to the second.
    judged : (float, float)
        The steps whose targets belong to this part. The others only lead up to them.
    """

    x: Block
    y: Block | None
    numbers: Array
    span: tuple[float, float] = EVERYTHING
    judged: tuple[float, float] = EVERYTHING

    @property
    def blocks(self) -> list[Block]:
        """`x`, and `y` if there is one."""
        return [self.x] if self.y is None else [self.x, self.y]

    @property
    def trajectories(self) -> Array | slice:
        """`numbers` as a slice where they are consecutive, which reads without a copy."""
        first, last = int(self.numbers[0]), int(self.numbers[-1])
        return slice(first, last + 1) if last - first + 1 == len(self.numbers) else self.numbers

    @property
    def steps(self) -> Array:
        """The steps of `x` within the span, and of `y` where it follows `x`."""
        steps = self.x.steps[self.rows(self.x)]
        if self.y is None or self.y.steps[0] <= self.x.steps[-1]:
            return steps
        return np.concatenate([steps, self.y.steps[self.rows(self.y)]])

    @property
    def size(self) -> int:
        """The number of values."""
        sizes = (len(b.steps[self.rows(b)]) * b.shape[2] for b in self.blocks)
        return len(self.numbers) * sum(sizes)

    def rows(self, block: Block) -> slice:
        """Return the rows of `x` or `y` that lie in the span."""
        if self.span == EVERYTHING:
            return slice(0, len(block.steps))
        return slice(*np.searchsorted(block.steps, self.span).tolist())

    def load(self, block: Block) -> tuple[Array, Array]:
        """Return the values and steps of `x` or `y`."""
        rows = self.rows(block)
        return block.load(self.trajectories, rows), block.steps[rows]

    def is_judged(self, steps: Array) -> Array:
        """Whether targets at these steps belong to this part."""
        return (steps >= self.judged[0]) & (steps < self.judged[1])

    def chunks(self, size: int | None = None) -> list[Self]:
        """Divide the trajectories into parts of about `size` values, or as suits the container."""
        size = size or CHUNK_VALUES[isinstance(self.x.values, np.ndarray)]
        count = max(1, size * len(self.numbers) // max(self.size, 1))
        starts = range(0, len(self.numbers), count)
        return [replace(self, numbers=self.numbers[i : i + count]) for i in starts]


def pair(clock: Clock, xs: list[Block], ys: list[Block] | None, *, follows: bool) -> list[Part]:
    """Place each block of X, and beside it the block of y that spans it or `follows` it."""
    if ys is None:
        return [Part(x, None, np.arange(x.shape[0])) for x in map(clock.place, xs)]
    counts = [sum(block.shape[0] for block in blocks) for blocks in (xs, ys)]
    if counts[0] != counts[1]:
        raise ValueError(
            f"X has {counts[0]} trajectories and y has {counts[1]}. Give one of y for each of X: "
            "both (trajectory, time, channel), both (time, channel), or lists of equal length."
        )
    if len(xs) != len(ys):
        xs, ys = _one_by_one(xs), _one_by_one(ys)
    parts = []
    for x, y in zip(map(clock.place, xs), ys, strict=True):
        steps = _following(clock, x, y) if follows else _spanning(clock, x, y)
        parts.append(Part(x, replace(y, steps=steps), np.arange(x.shape[0])))
    return parts


def groups(parts: Iterable[Part]) -> Iterator[list[Part]]:
    """Gather consecutive parts into lists that are worth one call of a model."""
    group, total = [], 0
    for part in parts:
        group.append(part)
        total += part.size
        if total >= GROUP_VALUES:
            yield group
            group, total = [], 0
    if group:
        yield group


def _spanning(clock: Clock, x: Block, y: Block) -> Array:
    if x.index is None or y.index is None or is_timed(x.index) != is_timed(y.index):
        if x.shape[1] != y.shape[1]:
            raise ValueError(
                f"{x.label} has {x.shape[1]} samples and {y.label} has {y.shape[1]}. Give them the "
                "same rows, with NaN where one is missing, or give both their times."
            )
        return x.steps
    steps = clock.beside(x, y.index, y.label)
    slack = 2 * max(usual_spacing(x.steps), usual_spacing(steps))
    apart = steps[0] > x.steps[-1] or steps[-1] < 0
    if apart or max(abs(steps[0]), abs(steps[-1] - x.steps[-1])) > slack:
        raise ValueError(
            f"{x.label} spans {x.index[0]} to {x.index[-1]}, but {y.label} spans {y.index[0]} to "
            f"{y.index[-1]}. Cut both to the span that they share, or pad one with NaN."
        )
    return steps


def _following(clock: Clock, x: Block, y: Block) -> Array:
    if x.index is None or y.index is None or is_timed(x.index) != is_timed(y.index):
        return x.steps[-1] + np.arange(1.0, y.shape[1] + 1)
    steps = clock.beside(x, y.index, y.label)
    if not is_timed(y.index) and y.index[0] == 0:  # numbered afresh
        return x.steps[-1] + 1 + steps - steps[0]
    slack = 10 * max(1, usual_spacing(x.steps), usual_spacing(steps))
    if not 0 < steps[0] - x.steps[-1] <= slack + 1:
        raise ValueError(
            f"{y.label} starts at {y.index[0]}, but it must be the future that directly follows "
            f"{x.label}, which ends at {x.index[-1]}. To learn from a whole record, give no y."
        )
    return steps


def _one_by_one(blocks: list[Block]) -> list[Block]:
    if len(blocks) > 1:
        return blocks
    (block,) = blocks
    values = block.values[slice(None), slice(None)]
    return [
        replace(block, values=values[i : i + 1], label=f"{block.label}[{i}]")
        for i in range(len(values))
    ]
