"""Everything that a fit learns, in one immutable value."""

from collections.abc import Hashable
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from nosmooth.architectures.base import Architecture
from nosmooth.data import Array
from nosmooth.data.channels import Channels
from nosmooth.data.containers import Block
from nosmooth.data.faults import Habits
from nosmooth.data.parts import Part
from nosmooth.data.preparation import Preparation
from nosmooth.data.reports import Report
from nosmooth.data.times import Clock
from nosmooth.estimators.intervals import Intervals


@dataclass(frozen=True)
class Schema:
    """The channels that X or y had in training.

    Parameters
    ----------
    names : list or None
    order : list of int
        The caller's position of each of the model's channels.
    flat : bool
        Whether the container had no axis for channels.
    dtype : str
        The type of the results.
    """

    names: list[Hashable] | None
    order: list[int]
    flat: bool
    dtype: str

    @classmethod
    def of(cls, block: Block) -> Self:
        """Describe a block as it is."""
        single = getattr(block.source, "dtype", None) == np.float32
        order = list(range(block.shape[2]))
        return cls(block.names, order, block.is_flat, "float32" if single else "float64")

    def conform(self, blocks: list[Block], reader: str) -> list[Block]:
        """Give blocks the model's channels, in its order."""
        return [b.matched(self.names, len(self.order), reader).choose(self.order) for b in blocks]


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted architecture, with the ways into and out of it.

    Parameters
    ----------
    architecture : Architecture
    clock : Clock
    x, y : Schema
    preparation : Preparation
    intervals : Intervals
    shortest : int
        The fewest steps that a training record of X spanned.
    error : float
        The normalised RMSE on the calibration data; NaN if there was none.
    """

    architecture: Architecture
    clock: Clock
    x: Schema
    y: Schema
    preparation: Preparation
    intervals: Intervals
    shortest: int
    error: float = np.nan

    def inspect(self, part: Part, report: Report) -> tuple[Array, Array]:
        """Load a part of X to predict from. What is suspect is reported, and nothing is changed."""
        block, (values, steps) = part.x, part.load(part.x)
        if (missing := np.isnan(values)).any() and (empty := missing.all(axis=1)).any():
            raise ValueError(
                f"{block.locate(part.trajectories, *np.argwhere(empty)[0])} has no value at all. "
                "Leave that record out, or fit a model without that channel."
            )
        if (faulty := self.preparation.habits[0].faults(values)) is not None:
            report.note_faults(faulty, block, part.trajectories, part.rows(block))
        report.note_oddities(values, faulty, block, self.preparation.inputs)
        return values, steps

    @property
    def answer_kernels(self) -> Array:
        """How to interpolate answers, whose own errors too exact a kernel would amplify."""
        return np.maximum(self.preparation.outputs.kernels, [0, 0, 1e-6])

    def to_tree(self) -> dict[str, Any]:
        """Return the model as dictionaries of arrays and JSON values, around the architecture."""
        parts = ("clock", "x", "y", "preparation", "intervals")
        return vars(self) | {name: asdict(getattr(self, name)) for name in parts}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        """Undo `to_tree`."""
        kinds = {"clock": Clock, "x": Schema, "y": Schema, "intervals": Intervals}
        parts = {name: kind(**tree[name]) for name, kind in kinds.items()}
        known = tree["preparation"]
        learned = {name: Channels(**known[name]) for name in ("inputs", "outputs")}
        habits = [Habits(**entry) for entry in known["habits"]]
        parts["preparation"] = Preparation(**known | learned | {"habits": habits})
        return cls(**tree | parts)
