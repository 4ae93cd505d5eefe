"""The training loop of every neural architecture."""

import copy
import math
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import joblib
import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import PassthroughScoring
from torch import Tensor

from nosmooth.data import Array
from nosmooth.training.budget import Budget
from nosmooth.training.callbacks import KeepBest, Progress, Schedule
from nosmooth.training.losses import LOSSES, Criterion, Loss
from nosmooth.training.options import Recipe, TrainingOptions
from nosmooth.training.replicas import Replicas
from nosmooth.training.soap import SOAP

Batch = Sequence[Tensor]
Choice = TypeVar("Choice")

DRAWN_VALUES = 2**19
OPTIMIZERS: dict[str, Callable[..., Any]] = {
    "soap": SOAP,
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "sgd": torch.optim.SGD,
}


def train(
    module: torch.nn.Module,
    *,
    sample: Callable[[np.random.Generator, float], Sequence[Array]],
    objective: Callable[[Batch, Loss], Tensor],
    validation: Sequence[Sequence[Array]],
    recipe: Recipe,
    options: TrainingOptions,
    seed: int,
) -> dict[str, list[float]]:
    """Train `module` in place, leave it with its best weights, and return the learning curve.

    Parameters
    ----------
    sample : callable
        Draws a batch from a generator, given the fit's progress from 0 to 1.
    objective : callable
        Turns a batch of tensors and a loss function into the scalar to minimise.
    validation : sequence of batches
    """
    _look_up("schedule", recipe.schedule, dict.fromkeys(Schedule.NAMES))
    callbacks = [
        ("keep_best", KeepBest()),
        ("schedule", Schedule(recipe.schedule)),
        *copy.deepcopy(list(options.callbacks or [])),
        ("progress", Progress(options.verbose)),
    ]
    if options.checkpoint is not None:
        from nosmooth.training.checkpoint import Checkpoint  # it brings in the slow file readers

        shapes = [tuple(parameter.shape) for parameter in module.parameters()]
        settings = [recipe.learning_rate, recipe.batch_size, recipe.schedule, options.max_steps]
        fingerprint = joblib.hash([validation, shapes, settings, seed])
        callbacks.append(("checkpoint", Checkpoint(Path(options.checkpoint), fingerprint)))
    steps = options.max_steps or (recipe.steps if options.deadline is None else math.inf)
    net = Trainer(
        module,
        criterion=Criterion(_look_up("loss", recipe.loss, LOSSES)),
        optimizer=_look_up("optimizer", recipe.optimizer, OPTIMIZERS),
        lr=recipe.learning_rate,
        callbacks=callbacks,
        device=options.device,
        verbose=0,
        sample=sample,
        objective=objective,
        validation=validation,
        seed=seed,
        replicas=Replicas(options.device, seed),
        budget=Budget(steps, options.time_left),
    )
    threads = torch.get_num_threads()
    torch.set_num_threads(min(threads, recipe.threads or threads))
    try:
        net.fit(None)
    finally:
        torch.set_num_threads(threads)
    columns = {"validation_loss": "valid_loss"} | {k: k for k in ("step", "seconds", "train_loss")}
    return {name: [row[key] for row in net.history] for name, key in columns.items()}


class Trainer(NeuralNet):
    """A skorch net that draws whole random batches, and runs until its budget is spent."""

    def __init__(
        self,
        module: torch.nn.Module,
        *,
        sample: Callable[[np.random.Generator, float], Sequence[Array]],
        objective: Callable[[Batch, Loss], Tensor],
        validation: Sequence[Sequence[Array]],
        seed: int,
        replicas: Replicas,
        budget: Budget,
        **kwargs: Any,
    ) -> None:
        super().__init__(module, **kwargs)
        self.sample = sample
        self.objective = objective
        self.validation = [self._tensors(batch) for batch in validation]
        self.seed = seed
        self.replicas = replicas
        self.budget = budget

    def get_default_callbacks(self) -> list[tuple[str, Any]]:
        return [("train_loss", PassthroughScoring(name="train_loss", on_train=True))]

    def partial_fit(self, X: None, y: None = None, **_: Any) -> "Trainer":
        """Run the epochs. Unlike skorch's own, this lets Ctrl-C through."""
        self.notify("on_train_begin", X=X, y=y)
        self._learned = list(self.module_.parameters())
        while self.budget.progress < 1:
            self.notify("on_epoch_begin", dataset_train=None, dataset_valid=None)
            self.module_.train()
            self.run_single_epoch(self._epoch(), True, "train", self.train_step)
            self.history.record("step", self.budget.step)
            self.history.record("seconds", self.budget.seconds)
            try:
                self.notify("on_epoch_end", dataset_train=None, dataset_valid=None)
            except KeyboardInterrupt as stop:
                if not _raised_on_purpose(stop):
                    raise
                break
        self.notify("on_train_end", X=X, y=y)
        return self

    def train_step_single(self, batch: Batch, **_: Any) -> dict[str, Any]:
        loss = self.objective([self.replicas.share(part) for part in batch], self.criterion_)
        loss.backward()
        loss = loss.detach()
        gradients = [p.grad for p in self._learned if p.grad is not None]
        self.replicas.average([loss, *gradients])
        if not math.isfinite(loss.item()):
            raise FloatingPointError(
                f"The training loss became {loss.item()} at step {self.budget.step + 1}. Lower "
                f"learning_rate (now {self.lr:g}), and check any loss or module of your own."
            )
        return {"loss": loss, "y_pred": None}

    @torch.no_grad()
    def validation_loss(self) -> float:
        """Return the mean objective over the validation batches."""
        self.module_.eval()
        losses = [self.objective(batch, self.criterion_).item() for batch in self.validation]
        return self.replicas.largest(float(np.mean(losses)))

    def _epoch(self) -> Iterator[Batch]:
        # Seeding each epoch by its first step makes a resumed fit equal an unbroken one.
        rng = np.random.default_rng([self.seed, self.budget.step])
        torch.manual_seed(rng.integers(2**63))
        for _, batch in zip(self.budget.epoch(self.replicas), self._batches(rng), strict=False):
            yield batch

    def _batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        """Draw small batches several at a time: a step would push the sampler out of the cache."""
        size = sum(part.numel() for part in self.validation[0])
        count = int(np.clip(DRAWN_VALUES // size, 1, 25))
        while True:
            yield from [self._tensors(self.sample(rng, self.budget.progress)) for _ in range(count)]

    def _tensors(self, batch: Sequence[Array]) -> Batch:
        return [torch.as_tensor(part, device=self.device) for part in batch]


def _raised_on_purpose(stop: KeyboardInterrupt) -> bool:
    """Tell a callback's `raise KeyboardInterrupt`, skorch's way to stop early, from Ctrl-C."""
    return "KeyboardInterrupt" in (traceback.extract_tb(stop.__traceback__)[-1].line or "")


def _look_up(parameter: str, choice: str | Choice, known: Mapping[str, Choice]) -> Choice:
    if not isinstance(choice, str):
        return choice
    if choice not in known:
        raise ValueError(f"Unknown {parameter} {choice!r}. Choose from: {', '.join(known)}.")
    return known[choice]
