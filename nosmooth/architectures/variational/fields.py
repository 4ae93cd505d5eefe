"""Vector fields of the standardised state, per step: learned from data, or a system's own."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from nosmooth.architectures.variational.assimilation import EXACT, noise_variance
from nosmooth.data import Array

if TYPE_CHECKING:
    from nosmooth.systems import System

# The integral over the middle step of the quintic through six samples.
QUADRATURE = np.array([11, -93, 802, 802, -93, 11]) / 1440
MULTIPLICATIONS = 5 * 10**9  # what a regression may spend, if it has 15 rows for each feature
BATCH_VALUES = 2**21


@dataclass(frozen=True)
class LearnedField:
    """``constant + linear z + z' hessian z / 2 + readout tanh(projection z + shift)``."""

    constant: Tensor  # (size,)
    linear: Tensor  # (size, size)
    hessian: Tensor  # (size, size, size), symmetric in the last two axes
    projection: Tensor  # (width, size)
    shift: Tensor  # (width,)
    readout: Tensor  # (size, width)

    def __call__(self, states: Tensor) -> tuple[Tensor, Tensor]:
        size = len(self.constant)
        rows = states.reshape(-1, size)
        jacobian = torch.addmm(self.linear.flatten(), rows, self.hessian.flatten(0, 1).T)
        jacobian = jacobian.view(-1, size, size)
        slope = self.constant + ((rows[:, None] @ jacobian.mT)[:, 0] + rows @ self.linear.T) / 2
        if len(self.shift):
            units = torch.addmm(self.shift, rows, self.projection.T).tanh_()
            slope += units @ self.readout.T
            outer = self.readout.T[:, :, None] * self.projection[:, None]
            jacobian = jacobian + torch.tensordot(1 - units**2, outer, dims=1)
        return slope.view(states.shape), jacobian.view(*states.shape, size)


@dataclass(frozen=True)
class SystemField:
    """A system's equations, for states whose channel ``i`` is its variable ``variables[i]``."""

    system: "System"
    variables: Tensor
    mean: Tensor
    scale: Tensor
    dt: Tensor

    def __call__(self, states: Tensor) -> tuple[Tensor, Tensor]:
        # Gauss-Newton needs few digits of the Jacobian, and differences cost half of autodiff.
        step, size = 1e-7, len(self.mean)
        nudges = torch.cat([self.scale.new_zeros(1, size), torch.diag(step * self.scale)])
        order = self.variables.argsort()
        physical = (self.mean + self.scale * states)[..., None, order] + nudges[:, order]
        slopes = self.system.vector_field(physical)[..., self.variables] * (self.dt / self.scale)
        return slopes[..., 0, :], ((slopes[..., 1:, :] - slopes[..., :1, :]) / step).mT


def learn_field(runs: Tensor, width: int, rng: np.random.Generator) -> dict[str, Array]:
    """Return the arrays of the `LearnedField`, with `width` tanh units, that best explains `runs`.

    This is a linear regression of the steps in (run, time, size) on the integrals of the features.
    Noise in those would shrink the coefficients however much data there is. So on noisy data the
    features of the sample before the quadrature, whose noise is independent, are instruments.
    """
    (_, length, size), device = runs.shape, runs.device
    projection, shift = (torch.as_tensor(a, device=device) for a in _draw_units(size, width, rng))
    first, second = torch.triu_indices(size, size, device=device)
    n_features, n_steps = 1 + size + len(first) + width, length - len(QUADRATURE)
    runs = runs[: max(MULTIPLICATIONS // n_features**2, 15 * n_features) // n_steps]
    noisy = bool(noise_variance(runs).mean(0).max() > 100 * EXACT)

    bands = sum(weight * np.eye(n_steps, length - 1, k) for k, weight in enumerate(QUADRATURE))
    integrate = torch.as_tensor(bands, device=device)
    gram, cross = runs.new_zeros(2, n_features, n_features)
    moments = runs.new_zeros(n_features, size)
    for z in runs.split(BATCH_VALUES // (length * n_features) + 1):
        units = torch.tanh(z @ projection.T + shift)
        products = z[..., first] * z[..., second]
        features = torch.cat([torch.ones_like(z[..., :1]), z, products, units], dim=2)
        integrals = (integrate @ features[:, 1:]).flatten(0, 1)
        instruments = features[:, :n_steps].flatten(0, 1) if noisy else integrals
        gram += instruments.T @ instruments
        moments += instruments.T @ z.diff(dim=1)[:, 3:-2].flatten(0, 1)
        if noisy:
            cross += instruments.T @ integrals

    weights = _two_stage(gram, cross, moments) if noisy else _ridge_solve(gram, moments, 1e-13)
    constant, linear, quadratic, readout = weights.T.split([1, size, len(first), width], dim=1)
    triangle = runs.new_zeros(size, size, size)
    triangle[:, first, second] = quadratic
    field = LearnedField(constant[:, 0], linear, triangle + triangle.mT, projection, shift, readout)
    return {name: value.contiguous().cpu().numpy() for name, value in vars(field).items()}


def _draw_units(size: int, width: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw tanh units of all sharpnesses. Most read few channels, as most physical terms do."""
    n_read = np.minimum(rng.choice([1, 2, 3, size], (width, 1)), size)
    reads = rng.random((width, size)).argsort(axis=1) < n_read
    directions = reads * rng.standard_normal((width, size))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    sharpness = np.exp(rng.uniform(np.log(0.3), np.log(3), width))
    return sharpness[:, None] * directions, sharpness * rng.uniform(-2.5, 2.5, width)


def _two_stage(gram: Tensor, cross: Tensor, moments: Tensor) -> Tensor:
    """Return the two-stage least-squares coefficients, from the instruments' products."""
    first_stage = _ridge_solve(gram, cross, 1e-6)
    return _ridge_solve(cross.T @ first_stage, first_stage.T @ moments, 1e-8)


def _ridge_solve(gram: Tensor, right: Tensor, ridge: float) -> Tensor:
    penalty = torch.diag(ridge * gram.diagonal().mean().expand(len(gram)))
    return torch.linalg.solve(gram + penalty, right)
