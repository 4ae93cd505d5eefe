"""The base of every architecture that is a torch module."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from nosmooth.architectures.base import Architecture
from nosmooth.architectures.problem import Problem
from nosmooth.architectures.window import NO_TARGETS, Window
from nosmooth.data import Array, Examples
from nosmooth.training.options import Recipe

SHARES = 10  # how many shares of data that exceeds memory a fit goes through
VALIDATION_BATCHES = 12


class NeuralArchitecture(Architecture):
    """An architecture that is a `torch.nn.Module` of windows and their times.

    You write `build_module`. You inherit batching, the skorch training loop, devices, checkpoints
    and saving. `choose_window`, `prepare`, `choose_recipe`, `sample`, `loss` and `finish` are
    optional hooks, called in that order.

    Attributes
    ----------
    recipe : Recipe
        What `choose_recipe` returns, unless you write that.
    module_ : torch.nn.Module
    history_ : dict of lists
        The learning curve: "step", "seconds", "train_loss" and "validation_loss".
    """

    recipe: Recipe = Recipe()

    @abstractmethod
    def build_module(self) -> torch.nn.Module:
        """Return a new module for ``self.task_`` and ``self.window_``.

        It is called as ``module(x, times)``, with x of shape (batch, context, inputs) and times of
        shape (context,) on [0, 1]. The last ``window_.block`` rows that it returns are the answer.
        """

    def choose_window(self, problem: Problem) -> Window:
        """Return the window to train on. `build_module` may use what else this sets on self."""
        context = int(np.clip(6 * problem.train.timescale, 32, 128))
        return problem.window(context, block=min(context // 4, problem.task.horizon))

    def choose_recipe(self, problem: Problem) -> Recipe:
        """Return the loss, optimiser, rate and so on, for where the user's parameters are None."""
        return self.recipe

    def prepare(self, problem: Problem) -> None:
        """Set the new module's buffers or first weights from the data."""

    def sample(self, examples: Examples, count: int, rng: np.random.Generator) -> Sequence[Array]:
        """Draw a batch of `count` windows."""
        return self.window_.draw(examples, count, rng, replace=True)

    def loss(self, batch: Sequence[Tensor], criterion: Callable[..., Tensor]) -> Tensor:
        """Return the scalar to minimise on a batch from `sample`."""
        x, y = batch
        return criterion(self.forward(x), y)

    def finish(self, problem: Problem) -> None:
        """Do what is left once the module holds its best weights."""

    def fit(self, problem: Problem) -> Self:
        """Build the module and train it, leaving torch's global generators as they were."""
        from nosmooth.training.loop import train  # skorch is slow to import, and predict needs none

        self.task_ = problem.task
        self.window_ = self.choose_window(problem)

        @lru_cache(maxsize=1)
        def share(index: int) -> Examples:
            if problem.reload is None or index == 0:
                return problem.train
            return problem.reload(np.random.default_rng([problem.seed, index]))

        def sample(rng: np.random.Generator, progress: float) -> Sequence[Array]:
            return self.sample(share(int(SHARES * progress)), recipe.batch_size, rng)

        rng, held_out = np.random.default_rng(problem.seed), problem.validation
        if not len(self.window_.starts(problem.train)):
            raise ValueError(NO_TARGETS)
        if not len(self.window_.starts(held_out)):
            held_out = problem.train
        on_cuda = problem.options.device.startswith("cuda")
        with torch.random.fork_rng(None if on_cuda else []), torch.enable_grad():
            torch.manual_seed(problem.seed)
            self.module_ = self.build_module()
            self.prepare(problem)
            recipe = self.choose_recipe(problem).overridden_by(problem.options)
            validation = [
                self.sample(held_out, recipe.batch_size, rng) for _ in range(VALIDATION_BATCHES)
            ]
            self.history_ = train(
                self.module_,
                sample=sample,
                objective=self.loss,
                validation=validation,
                recipe=recipe,
                options=problem.options,
                seed=problem.seed,
            )
        self.module_.eval().zero_grad()
        self.finish(problem)
        return self

    def forward(self, x: Tensor) -> Tensor:
        """Do `predict` on tensors, with gradients."""
        y = self.module_(x, torch.linspace(0, 1, x.shape[1], device=x.device))
        block, n_outputs = self.window_.block, self.task_.n_outputs
        if y.ndim != 3 or len(y) != len(x) or y.shape[1] < block or y.shape[2] != n_outputs:
            raise ValueError(
                f"The module of {type(self).__module__}.{type(self).__name__} returned shape "
                f"{tuple(y.shape)} for input {tuple(x.shape)}. It must return (batch, time, "
                f"channel) = ({len(x)}, at least {block}, {n_outputs})."
            )
        return y[:, -block:]

    def compose(self, past: Tensor, future: Tensor) -> Tensor:
        """Do `forecast` on tensors, so that a rollout stays on the device."""
        return self.window_.compose(self.forward, past, future, torch)

    @torch.inference_mode()
    def predict(self, x: Array) -> Array:
        return self.forward(self._tensor(x)).cpu().numpy()

    @torch.inference_mode()
    def forecast(self, past: Array, future: Array) -> Array:
        return self.compose(self._tensor(past), self._tensor(future)).cpu().numpy()

    def to(self, device: str) -> Self:
        if self._device != torch.device(device):
            self.module_.to(device)
        return self

    def get_state(self) -> dict[str, Any]:
        weights = {name: value.cpu().numpy() for name, value in self.module_.state_dict().items()}
        return super().get_state() | {"module_": weights}

    def set_state(self, state: dict[str, Any]) -> Self:
        super().set_state(state)
        weights = {name: torch.tensor(value) for name, value in state["module_"].items()}
        with torch.device("meta"):  # compares sizes before any memory is spent on them
            self.build_module().load_state_dict(weights, assign=True)
        with torch.random.fork_rng([]):
            self.module_ = self.build_module().eval()
        self.module_.load_state_dict(weights)
        return self

    @property
    def _device(self) -> torch.device:
        return next(self.module_.parameters()).device

    def _tensor(self, x: Array) -> Tensor:
        return torch.as_tensor(np.require(x, np.float32, ["C", "W"]), device=self._device)
