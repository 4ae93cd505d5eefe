"""Gather what is suspect about the data of one call, and tell the caller once."""

import sys
import traceback
import warnings
from itertools import takewhile

import numpy as np

from nosmooth.data.channels import STRETCH, Channels
from nosmooth.data.containers import Block
from nosmooth.data.examples import Array
from nosmooth.data.faults import extremes
from nosmooth.data.times import usual_spacing

SHOWN = 5  # findings spelled out in one warning


class DataWarning(UserWarning):
    """The data has faults, or is unlike the training data."""


class Report:
    """Findings about the blocks of one call."""

    def __init__(self) -> None:
        self.faults: dict[str, None] = {}
        self.oddities: dict[object, str] = {}

    def note_faults(
        self, faulty: Array, block: Block, trajectories: Array | slice, rows: slice
    ) -> None:
        """Record the runs marked in `faulty`, the `trajectories` and `rows` of `block`."""
        edges = np.diff(faulty.transpose(0, 2, 1).astype(np.int8), prepend=0, append=0)
        starts, stops = np.argwhere(edges == 1)[: SHOWN + 1], np.argwhere(edges == -1)[:, 2]
        for (trajectory, channel, start), stop in zip(starts, stops, strict=False):
            first, last = start + (rows.start or 0), stop - 1 + (rows.start or 0)
            where = f"row {first}" if first == last else f"rows {first} to {last}"
            self.faults[f"{block.locate(trajectories, trajectory, channel)} {where}"] = None

    def note_oddities(
        self, values: Array, faulty: Array | None, block: Block, channels: Channels
    ) -> None:
        """Record times at another scale, and channels that are out of range or barely move."""
        if len(block.steps) > 2 and not 1 / 200 < (spacing := usual_spacing(block.steps)) < 8:
            self.oddities[None] = f"the samples of {block.label} are {spacing:.3g} steps apart"
        if faulty is not None:
            values = np.where(faulty, np.nan, values)
        low, high = extremes(values)
        odd = channels.outside(low, high, margin=0.5)
        if values.shape[1] >= STRETCH and block.steps[STRETCH - 1] > 0.9 * STRETCH:
            odd |= high - low < channels.calm / 4
        for channel in np.flatnonzero(odd).tolist():
            self.oddities.setdefault(
                block.name(channel),
                f"channel {block.name(channel)!r} spans {low[channel]:.4g} to {high[channel]:.4g}, "
                f"against {channels.low[channel]:.4g} to {channels.high[channel]:.4g} in training",
            )

    def warn(self, about_faults: str) -> None:
        """Issue at most one warning; `about_faults` says what became of faulty values."""
        messages = []
        if self.oddities:
            messages.append(
                f"The input is far from the training data: {listed(list(self.oddities.values()))}."
                " Predictions there are unreliable. Check the units, or fit on data of this regime."
            )
        if self.faults:
            messages.append(
                "A sensor seems stuck or wildly out of range in "
                f"{listed(list(self.faults))}. {about_faults}"
            )
        if messages:
            warn(" ".join(messages), DataWarning)


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning that points at the line which called into this package."""
    packages = (
        frame.f_globals.get("__package__") or ""
        for frame, _ in traceback.walk_stack(sys._getframe())
    )
    depth = sum(1 for _ in takewhile(lambda name: name.split(".")[0] == "nosmooth", packages))
    warnings.warn(message, category, stacklevel=depth + 1)


def listed(findings: list[str]) -> str:
    """Join the first few findings."""
    return "; ".join(findings[:SHOWN]) + ("; and more" if findings[SHOWN:] else "")
