"""Size the default architecture from measured properties of the data."""

from dataclasses import dataclass, replace

import numpy as np

from nosmooth.architectures.problem import Problem
from nosmooth.architectures.window import Window

K = dict(hid=1.5, bare=1, unroll=3, noisy=0.125, sfloor=1e-3, dfloor=1e-4, cfloor=1e-2, tokens=8, lr=1e-2, wd=0.0, b1=0.9, b2=0.95, refresh=20, pos=1.0, share=8, N=512)

MAX_FEATURES = 384
MAX_TOKENS = 16


@dataclass(frozen=True)
class Branch:
    """The sizes of one `PatchOperator`.

    Attributes
    ----------
    patch, tokens : int
        It reads `tokens` patches of `patch` samples.
    rank : int
        The independent combinations of the input channels.
    rows : int
        The samples that a token answers for.
    dense : bool
        Whether every token answers, or the last alone.
    floor : float
        The noise, in deviations, that every input is taken to have. A lower floor is sharper, and
        amplifies errors more.
    """

    patch: int
    tokens: int
    rank: int
    rows: int
    dense: bool
    floor: float
    n_features: int
    n_residuals: int
    width: int
    depth: int

    @property
    def context(self) -> int:
        return self.patch * self.tokens


def lay_out(
    problem: Problem, memory: int, patch: int | None, width: int | None, depth: int | None
) -> tuple[Window, list[Branch]]:
    """Return the window and the branches, choosing each size that is None.

    `memory` is the context that served linear regression best.
    """
    task, timescale = problem.task, problem.train.timescale
    rank = _count_live_channels(problem) + task.n_exogenous
    dense = task.kind == "smoothing" and task.lookahead is None
    if dense:
        wanted_patch = int(np.clip(120 // rank, 1, 8))
        context = max(K["tokens"] * wanted_patch, min(K.get("mem", 1) * memory, 256 // rank))
        patch = patch or max(wanted_patch, context // MAX_TOKENS)
    else:
        patch = patch or int(np.clip(256 // rank, 4, 32))
        context = max(patch * K.get("ftokens", 1), K.get("fmem", 0) * memory)

    step = K.get("step") or int(np.clip(round(timescale / 2.5), 4, 8))
    direct = 0 < task.horizon <= min(2 * timescale, 16)
    block = max(step, task.horizon) if direct else step
    window = problem.window(context if dense else max(context, block), block)
    patch = max(min(patch, window.context), window.block if not dense else 1)
    patch = max(patch, -(-window.context // 64))
    tokens = window.context // patch
    if dense:
        window = replace(problem, context=None).window(patch * tokens)
    rank = min(rank, max(1, 1024 // patch))
    n_features = min(patch * rank, MAX_FEATURES)

    def branch(rows: int, floor: float, width_factor: float) -> Branch:
        n_residuals = min(rows * task.n_outputs, int(np.clip(task.n_outputs, 128, MAX_FEATURES)))
        wide = int(np.clip(16 * round(width_factor * n_features**0.5 / 16), 48, 192))
        return Branch(
            patch, tokens, rank, rows, dense, floor, n_features, n_residuals, width or wide, depth or (4 if dense else 3)
        )

    if task.kind == "smoothing":
        return window, [branch(patch if dense else 1, K["sfloor"], 10)]
    composed = branch(min(step, window.block), K["cfloor"], 8)
    if direct:
        return window, [branch(window.block, K["dfloor"], 11), replace(composed, width=K.get("cw", composed.width))]
    return window, [composed]


def _count_live_channels(problem: Problem) -> int:
    """Count the independent combinations of the channels: a low-passed field has few."""
    x = problem.train.x[:: len(problem.train.x) // 8192 + 1].astype(float)
    x -= x.mean(axis=0)
    return max(1, int(np.sum(np.linalg.eigvalsh(x.T @ x / len(x)) > 1e-9)))
