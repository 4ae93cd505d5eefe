"""The default architecture: how it is trained, and checked against its simpler rivals."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils import check_scalar
from torch import Tensor, nn

from nosmooth.architectures.linear import Linear
from nosmooth.architectures.neural import NeuralArchitecture
from nosmooth.architectures.patch_attention import caution, handover
from nosmooth.architectures.patch_attention.layout import FEW_FEATURES, Branch, lay_out
from nosmooth.architectures.patch_attention.network import PatchOperator
from nosmooth.architectures.patch_attention.solved import SolvedMap
from nosmooth.architectures.problem import Problem
from nosmooth.architectures.selection import held_out_error, measure_taper
from nosmooth.architectures.targets import widened_range
from nosmooth.architectures.window import Window
from nosmooth.data import Array, Examples
from nosmooth.training.options import Recipe
from nosmooth.training.replicas import Replicas
from nosmooth.training.soap import SOAP

FEW_ROWS = 20_000  # with fewer the network overfits, so it gets weight decay and more noise
SHORT_SHARE = 0.08  # of the examples stand for short records, and for the ends of records
LOUDEST_NOISE = 0.1  # in deviations, of what is added in training


class PatchAttention(NeuralArchitecture):
    """Attention over whitened patches of time, on the residual of a least-squares linear path.

    It measures the noise in each window and reads only what stands above it, so a model that was
    trained on clean data degrades gently. Its answers never lie more than two training ranges
    outside the training range. Unless it validates clearly better than `Linear`, that answers.

    Where the data is clean and has few channels, a readout of random features is solved exactly as
    well. If that validates better, it answers the windows that are like its training data, and the
    network answers the rest, and everything past the horizon.

    Parameters
    ----------
    width : int or None, default=None
        The channels of a token; a multiple of 4. None chooses 48 to 192, by the size of a patch.
    depth : int or None, default=None
        Blocks of attention and gated MLP. None chooses 3 to 7.
    patch : int or None, default=None
        Samples in a token. None chooses about one correlation time.

    Attributes
    ----------
    branches_ : list of dict
        The sizes of the network or, for a short horizon, of the two networks.
    solved_ : SolvedMap or None
        The exact readout, if it answers.
    linear_ : Linear or None
        The ridge regression, if that is what answers.
    """

    module_: Any  # a ModuleList of PatchOperator

    def __init__(
        self, *, width: int | None = None, depth: int | None = None, patch: int | None = None
    ) -> None:
        self.width = width
        self.depth = depth
        self.patch = patch

    def fit(self, problem: Problem) -> Self:
        # `finish` needs some of the time.
        return super().fit(problem.hurried(max(0.94, 1 - 4 / max(problem.options.time_left, 1))))

    def choose_window(self, problem: Problem) -> Window:
        chosen = {name: size for name, size in self.get_params().items() if size is not None}
        for name, size in chosen.items():
            check_scalar(size, name, Integral, min_val=1)
        if chosen.get("width", 0) % 4:
            raise ValueError(f"width must be a multiple of 4, for the heads; got {self.width}.")
        rival = Linear().fit(problem.hurried(1 / 8))
        # Against a deadline each process may find another context, but all need one network.
        memory = Replicas(problem.options.device, problem.seed).largest(rival.window_.context)
        window, branches = lay_out(problem, int(memory), chosen.pop("patch", None))
        self._rivals = rival, handover.solve(problem.hurried(1 / 2), window, rival)
        self.branches_ = [asdict(branch) | chosen for branch in branches]
        self.linear_: Linear | None = None
        self.solved_: SolvedMap | None = None
        self.taper_: Array | None = None
        self.caution_ = caution.USUAL
        self.sizes_: list[float] = []
        return window

    def build_module(self) -> nn.ModuleList:
        channels = self.task_.n_inputs, self.task_.n_outputs
        return nn.ModuleList(PatchOperator(Branch(**sizes), *channels) for sizes in self.branches_)

    def choose_recipe(self, problem: Problem) -> Recipe:
        branch = self.module_[0].branch
        is_narrow = branch.width <= 64
        tokens = 512 if is_narrow else 1024 if branch.dense else 768
        decay = 0.1 if _is_few(problem.train) else 0.05 if branch.is_deep else 0.0
        return Recipe(
            optimizer=partial(SOAP, weight_decay=decay),
            learning_rate=1e-2 if branch.dense else 6e-3,
            batch_size=tokens // branch.tokens if branch.dense else tokens,
            steps=6000,
            threads=1 if is_narrow and branch.n_features <= FEW_FEATURES else None,
        )

    def prepare(self, problem: Problem) -> None:
        rng, first = np.random.default_rng(problem.seed), self.module_[0].branch
        count = 32 * max(first.n_features, 256) // (first.tokens if first.dense else 1)
        x, y = map(torch.tensor, self.window_.draw(problem.train, count, rng))
        limits = torch.tensor(widened_range(problem.train.y, 2))
        for operator in self.module_:
            branch = operator.branch
            targets = y if branch.dense else y[:, : branch.rows]
            operator.whitening.fit(x[:, -branch.context :], targets)
            operator.limits.copy_(limits)
        self._noisy_share = 1 / 2 if _is_few(problem.train) else 1 / 8

    def sample(self, examples: Examples, count: int, rng: np.random.Generator) -> Sequence[Array]:
        """Draw inputs and targets for each branch in turn, some of the inputs with noise."""
        batch = []
        for branch in (operator.branch for operator in self.module_):
            own = int(np.ceil(count * branch.share))
            x, y = self.window_.draw_spans(examples, own, rng, steps=branch.steps, replace=True)
            noisy = x[: int(own * self._noisy_share), : self.window_.context]
            low, high = np.log([branch.floor, LOUDEST_NOISE])
            levels = np.exp(rng.uniform(low, high, (len(noisy), 1, 1)))
            noisy += levels.astype(np.float32) * rng.standard_normal(noisy.shape, np.float32)
            if self.task_.lookahead is not None:
                _hold_ends(x[own - int(own * SHORT_SHARE) :], self.window_.offset, rng)
            elif branch.dense and rng.random() < SHORT_SHARE:
                length = branch.patch * rng.integers(1, branch.tokens + 1)
                x, y = x[:, :length], y[:, :length]
            batch += [x, y]
        return batch

    def loss(self, batch: Sequence[Tensor], criterion: Callable[..., Tensor]) -> Tensor:
        window, losses = self.window_, []
        for operator, x, y in zip(self.module_, batch[::2], batch[1::2], strict=True):
            if window.forecasts:
                past, future = x[:, : window.context], x[:, window.context :, y.shape[2] :]
                losses.append(criterion(window.compose(operator, past, future, torch), y))
            else:
                losses.append(criterion(*_balanced(operator(x), y, operator.branch.rows)))
        return torch.stack(losses).sum()

    def finish(self, problem: Problem) -> None:
        """Let the network answer only if it beats ridge, and the solved map if it beats both."""
        rival, solved = self.__dict__.pop("_rivals")
        if len(self.module_) > 1:
            self._steady_rollouts(problem)
        if problem.validation:
            if self.module_[0].branch.dense:
                self.taper_ = measure_taper(self, problem)
            context = max(self.window_.context, rival.window_.context)
            error_of = held_out_error(problem, context, rows=8192)
            error = error_of(self)
            if solved:
                self.solved_ = solved
                together = handover.choose_tolerance(solved, partial(error_of, self), error)
                self.solved_, error = (solved, together) if together < error else (None, error)
            # The less there is to validate on, the more of a lead could be luck.
            n_independent = np.isfinite(problem.validation.y[:, 0]).sum() / problem.train.timescale
            margin = np.clip(2 / np.sqrt(n_independent + 1), 0.02, 0.7)
            if error < (1 - margin) * error_of(rival):
                return
        rival.limits_ = self.module_[0].limits.cpu().numpy()
        self.linear_, self.solved_, self.window_ = rival, None, rival.window_

    def forward(self, x: Tensor) -> Tensor:
        return self.module_[0](x)

    def compose(self, past: Tensor, future: Tensor) -> Tensor:
        # Errors build up in a rollout beyond what training saw. A second branch answers only past
        # the horizon, so it can give up some sharpness to absorb them.
        then = None
        if len(self.module_) > 1:
            then = partial(self.module_[1], caution=self.caution_, sizes=self.sizes_)
        return self.window_.compose(self.forward, past, future, torch, then)

    def predict(self, x: Array) -> Array:
        return self.linear_.predict(x) if self.linear_ else super().predict(x)

    def smooth(self, x: Array) -> Array:
        if self.linear_:
            return self.linear_.smooth(x)
        if self.solved_:
            return handover.smooth(self.solved_, self._smooth, self.window_.context, x)
        return self._smooth(x)

    def forecast(self, past: Array, future: Array) -> Array:
        if self.linear_:
            return self.linear_.forecast(past, future)
        if self.solved_:
            return handover.forecast(self.solved_, super().forecast, past, future)
        return super().forecast(past, future)

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"solved_": self.solved_ and self.solved_.get_state()}

    def set_state(self, state: dict[str, Any]) -> Self:
        solved = state["solved_"] and SolvedMap().set_state(state["solved_"])
        return super().set_state(state | {"solved_": solved})

    def _steady_rollouts(self, problem: Problem) -> None:
        x, _ = self.window_.draw(problem.train, 4096, np.random.default_rng(problem.seed))
        self.sizes_ = self.module_[1].measure_sizes(self._tensor(x), caution.USUAL)
        if self.history_["step"][-1] >= 1000 and not self.task_.n_exogenous:
            self.caution_ = caution.choose_caution(problem, self.window_.context, self._roll_out)

    def _roll_out(self, level: float, past: Array, future: Array) -> Array:
        self.caution_ = level
        return super().forecast(past, future)

    def _smooth(self, x: Array) -> Array:
        branch = self.module_[0].branch
        if branch.dense and branch.patch <= x.shape[1] < branch.context:  # needs no padding
            length = x.shape[1] - x.shape[1] % branch.patch
            return Window(length, length, 0).slide(self.predict, x, self.task_.n_outputs)
        return self.window_.slide(self.predict, x, self.task_.n_outputs, self.taper_, branch.stride)


def _is_few(examples: Examples) -> bool:
    return len(examples.x) < FEW_ROWS


def _hold_ends(x: Array, target: int, rng: np.random.Generator) -> None:
    """Pad windows in place, as `Window.slide` does where a record starts or ends near `target`."""
    first = rng.integers(-target, target + 1, (len(x), 1))
    last = np.where(first > 0, x.shape[1], rng.integers(target, x.shape[1], (len(x), 1)))
    x[:] = np.take_along_axis(x, np.arange(x.shape[1]).clip(first, last)[:, :, None], axis=1)


def _balanced(prediction: Tensor, y: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """Weigh each token by the inverse of its error, so that an unknowable edge cannot dominate."""
    errors = (prediction.detach() - y).abs().unflatten(1, (-1, rows)).nanmean(dim=(0, 2, 3))
    weights = (1 / (errors + 1e-6)).nan_to_num().repeat_interleave(rows)[:, None]
    weights = weights / weights.mean().clamp(min=1e-6)
    return prediction * weights, y * weights
