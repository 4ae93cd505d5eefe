"""The default architecture: how it is sized, trained and checked against linear regression."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from numbers import Integral
from typing import Self

import numpy as np
import torch
from sklearn.utils import check_scalar
from torch import Tensor, nn

from nosmooth.architectures.linear import Linear
from nosmooth.architectures.neural import NeuralArchitecture
from nosmooth.architectures.patch_attention.layout import Branch, K, lay_out
from nosmooth.architectures.patch_attention.network import PatchOperator
from nosmooth.architectures.problem import Problem
from nosmooth.architectures.selection import held_out_error, measured_mean
from nosmooth.architectures.window import Window
from nosmooth.data import Array, Examples
from nosmooth.training.options import Recipe
from nosmooth.training.soap import SOAP


class PatchAttention(NeuralArchitecture):
    def __init__(
        self, *, width: int | None = None, depth: int | None = None, patch: int | None = None
    ) -> None:
        self.width = width
        self.depth = depth
        self.patch = patch

    @property
    def recipe(self) -> Recipe:
        first = self.module_[0].branch
        n = K["N"] // first.tokens if first.dense else K["N"] // K["unroll"] if len(self.module_) == 1 and self.window_.forecasts else K["N"]
        optimizer = partial(SOAP, betas=(K["b1"], K["b2"]), weight_decay=K["wd"], refresh=K["refresh"])
        return Recipe(optimizer=optimizer, learning_rate=K["lr"], batch_size=n, steps=6000)

    def choose_window(self, problem: Problem) -> Window:
        for name, size in self.get_params().items():
            if size is not None:
                check_scalar(size, name, Integral, min_val=1)
        deadline = time.monotonic() + problem.options.time_left / 8
        options = replace(problem.options, deadline=deadline)
        self.linear_ = Linear().fit(replace(problem, options=options))
        memory = self._mem = self.linear_.window_.context
        window, branches = lay_out(problem, memory, self.patch, self.width, self.depth)
        self.branches_ = [asdict(branch) for branch in branches]
        return window

    def build_module(self) -> nn.ModuleList:
        channels = self.task_.n_inputs, self.task_.n_outputs
        return nn.ModuleList(PatchOperator(Branch(**sizes), *channels) for sizes in self.branches_)

    def prepare(self, problem: Problem) -> None:
        rng, first = np.random.default_rng(problem.seed), self.module_[0].branch
        count = 32 * max(first.n_features, 256) // (first.tokens if first.dense else 1)
        x, y = map(torch.tensor, self.window_.draw(problem.train, count, rng))
        low, high = np.nan_to_num([np.fmin.reduce(problem.train.y), np.fmax.reduce(problem.train.y)])
        for operator in self.module_:
            branch = operator.branch
            operator.whitening.fit(x[:, -branch.context :], y if branch.dense else y[:, : branch.rows])
            operator.limits.copy_(torch.tensor(np.stack([3 * low - 2 * high, 3 * high - 2 * low])))

    def sample(self, examples: Examples, count: int, rng: np.random.Generator) -> Sequence[Array]:
        window, batch = self.window_, []
        if len(self.module_) == 2 or not window.forecasts:
            x, y = window.draw(examples, count, rng, replace=True)
            batch += [_add_noise(x, self.module_[0].branch.floor, rng), y]
            count = -(-count // K["share"])
        if window.forecasts:
            branch = self.module_[-1].branch
            steps = min(K["unroll"] * branch.rows, examples.lengths.max() - window.context)
            x, y = window.draw_spans(examples, count, rng, steps=steps, replace=True)
            batch += [_add_noise(x, branch.floor, rng), y]
        return batch

    def loss(self, batch: Sequence[Tensor], criterion: Callable[..., Tensor]) -> Tensor:
        window, losses = self.window_, []
        if len(self.module_) == 2 or not window.forecasts:
            x, y = batch[:2]
            prediction = self.forward(x)
            if self.module_[0].branch.dense and K["pos"]:
                errors = (prediction.detach() - y).abs().nan_to_num().mean((0, 2))
                patch = self.module_[0].branch.patch
                weights = (errors.view(-1, patch).mean(1).repeat_interleave(patch)[:, None] + 1e-6) ** -K["pos"]
                weights = weights / weights.mean()
                prediction, y = prediction * weights, y * weights
            losses.append(criterion(prediction, y))
        if window.forecasts:
            x, y = batch[-2:]
            past, future = x[:, : window.context], x[:, window.context :, y.shape[2] :]
            losses.append(criterion(window.compose(self.module_[-1], past, future, torch), y))
        return sum(losses)

    def finish(self, problem: Problem) -> None:
        linear, self.linear_, self.taper_ = self.linear_, None, None
        if self.module_[0].branch.dense:
            rng = np.random.default_rng(problem.seed)
            x, y = self.window_.draw(problem.validation or problem.train, 512, rng)
            e = measured_mean(np.square(self.predict(x) - y)).mean(axis=1) + 1e-12
            e = np.convolve(np.pad(e, 2, "edge"), np.ones(5) / 5, "valid")
            self.taper_ = (e.min() / e) ** K.get("tp", 2) * np.sin(np.pi * (np.arange(len(e)) + 0.5) / len(e)) ** K.get("ts", 1)
        error_of = held_out_error(problem, max(self.window_.context, linear.window_.context), 8192)
        if not problem.validation or error_of(self) > 0.95 * error_of(linear):
            self.linear_ = linear

    def forward(self, x: Tensor) -> Tensor:
        return self.module_[0](x)

    def smooth(self, x: Array) -> Array:
        return self.window_.slide(self.predict, x, self.task_.n_outputs, self.taper_)

    @torch.inference_mode()
    def forecast(self, past: Array, future: Array) -> Array:
        tensors = self._tensor(past), self._tensor(future)
        return self.window_.compose(self.forward, *tensors, torch, then=self.module_[-1]).cpu().numpy()


def _add_noise(x: Array, floor: float, rng: np.random.Generator) -> Array:
    noisy = x[: int(len(x) * K["noisy"])]
    level = np.exp(rng.uniform(np.log(max(floor, 3e-4) / K.get("nlow", 1)), np.log(0.1), (len(noisy), 1, 1)))
    noisy += level.astype(np.float32) * rng.standard_normal(noisy.shape, np.float32)
    return x
