"""The skorch callbacks of every fit. What one must remember over a restart is in its `memory`."""

import math
import sys
from typing import Any

import torch
from skorch.callbacks import Callback
from tqdm.auto import tqdm


class Schedule(Callback):
    """Warm the learning rate up, then follow a `Recipe.schedule`."""

    NAMES = ("linear", "plateau", "constant")

    def __init__(self, name: str) -> None:
        self.name = name
        self.memory = {"factor": 1.0, "best": math.inf, "stalled": 0}

    def on_batch_begin(self, net: Any, **_: Any) -> None:
        budget = net.budget
        warmth = min(1, max((budget.step + 1) / 100, budget.progress / 0.1))
        factor = 1 - budget.progress if self.name == "linear" else self.memory["factor"]
        # Scaling the present rate, not setting it, keeps what a user's own scheduler did.
        for group in net.optimizer_.param_groups:
            group["lr"] *= warmth * factor / group.get("schedule", 1)
            group["schedule"] = warmth * factor

    def on_epoch_end(self, net: Any, **_: Any) -> None:
        if self.name != "plateau":
            return
        memory, loss = self.memory, net.history[-1, "valid_loss"]
        memory["stalled"] = 0 if loss < memory["best"] else memory["stalled"] + 1
        memory["best"] = min(loss, memory["best"])
        if memory["stalled"] > 2:
            memory.update(factor=memory["factor"] / 2, stalled=0)


class KeepBest(Callback):
    """Validate each epoch's mean weights, end on the best, and stop when that is long past.

    The mean is nearly what annealing the rate would give, so a fit that overfits halfway through
    its schedule loses little by stopping there.
    """

    def __init__(self) -> None:
        self.memory: dict[str, Any] = {"loss": math.inf, "step": 0, "weights": None}

    def on_epoch_begin(self, net: Any, **_: Any) -> None:
        self._weights = [p.data for p in net.module_.parameters()]
        self._mean = [weight.clone() for weight in self._weights]
        self._count = 0

    def on_batch_end(self, net: Any, **_: Any) -> None:
        if net.budget.step % 4 == 0:
            self._count += 1
            torch._foreach_lerp_(self._mean, self._weights, 1 / self._count)

    def on_epoch_end(self, net: Any, **_: Any) -> None:
        losses = [self._judge(net)] if net.budget.progress == 1 else []
        last = [weight.clone() for weight in self._weights]
        torch._foreach_copy_(self._weights, self._mean)
        losses.append(self._judge(net))
        torch._foreach_copy_(self._weights, last)
        net.history.record("valid_loss", min(losses))
        if net.budget.step > 2.5 * self.memory["step"] + 500:
            net.budget.progress = 1

    def on_train_end(self, net: Any, **_: Any) -> None:
        if self.memory["weights"] is not None:
            net.module_.load_state_dict(self.memory["weights"])

    def _judge(self, net: Any) -> float:
        loss = net.validation_loss()
        if loss < self.memory["loss"]:
            weights = {name: value.clone() for name, value in net.module_.state_dict().items()}
            self.memory.update(loss=loss, step=net.budget.step, weights=weights)
        return loss


class Progress(Callback):
    """Draw a bar once a fit has run for two seconds: on request, or in a terminal or notebook."""

    def __init__(self, verbose: bool | None) -> None:
        self.verbose = verbose

    def on_train_begin(self, net: Any, **_: Any) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        shown = watched if self.verbose is None else self.verbose
        self._bar = tqdm(
            total=1.0,
            desc="Training",
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
            delay=0 if self.verbose else 2,
            leave=False,
            disable=not shown or net.replicas.rank > 0,
        )

    def on_batch_end(self, net: Any, **_: Any) -> None:
        self._bar.update(net.budget.progress - self._bar.n)

    def on_epoch_end(self, net: Any, **_: Any) -> None:
        loss = net.history[-1, "valid_loss"]
        self._bar.set_postfix_str(f"validation loss {loss:.3g}", refresh=False)

    def on_train_end(self, net: Any, **_: Any) -> None:
        self._bar.close()
