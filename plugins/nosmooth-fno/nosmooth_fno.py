"""The Fourier neural operator of `neuraloperator`, over time."""

import neuralop.models
import numpy as np
from torch import Tensor, nn

from nosmooth.architectures import NeuralArchitecture, Problem, Recipe, Window


class FNO(NeuralArchitecture):
    """A Fourier neural operator from a window of samples to a block of answers.

    Parameters
    ----------
    width : int or None, default=None
        Latent channels. None is twice the data's channels, within 32 and 128.
    depth : int, default=4
        Fourier layers.
    modes : int, default=16
        The frequencies that each layer mixes.
    """

    recipe = Recipe(learning_rate=1e-2, batch_size=32, steps=4000)

    def __init__(self, *, width: int | None = None, depth: int = 4, modes: int = 16) -> None:
        self.width = width
        self.depth = depth
        self.modes = modes

    def choose_window(self, problem: Problem) -> Window:
        context = int(np.clip(2 ** np.ceil(np.log2(2 * problem.train.timescale)), 32, 128))
        return problem.window(context, block=min(context // 2, problem.task.horizon))

    def build_module(self) -> nn.Module:
        n_inputs, n_outputs = self.task_.n_inputs, self.task_.n_outputs
        operator = _Operator(
            n_modes=(2 * (self.modes - 1),),  # neuraloperator counts both signs
            in_channels=n_inputs + 1,
            out_channels=n_outputs,
            hidden_channels=self.width or min(max(2 * max(n_inputs, n_outputs), 32), 128),
            n_layers=self.depth,
            positional_embedding=None,
        )
        return _OverTime(operator, self.task_.kind == "forecasting")


class _Operator(neuralop.models.FNO):
    # neuraloperator adds its constructor's arguments to the state, and a model file holds no code.
    state_dict = nn.Module.state_dict


class _OverTime(nn.Module):
    def __init__(self, operator: _Operator, forecasts: bool) -> None:
        super().__init__()
        self.operator = operator
        self.forecasts = forecasts

    def forward(self, x: Tensor, times: Tensor) -> Tensor:
        timed = nn.functional.pad(x, (0, 1))
        timed[:, :, -1] = times
        y = self.operator(timed.mT.contiguous()).mT
        # A forecast is learned as the change from the last sample.
        return y + x[:, -1:, : y.shape[2]] if self.forecasts else y
