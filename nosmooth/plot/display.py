"""What the displays share: axes, colours and labels."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import FigureBase

from nosmooth.data import Array

TRUTH, PREDICTION = "#22313f", "#e0611f"  # distinct in grey and to colour-blind readers
MOST_CHANNELS = 4  # shown when the caller names none


class Display:
    """A picture that has been drawn.

    Attributes
    ----------
    figure_ : matplotlib.figure.Figure
    axes_ : array of matplotlib.axes.Axes, of shape (rows, columns)
    ax_ : matplotlib.axes.Axes
        The first of them.
    """

    figure_: FigureBase
    axes_: Array

    def _make_axes(self, ax: Any, shape: tuple[int, int], size: tuple[float, float]) -> Array:
        """Take the caller's axes, or make a figure of `size` inches."""
        if ax is None:
            ax = plt.subplots(*shape, figsize=size, layout="constrained", squeeze=False)[1]
        if np.size(ax) != np.prod(shape):
            raise ValueError(
                f"{type(self).__name__} draws {shape[0]} × {shape[1]} panels here, and ax holds "
                f"{np.size(ax)}. Pass that many axes, or none."
            )
        self.axes_ = np.reshape(ax, shape)
        self.ax_ = self.axes_[0, 0]
        self.figure_ = self.ax_.figure
        for panel in self.axes_.flat:
            panel.spines[["top", "right"]].set_visible(False)
        return self.axes_


def text(label: Any) -> str:
    """Return a label that matplotlib shows as it is written, and never parses as mathematics."""
    return str(label).replace("$", r"\$")


def choose_channels(
    names: Sequence[Any] | None, count: int, channels: Sequence[Any] | None
) -> dict[int, str]:
    """Return the label at the position of each of `channels`, given by name or position."""
    known = list(range(count)) if names is None else list(names)
    if channels is None:
        chosen = np.linspace(0, count - 1, min(count, MOST_CHANNELS)).round().astype(int).tolist()
    elif unknown := [c for c in channels if c not in known and c not in range(count)]:
        raise ValueError(f"There are no channels {unknown}. Choose from {known}.")
    else:
        chosen = [known.index(c) if c in known else c for c in channels]
    return {i: f"channel {i}" if names is None else str(known[i]) for i in chosen}
