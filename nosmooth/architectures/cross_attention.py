"""The paper's encoder and cross-attention decoder."""

from typing import ClassVar

from torch import nn

from nosmooth.architectures.attention import CrossAttentionOperator
from nosmooth.architectures.transformer import Transformer


class CrossAttention(Transformer):
    """The encoder of `Transformer`, read by one decoder layer at the times of the answer.

    The answer has its own grid, which suits a horizon much shorter than the past. Windows and
    training are those of `Transformer`.

    Parameters
    ----------
    size : {"small", "paper"}, default="small"
        "small" suits a CPU: width 64, 3 encoder layers and 4 heads. "paper" has 1024, 6 and 8.
    width, depth, heads : int or None, default=None
        Latent channels, encoder layers and heads. Each that is set overrides `size`.
    """

    sizes: ClassVar[dict[str, tuple[int, int, int]]] = {"small": (64, 3, 4), "paper": (1024, 6, 8)}

    def build_module(self) -> nn.Module:
        return CrossAttentionOperator(
            self.task_.n_inputs, self.task_.n_outputs, *self._shape(), self.window_.block
        )
