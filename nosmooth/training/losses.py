"""Losses on (batch, time, channel) tensors."""

from collections.abc import Callable

import torch
from torch import Tensor

Loss = Callable[[Tensor, Tensor], Tensor]


def l2(prediction: Tensor, target: Tensor) -> Tensor:
    """Each window's root mean square error, averaged: a few hard windows cannot dominate."""
    return _norm(prediction - target).mean() / target[0].numel() ** 0.5


def relative_l2(prediction: Tensor, target: Tensor) -> Tensor:
    """The paper's loss: each window's error norm over the norm of its target."""
    return (_norm(prediction - target) / _norm(target).clamp(min=1e-2)).mean()


LOSSES: dict[str, Loss] = {
    "l2": l2,
    "relative-l2": relative_l2,
    "mse": torch.nn.functional.mse_loss,
}


class Criterion(torch.nn.Module):
    """A loss to which a missing (NaN) target adds no error."""

    def __init__(self, loss: Loss) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        return self.loss(prediction, torch.where(target.isnan(), prediction.detach(), target))


def _norm(windows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(windows.flatten(1), dim=1)
