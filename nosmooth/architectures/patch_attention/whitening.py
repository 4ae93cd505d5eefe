"""The linear part of the operator: whitening, the least-squares path, and the residual's axes."""

from math import comb
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nosmooth.architectures.patch_attention.layout import Branch
from nosmooth.architectures.targets import filled
from nosmooth.data import Array

ROUNDING = 1e-11  # a variance that float32 cannot tell from none


class Patches(NamedTuple):
    """A batch of windows as tokens, with the noise variance at which they were whitened."""

    features: Tensor  # (batch, token, feature)
    noise: Tensor  # (batch, 1, 1)


class Whitening(nn.Module):
    """Patches in their principal axes, each axis weighed as a Wiener filter would.

    The weak axes of a smooth signal are its high derivatives. They hold what is hidden, so they are
    brought up to unit variance, and that would amplify any noise. So the noise of each window is
    measured, and the axes that it drowns are shut off: the coordinate c on an axis of variance λ
    becomes c √λ / (λ + noise). The linear path from these features is then the best linear answer
    at every noise level, and the deviation of what it leaves to the network is known as well.
    """

    channels: Tensor
    roughness: Tensor
    mean: Tensor
    axes: Tensor
    variances: Tensor
    linear: Tensor
    intercept: Tensor
    residual_axes: Tensor
    residual_variances: Tensor
    leak: Tensor
    differences: Tensor

    def __init__(self, branch: Branch, n_inputs: int, n_outputs: int) -> None:
        super().__init__()
        self.branch = branch
        n_values, n_answers = branch.patch * branch.rank, branch.rows * n_outputs
        n_features, n_residuals = branch.n_features, branch.n_residuals
        shapes = {
            "channels": (n_inputs, branch.rank),
            "roughness": (n_inputs,),
            "mean": (n_values,),
            "axes": (n_values, n_features),
            "variances": (n_features,),
            "linear": (n_features, n_answers),
            "intercept": (n_answers,),
            "residual_axes": (n_residuals, n_answers),
            "residual_variances": (n_residuals,),
            "leak": (n_features, n_residuals),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))
        differences = torch.tensor(noise_filter(branch.context, 6), dtype=torch.float32)
        self.register_buffer("differences", differences, persistent=False)

    def encode(self, x: Tensor, caution: float = 1.0) -> Patches:
        """Whiten windows (batch, time, inputs), of whole patches and at most the context."""
        excess = (self._roughness(x.detach()) - self.roughness).relu().mean(dim=1)
        noise = ((caution * self.branch.floor) ** 2 + excess)[:, None, None]
        return Patches((self._patches(x) - self.mean) @ self.axes / (self.variances + noise), noise)

    def decode(self, patches: Patches, residual: Tensor) -> Tensor:
        """Return each token's flat answer: the linear path plus a `residual` of unit scale."""
        shut_off = patches.noise / (self.variances + patches.noise)
        deviations = (self.residual_variances + shut_off.square() @ self.leak).sqrt()
        correction = (residual * deviations) @ self.residual_axes
        return patches.features @ self.linear + self.intercept + correction

    @torch.no_grad()
    def fit(self, x: Tensor, y: Tensor) -> None:
        """Set every buffer from windows and their targets, which may hold NaN."""
        branch = self.branch
        self.roughness.copy_(2 * self._roughness(x).quantile(0.99, dim=0))
        self.channels.copy_(principal_axes(x[:, -1].double(), branch.rank)[1])
        patches = self._patches(x)
        patches = (patches.flatten(0, 1) if branch.dense else patches[:, -1]).double()
        self.mean.copy_(patches.mean(dim=0))
        variances, axes = principal_axes(patches, branch.n_features)
        white = (patches - patches.mean(dim=0)) @ (axes / variances.sqrt())
        intercept, linear, residual = _regress(white, y.double().reshape(len(white), -1))

        shut_off = branch.floor**2 / (variances + branch.floor**2)
        left_over = residual + (white * shut_off) @ linear
        _, residual_axes = principal_axes(left_over, branch.n_residuals)
        self.axes.copy_(axes * variances.sqrt())
        self.variances.copy_(variances)
        self.linear.copy_(linear)
        self.intercept.copy_(intercept)
        self.residual_axes.copy_(residual_axes.T)
        self.residual_variances.copy_((residual @ residual_axes).square().mean(dim=0) + ROUNDING)
        self.leak.copy_((linear @ residual_axes).square())

    def _patches(self, x: Tensor) -> Tensor:
        return (x @ self.channels).view(len(x), x.shape[1] // self.branch.patch, -1)

    def _roughness(self, x: Tensor) -> Tensor:
        unused = self.branch.context - x.shape[1]
        differences = self.differences[unused:, unused:]
        return (x.mT @ differences.T).square().sum(dim=2) / max(len(differences), 1)


def noise_filter(length: int, order: int) -> Array:
    """Return rows of high differences, which cancel a smooth signal and keep noise at its size."""
    order = min(order, length // 2)
    return np.diff(np.eye(length), n=order, axis=0) / comb(2 * order, order) ** 0.5


def principal_axes(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the `count` largest variances of some rows, and their axes as columns."""
    centred = rows - rows.mean(dim=0)
    variances, axes = torch.linalg.eigh(centred.T @ centred / len(rows))
    return variances.flip(0)[:count].clamp(min=0) + ROUNDING, axes.flip(1)[:, :count]


def _regress(white: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the intercept, weights and residual of least squares on white features."""
    if y.isnan().any():
        y = torch.tensor(filled(y.numpy(), white.numpy()))
    intercept, weights = y.mean(dim=0), white.T @ y / len(y)
    return intercept, weights, y - intercept - white @ weights
