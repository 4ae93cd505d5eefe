"""Make smoothing and forecasting data from any system."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from nosmooth.data import Array
from nosmooth.data.limits import check_memory
from nosmooth.datasets.observations import Observation, as_observation
from nosmooth.datasets.store import Store
from nosmooth.systems import System
from nosmooth.systems.simulation import CHUNK, TOLERANCE, Simulation, as_system, check_counts


def make_smoothing(
    system: str | System,
    observed: Any = 0,
    hidden: Any = None,
    *,
    n_trajectories: int = 100,
    n_samples: int = 251,
    **options: Any,
) -> tuple[Any, Any]:
    """Simulate what is observed of a system, and what is hidden at the same times.

    Parameters
    ----------
    system : str or System
    observed : channels, LowPass or callable
        Channels are numbers, names, a slice or a mask. A function maps states of shape
        (..., dimension) to (..., channel).
    hidden : channels, LowPass or callable, optional
        By default the channels that are not observed; the whole state if `observed` is a
        `LowPass` or a function.
    n_trajectories, n_samples : int
    **options
        `dt`, `burn_in`, `tolerance`, `random_state` and `n_jobs`, as in
        `nosmooth.systems.simulate`, and those below.

    Other Parameters
    ----------------
    noise : float or array of shape (channel,), default 0
        The deviation of Gaussian noise on X, in the system's units. It changes no trajectory.
    target_noise : float or array of shape (channel,), default 0
        The same for y.
    as_xarray : bool, default False
        Return DataArrays, with times and channel names.
    dtype : default float32
    path : path, optional
        A directory to write ``X.npy`` and ``y.npy`` to, chunk by chunk; they come back as
        read-only memmaps. The same call again resumes an interrupted run.

    Returns
    -------
    X, y : arrays of shape (n_trajectories, n_samples, channel)

    Examples
    --------
    >>> X, y = make_smoothing("lorenz63", "x", n_trajectories=10, random_state=0)
    >>> X.shape, y.shape
    ((10, 251, 1), (10, 251, 2))
    """
    system = as_system(system)
    seen = as_observation(observed, system)
    if hidden is None:
        hidden = [each for each in range(system.dimension) if each not in (seen.channels or ())]
        if not hidden:
            raise ValueError("Every channel is observed, so none is hidden. Pass `hidden`.")
    views = _View(seen, 0, n_samples), _View(as_observation(hidden, system), 0, n_samples)
    return _generate(system, n_trajectories, views, **options)


def make_forecasting(
    system: str | System,
    observed: Any = 0,
    *,
    n_trajectories: int = 100,
    n_samples: int = 251,
    horizon: int = 50,
    **options: Any,
) -> tuple[Any, Any]:
    """Simulate what is observed of a system over a window, and over the steps that follow.

    Parameters
    ----------
    system, observed, n_trajectories, **options
        See `make_smoothing`.
    n_samples : int
        The length of the past.
    horizon : int
        The length of the future, which starts one step after the past. It does not change the past.

    Returns
    -------
    past : array of shape (n_trajectories, n_samples, channel)
    future : array of shape (n_trajectories, horizon, channel)
    """
    check_counts(n_samples=n_samples, horizon=horizon)
    system = as_system(system)
    seen = as_observation(observed, system)
    views = _View(seen, 0, n_samples), _View(seen, n_samples, n_samples + horizon)
    return _generate(system, n_trajectories, views, **options)


@dataclass(frozen=True)
class _View:
    """An observation of the samples from `start` up to `stop`."""

    observation: Observation
    start: int
    stop: int


def _generate(
    system: System,
    n_trajectories: int,
    views: tuple[_View, _View],
    *,
    dt: float | None = None,
    burn_in: float | None = None,
    tolerance: float = TOLERANCE,
    noise: Any = 0.0,
    target_noise: Any = 0.0,
    as_xarray: bool = False,
    dtype: Any = np.float32,
    path: str | PathLike[str] | None = None,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> tuple[Any, Any]:
    simulation = Simulation.plan(
        system, n_trajectories, views[1].stop, dt, burn_in, None, tolerance, random_state
    )
    dtype = np.dtype(dtype)
    if dtype not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {dtype}.")
    shapes = [(int(n_trajectories), int(v.stop - v.start), len(v.observation.names)) for v in views]
    noises = [_check_noise(noise, "noise", shapes[0][2])]
    noises.append(_check_noise(target_noise, "target_noise", shapes[1][2]))

    def make_chunk(chunk: int) -> list[Array]:
        states, parts = simulation.run(chunk), []
        for stream, (view, deviation) in enumerate(zip(views, noises, strict=True), start=1):
            part = view.observation.function(states[:, view.start : view.stop])
            if not np.isfinite(part).all():
                row = simulation.rows(chunk).start + np.argwhere(~np.isfinite(part))[0, 0]
                raise ValueError(
                    f"The observation is not finite in trajectory {row}. Its function must be "
                    "defined at every state."
                )
            if deviation.any():
                part = simulation.generator(chunk, stream).normal(part, deviation)
            parts.append(part.astype(dtype))
        return parts

    check_memory(
        8 * min(shapes[0][0], CHUNK) * int(simulation.n_samples) * system.dimension,
        f"Simulating trajectories of {simulation.n_samples} samples",
        "Ask for shorter ones.",
    )
    if path is None:
        check_memory(
            sum(n * length * width for n, length, width in shapes) * dtype.itemsize,
            f"A dataset of shapes {shapes[0]} and {shapes[1]}",
            "Ask for fewer trajectories, or pass `path` to write them to disk.",
        )
        arrays = [np.empty(shape, dtype) for shape in shapes]
        for chunk, parts in simulation.map(make_chunk, range(simulation.n_chunks), n_jobs):
            for array, part in zip(arrays, parts, strict=True):
                array[simulation.rows(chunk)] = part
    else:
        if random_state is None:
            raise ValueError("Pass a `random_state` with `path`, so that the run can be resumed.")
        arrays = Store(path, shapes, dtype).fill(simulation, make_chunk, n_jobs)
    if as_xarray:
        arrays = [_label(a, view, simulation.dt) for a, view in zip(arrays, views, strict=True)]
    return arrays[0], arrays[1]


def _check_noise(noise: Any, name: str, n_channels: int) -> Array:
    deviation = np.asarray(noise, dtype=float)
    is_valid = np.all(np.isfinite(deviation) & (deviation >= 0))
    if deviation.shape not in ((), (n_channels,)) or not is_valid:
        raise ValueError(
            f"{name} must be a deviation of at least 0, or one for each of the {n_channels} "
            f"channels, not {noise!r}."
        )
    return deviation


def _label(array: Array, view: _View, dt: float) -> Any:
    import xarray as xr

    coordinates = {"time": dt * np.arange(view.start, view.stop), "channel": view.observation.names}
    return xr.DataArray(array, coordinates, dims=("trajectory", "time", "channel"))
