"""Weak-constraint 4D-Var by Gauss-Newton, on batches of windows."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from nosmooth.architectures.variational.tridiagonal import solve_tridiagonal

# From states (..., size) to their change per step (..., size) and its Jacobian (..., size, size).
Field = Callable[[Tensor], tuple[Tensor, Tensor]]

MAX_ITERATIONS = 12
NOISE_ORDER = 8
EXACT = 1e-4**2  # a sensor with less noise than this variance is taken at its word


def noise_variance(records: Tensor) -> Tensor:
    """Estimate the white noise on each channel of (batch, time, channel): (batch, channel).

    A high difference all but removes a well-sampled signal, and scales noise by a known factor.
    """
    differences = torch.diff(records, NOISE_ORDER, dim=1)
    return differences.square().mean(1) / math.comb(2 * NOISE_ORDER, NOISE_ORDER)


def defects(field: Field, states: Tensor, free: slice) -> tuple[Tensor, Tensor, Tensor]:
    """Return how far each step of (batch, time, size) is from obeying the field.

    This is the Hermite-Simpson rule: fourth order, stable on stiff fields, and between two
    neighbours only. The defects come with their Jacobians by the `free` channels of the earlier
    state and of the later one.
    """
    slope, jacobian = field(states)
    early, late = slice(None, -1), slice(1, None)
    middle = (states[:, early] + states[:, late]) / 2 + (slope[:, early] - slope[:, late]) / 8
    middle_slope, middle_jacobian = field(middle)
    defect = states.diff(dim=1) - (slope[:, early] + 4 * middle_slope + slope[:, late]) / 6

    identity = torch.eye(states.shape[2], dtype=states.dtype, device=states.device)[:, free]
    jacobian, shared = jacobian[..., free], middle_jacobian[..., free] / 3
    by_early = (
        -identity - shared - jacobian[:, early] / 6 - middle_jacobian @ jacobian[:, early] / 12
    )
    by_late = identity - shared - jacobian[:, late] / 6 + middle_jacobian @ jacobian[:, late] / 12
    return defect, by_early, by_late


def assimilate(
    field: Field,
    start: Tensor,
    *,
    variance: Tensor,
    model_variance: Tensor,
    free: slice,
    tolerance: float = 1e-3,  # the error after such a step is about its square
) -> tuple[Tensor, Tensor]:
    """Find the trajectories that best agree with both `start` and the field.

    Minimises ``sum((states - start)**2 / variance) + sum(defects**2 / model_variance)``. Each
    window iterates until its own step is below `tolerance`, so none depends on its batch.

    Parameters
    ----------
    start : tensor of shape (batch, time, size)
        The observations beside the first guess.
    variance, model_variance : tensors of shape (batch, size)
    free : slice
        The channels that may move.

    Returns
    -------
    states : tensor of shape (batch, time, size)
    misfit : tensor of shape (batch,)
        The cost for each value; near 1 when the variances are right, NaN after a breakdown.
    """
    states, misfit = start.clone(), start.new_empty(len(start))
    active = torch.arange(len(start), device=start.device)
    for _ in range(MAX_ITERATIONS):
        current = states[active]
        defect, by_early, by_late = defects(field, current, free)
        whiten = model_variance[active, None, :, None].rsqrt()
        defect, by_early, by_late = defect[..., None] * whiten, by_early * whiten, by_late * whiten
        weight = 1 / variance[active, None, free, None]
        departure = (current - start[active])[..., free, None]

        diagonal = torch.diag_embed(weight[..., 0]).repeat(1, start.shape[1], 1, 1)
        gradient = weight * departure
        for jacobian, rows in ((by_early, slice(None, -1)), (by_late, slice(1, None))):
            diagonal[:, rows] += jacobian.mT @ jacobian
            gradient[:, rows] += jacobian.mT @ defect
        step = -solve_tridiagonal(diagonal, by_early.mT @ by_late, gradient)
        states[active, :, free] += step[..., 0]

        moving = step.square().mean((1, 2, 3)).sqrt() > tolerance
        # The linearised defect is the true one only once the step is small.
        left = defect + by_early @ step[:, :-1] + by_late @ step[:, 1:]
        left = torch.where(moving[:, None, None, None], defect, left)
        cost = left.square().sum((1, 2, 3)) + (weight * (departure + step) ** 2).sum((1, 2, 3))
        misfit[active] = cost / start[0].numel()
        active = active[moving]
        if not len(active):
            break
    return states, misfit
