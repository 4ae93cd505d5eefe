"""Refine windows with one field and one level of trust in it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nosmooth.architectures.variational.assimilation import EXACT, Field, assimilate, noise_variance
from nosmooth.architectures.variational.fields import BATCH_VALUES
from nosmooth.data import Array

# A first guess's errors are smooth in time and share the observations' noise, so that each of its
# samples says far less than its variance suggests.
GUESS_INFLATION = 300


@dataclass(frozen=True)
class Refinement:
    """4D-Var with the variances that suit each window.

    Parameters
    ----------
    field : callable
    model_variance : array of shape (observed + hidden,)
        The variance of a step's defect.
    guess_variance : array of shape (hidden,)
        The mean squared error of the first guess.
    device : str
    """

    field: Field
    model_variance: Array
    guess_variance: Array
    device: str

    @torch.inference_mode()
    def __call__(self, x: Array, guess: Array) -> tuple[Array, Array]:
        """Return the refined (window, time, hidden), and each window's misfit."""
        n_observed = x.shape[2]
        start = self._tensor(np.concatenate([x, guess], axis=2))
        noise = noise_variance(start[:, :, :n_observed])
        exact = noise.amax(dim=1) < EXACT
        guess_variance = self._tensor(GUESS_INFLATION * self.guess_variance)
        variance = torch.cat([noise + EXACT / 100, guess_variance.expand(len(x), -1)], dim=1)
        # The floor keeps the normal equations well within float64.
        model_variance = self._tensor(self.model_variance) + 1e-6 * noise.amax(dim=1, keepdim=True)

        states, misfit = torch.empty_like(start), start.new_empty(len(x))
        values = BATCH_VALUES * (1 if start.is_cpu else 32)
        batch = max(1, values // (start.shape[1] * start.shape[2] ** 2))
        # Holding exact observations fixed leaves far smaller blocks to solve.
        for chosen, free in ((exact, slice(n_observed, None)), (~exact, slice(None))):
            for rows in filter(len, chosen.nonzero()[:, 0].split(batch)):
                states[rows], misfit[rows] = assimilate(
                    self.field,
                    start[rows],
                    variance=variance[rows],
                    model_variance=model_variance[rows],
                    free=free,
                )
        return states[:, :, n_observed:].float().cpu().numpy(), misfit.cpu().numpy()

    def _tensor(self, values: Array) -> Tensor:
        return torch.tensor(values, dtype=torch.float64, device=self.device)
