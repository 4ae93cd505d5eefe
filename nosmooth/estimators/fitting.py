"""Pose the caller's data to an architecture as a `Problem`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nosmooth.architectures.base import Architecture
from nosmooth.architectures.problem import Problem, Task, Units
from nosmooth.data import Examples
from nosmooth.data.containers import Block
from nosmooth.data.parts import Part
from nosmooth.data.preparation import RESIDENT_VALUES, Preparation, learn_channels
from nosmooth.data.reports import Report
from nosmooth.data.splits import Split
from nosmooth.data.times import is_timed
from nosmooth.estimators.calls import describe


def check_supported(architecture: Architecture, task: Task) -> None:
    """Refuse, by name, what an architecture says that it cannot do."""
    if task.kind not in architecture.tasks:
        raise ValueError(
            f"{describe(architecture)} does {' and '.join(architecture.tasks)} only, not "
            f"{task.kind}. Choose another architecture."
        )
    wanted = {"lookahead": task.lookahead is not None, "exogenous": task.n_exogenous > 0}
    for feature, used in wanted.items():
        if used and feature not in architecture.features:
            raise ValueError(
                f"{describe(architecture)} does not support {feature}. Choose another "
                f"architecture, or set {feature}=None."
            )


def check_learnable(parts: list[Part], task: Task) -> None:
    """Refuse records that are too short, or that are numbered so that no two rows are adjacent."""
    longest = max(len(part.steps) for part in parts)
    span = max(part.steps[-1] for part in parts) + 1
    if longest < 2 or span < task.horizon + 0.5:
        needs = (
            f"horizon={task.horizon} needs {task.horizon + 1}" if task.horizon else "fit needs 2"
        )
        raise ValueError(
            f"X is too short: its longest record has {longest} sample{'s' * (longest > 1)}, and "
            f"{needs} or more. Time runs down the rows: (time, channel), or (trajectory, time, "
            "channel) for several records."
        )
    if all(_skips_every_step(part.x) for part in parts):
        raise ValueError(
            "An integer index counts steps, and in X's no two rows are adjacent, so most of each "
            "record would count as missing. If the rows are consecutive samples, drop the index "
            "(reset_index) or make it the time (index.astype(float))."
        )


def prepare(
    train: list[Part], task: Task, max_gap: float | None, rng: np.random.Generator
) -> Preparation:
    """Learn the scaling and all else about the channels, from training parts alone."""
    forecasts = task.kind == "forecasting"
    channels, habits = zip(*learn_channels(train, rng, joined=forecasts), strict=True)
    outputs = channels[-1][: task.n_outputs]
    causal = task.lookahead is not None
    return Preparation(channels[0], outputs, list(habits), max_gap, forecasts, causal)


def pose(
    task: Task,
    split: Split,
    preparation: Preparation,
    report: Report,
    rng: np.random.Generator,
    dt: float | None,
    **settings: Any,
) -> Problem:
    """Load the training and validation examples: all, or a share and a way to draw another."""
    reload: Callable[[np.random.Generator], Examples] | None = None
    if sum(part.size for part in split.train) > RESIDENT_VALUES:
        reload = partial(preparation.draw, split.train, report)
    train = reload(rng) if reload else preparation.examples(split.train, report)
    if not _has_targets(train):
        raise ValueError(
            "Nothing is left to learn from: no two successive samples of X lie within max_gap of "
            "each other and have a measured target. Check the times against dt, or raise max_gap."
        )
    validation = preparation.examples(split.validation, report)
    if not _has_targets(validation):
        validation = preparation.examples([], report)
    x, y = preparation.inputs, preparation.outputs
    units = Units(x.mean, x.scale, y.mean, y.scale, dt)
    return Problem(task, train, validation, units=units, reload=reload, **settings)


def _has_targets(examples: Examples) -> bool:
    long_enough = np.flatnonzero(examples.lengths >= 2)
    spans = (slice(*examples.bounds[i : i + 2]) for i in long_enough)
    return any(not np.isnan(examples.y[rows]).all() for rows in spans)


def _skips_every_step(block: Block) -> bool:
    counted = block.index is not None and not is_timed(block.index)
    return counted and len(block.steps) > 2 and bool(np.diff(block.steps).min() > 1)
