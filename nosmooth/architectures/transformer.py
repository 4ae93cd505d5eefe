"""The paper's self-attention operator, with the way that the paper trains it."""

from numbers import Integral
from typing import ClassVar

from sklearn.utils import check_scalar
from torch import Tensor, nn

from nosmooth.architectures.attention import SelfAttentionOperator
from nosmooth.architectures.neural import NeuralArchitecture
from nosmooth.architectures.problem import Problem
from nosmooth.architectures.selection import longest_context
from nosmooth.architectures.window import Window
from nosmooth.training.options import Recipe

WHOLE = 512  # a record of up to this many samples is read whole
CROP = 256  # a longer one is read in windows of this many
LIVE = 64  # with a lookahead each window answers for one sample, so it is kept short
MAX_CONTEXT = 8192


class Transformer(NeuralArchitecture):
    """The transformer neural operator: one token a sample, and attention over the whole window.

    Its answer lies on the grid that it reads, so a forecast is the last `horizon` rows. It trains
    as in the paper: Adam on the relative L2 error, with the rate halved on a plateau, in batches
    of 16 for smoothing and 64 for forecasting.

    Parameters
    ----------
    size : {"small", "paper"}, default="small"
        "small" suits a CPU: width 64, 3 layers and 4 heads. "paper" has 128, 6 and 8.
    width, depth, heads : int or None, default=None
        Latent channels, self-attention layers and heads. Each that is set overrides `size`.
    """

    sizes: ClassVar[dict[str, tuple[int, int, int]]] = {"small": (64, 3, 4), "paper": (128, 6, 8)}

    def __init__(
        self,
        *,
        size: str = "small",
        width: int | None = None,
        depth: int | None = None,
        heads: int | None = None,
    ) -> None:
        self.size = size
        self.width = width
        self.depth = depth
        self.heads = heads

    def choose_recipe(self, problem: Problem) -> Recipe:
        """Return the paper's settings for the task."""
        batch_size = 64 if problem.task.kind == "forecasting" else 16
        return Recipe(
            loss="relative-l2",
            optimizer="adam",
            learning_rate=1e-3 * min(1, 128 / self._shape()[0]),
            schedule="plateau",
            batch_size=batch_size,
            steps=32_000 // batch_size,
        )

    def choose_window(self, problem: Problem) -> Window:
        context = longest_context(problem)
        if problem.task.lookahead is not None:
            context = min(context // 2, LIVE)
        window = problem.window(context if context <= WHOLE else CROP, block=problem.task.horizon)
        if window.context > MAX_CONTEXT:
            raise ValueError(
                f"{type(self).__name__} attends over at most {MAX_CONTEXT} samples, since its cost "
                f"grows as their square; got context={problem.context}. Set a shorter context, or "
                "use architecture='patch-attention'."
            )
        return window

    def build_module(self) -> nn.Module:
        return SelfAttentionOperator(self.task_.n_inputs, self.task_.n_outputs, *self._shape())

    def forward(self, x: Tensor) -> Tensor:
        # Windows are uniform. Without times there is no bias, and torch takes its fastest kernel.
        return self.module_(x)[:, -self.window_.block :]

    def _shape(self) -> tuple[int, int, int]:
        if self.size not in self.sizes:
            raise ValueError(f"size must be 'small' or 'paper'; got {self.size!r}.")
        given = {"width": self.width, "depth": self.depth, "heads": self.heads}
        width, depth, heads = (
            check_scalar(
                preset if value is None else value, name, Integral, min_val=1, max_val=4096
            )
            for (name, value), preset in zip(given.items(), self.sizes[self.size], strict=True)
        )
        if width % heads:
            raise ValueError(f"width={width} must be a multiple of heads={heads}.")
        return width, depth, heads
