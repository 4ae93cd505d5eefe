"""What a sensor sees of a state: some channels, the low Fourier modes, or any function."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import scipy.fft

from nosmooth.data import Array
from nosmooth.systems import PDE, System
from nosmooth.systems.simulation import check_counts


@dataclass(frozen=True)
class LowPass:
    """Observe a periodic field on its own grid, with its high Fourier modes set to zero.

    Parameters
    ----------
    n_modes : int
        The modes kept are 0 to ``n_modes - 1`` of `numpy.fft.rfft`, in each direction of space.
    """

    n_modes: int

    def apply(self, states: Array, shape: tuple[int, ...]) -> Array:
        """Filter states of shape (..., dimension), each a flattened field of the given shape."""
        fields = states.reshape(*states.shape[:-1], *shape)
        for axis in range(-len(shape), 0):
            modes = scipy.fft.rfft(fields, axis=axis)
            np.moveaxis(modes, axis, 0)[self.n_modes :] = 0
            fields = scipy.fft.irfft(modes, shape[axis], axis=axis)
        return fields.reshape(states.shape)


@dataclass(frozen=True)
class Observation:
    """A map from states (..., dimension) to named channels (..., channel).

    `channels` are the state variables that it picks, if that is all it does.
    """

    function: Callable[[Array], Array]
    names: list[str]
    channels: list[int] | None = None


def as_observation(observed: Any, system: System) -> Observation:
    """Interpret channels (numbers, names, a slice or a mask), a `LowPass` or a function."""
    if isinstance(observed, LowPass):
        check_counts(n_modes=observed.n_modes)
        shape = tuple(system.shape) if isinstance(system, PDE) else (system.dimension,)
        return Observation(lambda states: observed.apply(states, shape), system.channel_names)
    if callable(observed):
        return _from_function(observed, system)
    names = system.channel_names
    channels = find_channels(observed, names)
    chosen = [names[each] for each in channels]
    return Observation(lambda states: system.readout(states)[..., channels], chosen, channels)


def find_channels(selection: Any, names: list[Any]) -> list[int]:
    """Return the positions of channels given by number, name, slice or boolean mask."""
    if isinstance(selection, slice):
        selection = range(len(names))[selection]
    is_single = isinstance(selection, str) or not np.iterable(selection)
    items = [selection] if is_single else list(selection)
    if len(items) == len(names) and all(isinstance(each, bool | np.bool_) for each in items):
        items = np.flatnonzero(items).tolist()
    channels = []
    for item in items:
        if item in names:
            channels.append(names.index(item))
        elif isinstance(item, Integral) and not isinstance(item, bool):
            if not -len(names) <= int(item) < len(names):
                raise ValueError(f"There is no channel {item}: use 0 to {len(names) - 1}.")
            channels.append(int(item) % len(names))
        else:
            known = ", ".join(map(str, names if len(names) < 9 else [*names[:3], "…", names[-1]]))
            raise ValueError(f"There is no channel {item!r}: use a number or one of {known}.")
    if not channels or len(set(channels)) < len(channels):
        raise ValueError(f"Choose at least one channel, and each only once, not {selection!r}.")
    return channels


def _from_function(function: Callable[[Array], Any], system: System) -> Observation:
    def observe(states: Array) -> Array:
        values = np.asanyarray(function(states.copy()))
        if values.shape == states.shape[:-1]:
            return values[..., None]
        if values.shape[:-1] != states.shape[:-1]:
            raise ValueError(
                f"The observation function turned states of shape {states.shape} into "
                f"{values.shape}. It must act on the last axis alone, as in states[..., 0] ** 2."
            )
        return values

    states = system.initial_states(35, np.random.default_rng(0)).reshape(5, 7, -1)
    with np.errstate(all="ignore"):
        n_channels = observe(states).shape[-1]
    return Observation(observe, [f"h{each + 1}" for each in range(n_channels)])
