"""Size the default architecture from measured properties of the data."""

from dataclasses import dataclass, replace

import numpy as np

from nosmooth.architectures.problem import Problem
from nosmooth.architectures.window import Window
from nosmooth.training.options import TrainingOptions

FEW_FEATURES, MAX_FEATURES = 128, 384  # of a token
MAX_PATCH_VALUES = 1024  # whose principal axes are found
MAX_TOKENS = 16
COMPOSED_BLOCKS = 3  # that training back-propagates through: with fewer, rollouts drift off
# A branch that serves rollouts alone looks further both ways. With less, they grow too regular.
ROLLOUT_TOKENS, ROLLOUT_BLOCKS = 3, 8
FULL_SIZE_SECONDS = 140  # in which a CPU takes the largest smoother through some 1,500 steps


@dataclass(frozen=True)
class Branch:
    """The sizes of one `PatchOperator`, and of the examples that it trains on.

    Attributes
    ----------
    patch, tokens : int
        It reads `tokens` patches of `patch` samples.
    rank : int
        The independent combinations of the input channels.
    dense : bool
        Whether every token answers, or the last alone.
    rows : int
        The samples that a token answers for.
    floor : float
        The noise, in deviations, that every input is taken to have. A lower floor is sharper, and
        amplifies errors more.
    n_features, n_residuals : int
        The principal axes that are kept of a patch, and of what the linear path leaves.
    width, depth : int
        Of the network.
    steps : int
        The target samples of an example.
    share : float
        Its examples in a step, as a share of the batch size.
    """

    patch: int
    tokens: int
    rank: int
    dense: bool
    rows: int
    floor: float
    n_features: int
    n_residuals: int
    width: int
    depth: int
    steps: int
    share: float = 1.0

    @property
    def context(self) -> int:
        """The samples that it reads."""
        return self.patch * self.tokens

    @property
    def is_deep(self) -> bool:
        """Whether it needs guarding against weights that grow until a rare input explodes."""
        return self.depth > 4

    @property
    def stride(self) -> int | None:
        """The step between windows, where one that overlaps them more than usual pays.

        A deep network errs differently at each phase of its patches, and a mean cancels that.
        """
        return -(-3 * self.patch // 4) if self.dense and self.is_deep else None


def lay_out(problem: Problem, memory: int, patch: int | None) -> tuple[Window, list[Branch]]:
    """Return the window and the branches. `memory` is the context that served ridge best."""
    rank = _count_live_channels(problem) + problem.task.n_exogenous
    # A network memorises windows of which the data holds few, or that hardly move in a record.
    memory = min(memory, max(256 // rank, 8), len(problem.train.x) // 64, problem.longest // 2)
    if problem.task.kind == "forecasting":
        return _for_forecasting(problem, rank, patch)
    if problem.task.lookahead is None:
        return _for_smoothing(problem, rank, memory, patch)
    return _for_live_smoothing(problem, rank, memory, patch)


def _for_smoothing(
    problem: Problem, rank: int, memory: int, patch: int | None
) -> tuple[Window, list[Branch]]:
    """Every patch, of about one timescale, answers for its own samples."""
    width, depth = _trainable_size(problem.options)
    affordable = min(min(MAX_FEATURES, 4 * width) // rank, 128 // problem.task.n_outputs, 64)
    patch = patch or int(max(2, min(max(8, problem.train.timescale), affordable)))
    # A wide field's tokens are snapshots, which repeat each other: more windows teach it more.
    tokens = 1 if affordable < 2 else 8 if patch * rank <= 128 else 4
    context = max(tokens * patch, memory)
    patch, tokens = _cut(problem.window(context).context, patch)
    window = replace(problem, context=None).window(patch * tokens)
    branch = _branch(problem, patch, tokens, rank, rows=patch, floor=3e-3, widest=128, dense=True)
    if branch.n_features <= FEW_FEATURES:
        return window, [replace(branch, depth=4)]
    return window, [replace(branch, width=min(width, branch.width), depth=depth)]


def _trainable_size(options: TrainingOptions) -> tuple[int, int]:
    """Return a deep smoother's width and depth. In a short fit, a smaller one gets much further."""
    seconds = (options.max_time or np.inf) if options.device == "cpu" else np.inf
    share = min(1, seconds / FULL_SIZE_SECONDS)
    return max(64, 16 * round(8 * share ** (1 / 4))), max(3, round(7 * share ** (1 / 3)))


def _for_live_smoothing(
    problem: Problem, rank: int, memory: int, patch: int | None
) -> tuple[Window, list[Branch]]:
    """The last patch, with the earlier ones as its memory, answers for one sample."""
    patch, context = _recent_past(problem, rank, patch)
    window = problem.window(max(context, memory))
    lookahead = window.context - 1 - window.offset
    patch, tokens = _cut(window.context, max(patch, 2 * lookahead, window.context // 4))
    return window, [_branch(problem, patch, tokens, rank, rows=1, floor=3e-3, widest=192)]


def _for_forecasting(problem: Problem, rank: int, patch: int | None) -> tuple[Window, list[Branch]]:
    """One branch composes short blocks. Another answers a short horizon at once, and first.

    A map that is sharp enough for the best short forecast amplifies its own errors, so it is only
    ever given measurements.
    """
    horizon, timescale = problem.task.horizon, problem.train.timescale
    patch, context = _recent_past(problem, rank, patch)
    step = max(1, min(max(4, round(timescale / 2.5)), patch // 2))
    is_short = horizon <= max(step, min(2 * timescale, 16))
    block = max(step, horizon) if is_short else step
    window = problem.window(max(context, block, ROLLOUT_TOKENS * patch * is_short), block)
    patch, tokens = _cut(window.context, max(patch, window.block))

    rows = min(step, window.block)
    floor = 0.03 / rank**0.5  # the more channels, the more the network leans on the linear path
    composed = _branch(problem, patch, tokens, rank, rows=rows, floor=floor, widest=128)
    # Far beyond a timescale, chaos teaches it to hedge, and its rollouts lose variance.
    most = ROLLOUT_BLOCKS if is_short else COMPOSED_BLOCKS
    blocks = int(np.clip(1.3 * timescale / rows, COMPOSED_BLOCKS, most))
    composed = replace(composed, steps=min(blocks * rows, problem.longest - window.context))
    if not is_short:
        return window, [replace(composed, share=1 / 3)]
    tokens = int(np.clip(context // patch, 1, tokens))
    direct = _branch(problem, patch, tokens, rank, rows=window.block, floor=1e-4, widest=192)
    return window, [direct, replace(composed, share=0.8 / blocks)]


def _recent_past(problem: Problem, rank: int, patch: int | None) -> tuple[int, int]:
    """Return a patch that is a delay embedding by itself, and a context of up to four of them."""
    patch = patch or int(max(4, min(max(16, 0.8 * problem.train.timescale), 256 // rank, 64)))
    return patch, patch * int(np.clip(256 // (patch * rank), 1, 4))


def _cut(context: int, patch: int) -> tuple[int, int]:
    """Return the patch and the number of tokens that fill a context."""
    patch = min(max(patch, -(-context // MAX_TOKENS)), context)
    return patch, context // patch


def _branch(
    problem: Problem,
    patch: int,
    tokens: int,
    rank: int,
    *,
    rows: int,
    floor: float,
    widest: int,
    dense: bool = False,
) -> Branch:
    n_outputs = problem.task.n_outputs
    rank = max(1, min(rank, problem.task.n_inputs, MAX_PATCH_VALUES // patch))
    n_features = min(patch * rank, MAX_FEATURES)
    n_residuals = min(rows * n_outputs, int(np.clip(n_outputs, 128, MAX_FEATURES)))
    width = int(np.clip(16 * round(0.56 * (n_features + n_residuals) ** 0.5), 48, widest))
    return Branch(
        *(patch, tokens, rank, dense, rows, floor, n_features, n_residuals, width),
        depth=4 if width <= 96 else 3,
        steps=rows * tokens if dense else rows,
    )


def _count_live_channels(problem: Problem) -> int:
    """Count the independent combinations of the channels: a low-passed field has few."""
    x = problem.train.x[:: len(problem.train.x) // 8192 + 1].astype(float)
    x -= x.mean(axis=0)
    return max(1, int(np.sum(np.linalg.eigvalsh(x.T @ x / len(x)) > 1e-9)))
