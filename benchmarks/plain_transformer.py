"""The paper's model in plain torch, sharing no code with nosmooth's."""

import time
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from nosmooth.data import Array


class PlainTransformer(nn.Module):
    """Six post-norm layers over one token a sample, with time as a channel.

    With a `horizon`, one decoder layer reads the output times and attends to the encoded input.
    """

    def __init__(self, n_inputs: int, n_outputs: int, width: int = 128, horizon: int = 0) -> None:
        super().__init__()
        sizes = {"d_model": width, "nhead": 8, "dim_feedforward": width}
        layer = {**sizes, "dropout": 0.0, "activation": "gelu", "batch_first": True}
        self.horizon = horizon
        self.lift = nn.Linear(n_inputs + 1, width)
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(**layer), 6)
        if horizon:
            self.lift_times = nn.Linear(1, width)
            self.decoder = nn.TransformerDecoderLayer(**layer)
        self.project = nn.Linear(width, n_outputs)

    def forward(self, x: Tensor) -> Tensor:
        def times(count: int) -> Tensor:
            return torch.linspace(0, 1, count, device=x.device)[:, None].expand(len(x), -1, -1)

        tokens = self.encoder(self.lift(torch.cat([x, times(x.shape[1])], dim=2)))
        if self.horizon:
            tokens = self.decoder(self.lift_times(times(self.horizon)), tokens)
        return self.project(tokens)


@dataclass
class PlainTransformerRegressor:
    """Train `PlainTransformer` on whole trajectories until `max_time` is spent.

    The paper's width of 1,024 and its batches of 64 would take only a few steps in minutes on a
    CPU, so this peer has width 128 and batches of 16, and its rate decays over the budget.
    """

    max_time: float
    random_state: int = 0

    def fit(self, X: Array, y: Array) -> Self:
        started = time.monotonic()
        torch.manual_seed(self.random_state)
        rng = np.random.default_rng(self.random_state)
        self.x_units_, self.y_units_ = (_units(a[:500]) for a in (X, y))
        self.length_ = y.shape[1]
        horizon = self.length_ if 2 * self.length_ < X.shape[1] else 0
        self.module_ = PlainTransformer(X.shape[2], y.shape[2], horizon=horizon)
        optimizer = torch.optim.Adam(self.module_.parameters())
        while (spent := (time.monotonic() - started) / self.max_time) < 1:
            optimizer.param_groups[0]["lr"] = 1e-3 * min(1, 0.1 + 20 * spent, 2 * (1 - spent))
            batch = rng.integers(len(X), size=16)
            target = _standardise(y[batch], self.y_units_)
            error = self._forward(X[batch]) - target
            optimizer.zero_grad()
            (error.flatten(1).norm(dim=1) / target.flatten(1).norm(dim=1)).mean().backward()
            optimizer.step()
        self.module_.eval()
        return self

    @torch.inference_mode()
    def predict(self, X: Array) -> Array:
        y = torch.cat([self._forward(X[start : start + 16]) for start in range(0, len(X), 16)])
        return self.y_units_[0] + self.y_units_[1] * y.numpy()

    def _forward(self, X: Array) -> Tensor:
        return self.module_(_standardise(X, self.x_units_))[:, -self.length_ :]


def _units(values: Array) -> Array:
    return np.float32([values.mean((0, 1), dtype=float), values.std((0, 1), dtype=float)])


def _standardise(values: Array, units: Array) -> Tensor:
    return torch.as_tensor((values - units[0]) / units[1], dtype=torch.float32)
