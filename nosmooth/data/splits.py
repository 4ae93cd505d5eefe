"""Divide the data into training, validation and calibration parts that share no target."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nosmooth.data.parts import Part

SHARE = 0.1  # of the data, for validation and again for calibration, up to these limits:
MOST_TRAJECTORIES = 1000
MOST_ROWS = 2**17
MOST_VALUES = 2**23
FEWEST_ROWS = 8
LONGEST_PART = 2**22  # values; a longer record is cut, so that it need never be read whole


class Split(NamedTuple):
    """What is learned from, what stops the training, and what sizes the intervals."""

    train: list[Part]
    validation: list[Part]
    calibration: list[Part]


def split(parts: list[Part], rng: np.random.Generator, horizon: int, lead_in: int) -> Split:
    """Hold out whole trajectories if there are enough, and otherwise contiguous blocks.

    A held-out block also reads `lead_in` steps before it, so that windows fit, and as many after
    it unless it is for a forecast, which has a `horizon`.
    """
    lengths = np.concatenate([np.full(len(part.numbers), len(part.steps)) for part in parts])
    many = len(lengths) >= 50 or lengths.max() <= 512
    if many and lengths.max() <= lengths.sum() * SHARE / 2:
        found = _by_trajectory(parts, len(lengths), rng)
    else:
        found = _by_block(parts, int(lengths.sum()), horizon, lead_in)
    train = [piece for part in found.train for chunk in part.chunks() for piece in _cut(chunk)]
    return found._replace(train=train)


def _by_trajectory(parts: list[Part], total: int, rng: np.random.Generator) -> Split:
    affordable = max(20, MOST_VALUES * total // sum(part.size for part in parts))
    count = min(round(SHARE * total), MOST_TRAJECTORIES, affordable)
    roles = rng.permutation(np.repeat([0, 1, 2], [total - 2 * count, count, count]))
    found, done = Split([], [], []), 0
    for part in parts:
        own = roles[done : done + len(part.numbers)]
        done += len(own)
        for role in np.unique(own):
            found[role].append(replace(part, numbers=part.numbers[own == role]))
    return found


def _by_block(parts: list[Part], total: int, horizon: int, lead_in: int) -> Split:
    channels = sum(part.size for part in parts) // total
    held = min(int(SHARE * total), MOST_ROWS, max(MOST_VALUES // channels, 1024))
    if held < FEWEST_ROWS:
        return Split(parts, [], [])
    # Blocks from all along the records are more like the whole than one from the end would be.
    n_sites = int(np.clip(held // max(128, 3 * horizon), 1, 8))
    length = held // n_sites
    ends = np.arange(1, n_sites + 1) * total // n_sites
    edges = np.append(0, ends[:, None] - length * np.array([2, 1, 0]))  # rows, all laid end to end

    found, done = Split([], [], []), 0
    for part in parts:
        steps = np.append(part.steps - 1e-3, np.inf)
        steps[0] = -np.inf
        for number in part.numbers:
            bounds = steps[np.clip(edges - done, 0, len(steps) - 1)]
            done += len(steps) - 1
            for i in np.flatnonzero(bounds[1:] > bounds[:-1]):
                role, judged = i % 3, (bounds[i], bounds[i + 1])
                before = lead_in if role else 0
                span = (judged[0] - before, judged[1] + (0 if horizon else before))
                found[role].append(replace(part, numbers=number[None], span=span, judged=judged))
    return found


def _cut(part: Part) -> list[Part]:
    if part.size <= LONGEST_PART or len(part.numbers) > 1:
        return [part]
    steps = part.steps
    stride = max(4096, LONGEST_PART * len(steps) // part.size)
    edges = [part.span[0], *(steps[stride::stride] - 1e-3), part.span[1]]
    return [replace(part, span=(edges[i], edges[i + 1])) for i in range(len(edges) - 1)]
