from torch import nn

from nosmooth.architectures import NeuralArchitecture


class MLP(NeuralArchitecture):
    """A perceptron from a whole window to a whole block."""

    def __init__(self, *, width=128):
        self.width = width

    def build_module(self):
        return Perceptron(
            nn.Flatten(),
            nn.Linear(self.window_.context * self.task_.n_inputs, self.width),
            nn.Tanh(),
            nn.Linear(self.width, self.window_.block * self.task_.n_outputs),
            nn.Unflatten(1, (self.window_.block, self.task_.n_outputs)),
        )


class Perceptron(nn.Sequential):
    def forward(self, x, times):
        return super().forward(x)
