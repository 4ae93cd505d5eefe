"""Carry an unfinished fit over a kill."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from skorch.callbacks import Callback

from nosmooth.data.files import replacing


class Checkpoint(Callback):
    """Write the whole state of training after each epoch, and resume from it if it is there.

    The file is removed when the fit ends. `fingerprint` stands for the data and settings, so that
    a fit neither resumes from nor overwrites the file of another.
    """

    def __init__(self, path: Path, fingerprint: str) -> None:
        self.path = path
        self.fingerprint = fingerprint

    def on_train_begin(self, net: Any, **_: Any) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not self.path.exists():
            return
        advice = "Delete it to start afresh, or set another checkpoint path."
        try:
            state = torch.load(self.path, map_location=net.device, weights_only=True)
            fingerprint = state["fingerprint"]
        except (pickle.UnpicklingError, EOFError, LookupError, RuntimeError, TypeError) as error:
            raise ValueError(f"{self.path} is not a checkpoint. {advice}") from error
        if fingerprint != self.fingerprint:
            raise ValueError(
                f"{self.path} is from a fit with other data, settings or random_state; resuming "
                f"needs all three unchanged, and random_state an integer. {advice}"
            )
        net.module_.load_state_dict(state["module"])
        net.optimizer_.load_state_dict(state["optimizer"])
        net.history.extend(state["history"])
        net.budget.resume(*state["budget"])
        for name, memory in _memories(net).items():
            memory.update(state["memories"][name])

    def on_epoch_end(self, net: Any, **_: Any) -> None:
        if net.replicas.rank > 0:
            return
        columns = ("epoch", "step", "seconds", "train_loss", "valid_loss")
        state = {
            "fingerprint": self.fingerprint,
            "module": net.module_.state_dict(),
            "optimizer": net.optimizer_.state_dict(),
            "history": [
                {"batches": []} | {key: np.asarray(row[key]).item() for key in columns}
                for row in net.history
            ],
            "budget": (net.budget.step, net.budget.seconds, net.budget.progress),
            "memories": _memories(net),
        }
        with replacing(self.path) as draft:
            torch.save(state, draft)

    def on_train_end(self, net: Any, **_: Any) -> None:
        self.path.unlink(missing_ok=True)


def _memories(net: Any) -> dict[str, dict[str, Any]]:
    return {name: each.memory for name, each in net.callbacks_ if hasattr(each, "memory")}
