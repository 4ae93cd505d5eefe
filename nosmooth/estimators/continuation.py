"""Answer a request for what follows each record's last sample."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nosmooth.data import Array
from nosmooth.data.channels import STRETCH
from nosmooth.data.containers import Block
from nosmooth.data.gaps import gap_limit
from nosmooth.data.limits import check_memory
from nosmooth.data.parts import Part, groups
from nosmooth.data.reports import Report
from nosmooth.estimators import forecasting
from nosmooth.estimators.model import Model
from nosmooth.estimators.rollouts import RolloutWatch


def continue_records(
    model: Model,
    parts: list[Part],
    at: dict[Block, Array],
    report: Report,
    watch: RolloutWatch,
    device: str,
) -> Iterator[tuple[Part, Array, Array, Array]]:
    """Forecast each part's `x` at its steps `at`. Its `y` ends with the known inputs.

    Yields a few trajectories at a time: the part, its standardised answer, the interval's case at
    each row, and the case that allows for the gaps in its past.
    """
    n_outputs, n_calibrated = len(model.preparation.outputs), len(model.intervals.widths)
    for group in groups(chunk for part in parts for chunk in part.chunks()):
        records = [_record(model, part, at[part.x], report) for part in group]
        shapes = [(len(part.numbers), len(at[part.x])) for part in group]
        answers = [np.empty((*shape, n_outputs), np.float32) for shape in shapes]
        cases = [np.empty((2, *shape), np.int32) for shape in shapes]
        starts = (
            (i, start)
            for i, record in enumerate(records)
            for start in forecasting.starts(model, *record, at=at[group[i].x])
        )
        for (i, start), guess in forecasting.forecast(model, starts, device):
            part, chosen = group[i], start.trajectories
            watch.check(guess, part.x, part.numbers[chosen])
            leads = at[part.x] - records[i][1][start.origins[0]]
            answers[i][chosen] = forecasting.at_leads(model, start, guess, leads)
            # A filled sample is about as harmful as starting a step earlier.
            case = np.maximum(np.ceil(leads - 1e-3) - 1, 0)
            cases[i][0, chosen] = case
            later = np.minimum(case + start.n_missing[:, None], n_calibrated - 1)
            cases[i][1, chosen] = np.maximum(case, later)
        for part, found, case in zip(group, answers, cases, strict=True):
            yield part, found, case[0], case[1]


def check_rollout_size(model: Model, n_trajectories: int, horizon: float) -> None:
    """Refuse forecasts that cannot fit in memory, along with the working copies of them."""
    check_memory(
        horizon * (128 + n_trajectories * (8 + 16 * len(model.preparation.inputs))),
        f"A horizon of {horizon:,.0f} steps for {n_trajectories:,} forecasts",
        "Shorten the horizon, or make fewer forecasts at a time",
    )


def _record(model: Model, part: Part, at: Array, report: Report) -> tuple[Array, Array, Array]:
    """Return the end of `x` followed by the known inputs, its steps, and the rows to start from."""
    context, n_outputs = model.architecture.window_.context, len(model.preparation.outputs)
    end = replace(part, span=(part.x.steps[-1] - 2 * context - 2 * STRETCH, np.inf))
    # Only the end matters, unless it has gaps and the search for samples must go further back.
    values, steps = model.inspect(part if np.isnan(end.load(part.x)[0]).any() else end, report)
    if n_exogenous := values.shape[2] - n_outputs:
        block = part.blocks[1]
        known, known_steps = part.load(block)
        ahead = np.full((*known.shape[:2], values.shape[2]), np.nan)
        ahead[:, :, n_outputs:] = known[:, :, -n_exogenous:]
        _check_reaches(ahead[:, :, n_outputs:], block, at, model.preparation.max_gap)
        values, steps = np.concatenate([values, ahead], axis=1), np.append(steps, known_steps)
    return values, steps, forecasting.last_measured(values[:, :, :n_outputs])


def _check_reaches(known: Array, block: Block, at: Array, max_gap: float | None) -> None:
    last = np.where(np.isnan(known), -np.inf, block.steps[:, None]).max(axis=1).min()
    if block.steps[-1] < at[-1] - 0.5 or last < at[-1] - gap_limit(max_gap, block.steps) - 0.5:
        short = f"{at[-1] - last:g} steps short of" if np.isfinite(last) else "missing throughout"
        raise ValueError(
            f"The exogenous values in {block.label} are {short} the forecast. Give them up to its "
            "last time, or shorten the horizon."
        )
