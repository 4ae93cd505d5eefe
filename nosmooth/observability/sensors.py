"""Rank candidate sets of sensors."""

from dataclasses import replace
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from nosmooth.data import Array, Examples
from nosmooth.datasets.observations import find_channels
from nosmooth.observability.diagnosis import DETERMINED, NOT_DETERMINED, judge, sample
from nosmooth.observability.rank import UNDETERMINED, rank_condition
from nosmooth.systems import OpaqueSystemError, System, simulate
from nosmooth.systems.simulation import as_system, check_counts

MOST_CANDIDATES = 1000
N_TRAJECTORIES, N_SAMPLES, N_STATES = 32, 500, 8


def rank_sensors(
    source: Any,
    candidates: Any = None,
    *,
    n_sensors: int = 1,
    hidden: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Rank sets of channels by how well they determine the others.

    Parameters
    ----------
    source : str, System or container
        A system, which is simulated, or data that holds every channel.
    candidates : list, optional
        The sets to compare, each one or several channels, by name or number. By default every
        set of `n_sensors` channels that are not `hidden`. At most 1,000.
    n_sensors : int
    hidden : channels, optional
        What is to be recovered. By default whatever a candidate does not observe.
    random_state : int or Generator
    n_jobs : int, optional
        Workers, through joblib.

    Returns
    -------
    DataFrame
        One row a candidate, best first. ``sensors`` is a tuple of channels. ``score`` is the mean
        variance explained of the hidden channels, and ``worst`` the least. ``determined`` and
        ``not_determined`` count the verdicts of `diagnose`. For a system that can be
        differentiated, ``rank_condition`` is the share of states on the attractor at which that
        is satisfied (NaN if it is undetermined at all of them), and ``conditioning`` its median.

    Examples
    --------
    >>> rank_sensors("lorenz63")["sensors"].iloc[-1]
    ('z',)
    """
    generator = np.random.default_rng(random_state)
    system = as_system(source) if isinstance(source, str | System) else None
    if system is not None:
        states = simulate(system, N_TRAJECTORIES, N_SAMPLES, random_state=generator, n_jobs=n_jobs)
        source = system.readout(states)
    examples, names = sample(source, source, generator)
    names = names if system is None else list(system.channel_names)
    wanted = [] if hidden is None else find_channels(hidden, names)
    sets = _candidates(candidates, n_sensors, names, wanted)
    seed = generator.integers(2**63)  # the same for all, so that they face the same draw of rows

    def assess(sensors: list[int]) -> dict[str, Any]:
        targets = [each for each in wanted or range(len(names)) if each not in sensors]
        if not targets:
            raise ValueError(f"The sensors {[names[i] for i in sensors]} leave nothing hidden.")
        row = {"sensors": tuple(names[each] for each in sensors)}
        row |= _from_data(examples, sensors, targets, seed)
        return row if system is None else row | _from_equations(system, sensors, states)

    rows = Parallel(n_jobs, prefer="threads")(delayed(assess)(sensors) for sensors in sets)
    ranking = pd.DataFrame(rows)
    if ranking["score"].isna().all():
        raise ValueError("The data is too short to compare sensors. Give a few hundred samples.")
    return ranking.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def _candidates(candidates: Any, size: int, names: list[Any], hidden: list[int]) -> list[list[int]]:
    check_counts(n_sensors=size)
    if isinstance(candidates, str):
        candidates = [candidates]
    free = [each for each in range(len(names)) if each not in hidden]
    count = comb(len(free), size) if candidates is None else len(candidates := list(candidates))
    if not 0 < count <= MOST_CANDIDATES:
        raise ValueError(
            f"There are {count:,} candidate sets of sensors, and there must be 1 to "
            f"{MOST_CANDIDATES:,}. Change `n_sensors`, or list the `candidates`."
        )
    if candidates is None:
        return [list(each) for each in combinations(free, size)]
    return [find_channels(each, names) for each in candidates]


def _from_data(examples: Examples, sensors: list[int], targets: list[int], seed: Any) -> dict:
    chosen = replace(examples, x=examples.x[:, sensors], y=examples.y[:, targets])
    explained, verdicts = judge(chosen, np.random.default_rng(seed))
    return {
        "score": explained.mean(),
        "worst": explained.min(),
        "determined": np.sum(verdicts == DETERMINED),
        "not_determined": np.sum(verdicts == NOT_DETERMINED),
    }


def _from_equations(system: System, sensors: list[int], states: Array) -> dict:
    try:
        result = rank_condition(system, sensors, states[:N_STATES, 0])
    except (OpaqueSystemError, MemoryError):  # the score needs neither
        return {}
    is_unknown = np.all(result.verdict == UNDETERMINED)
    return {
        "rank_condition": np.nan if is_unknown else result.satisfied.mean(),
        "conditioning": np.median(result.conditioning),
    }
