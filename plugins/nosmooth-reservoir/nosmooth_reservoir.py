"""An echo state network on the reservoirs of `reservoirpy`."""

import time
from collections import deque
from collections.abc import Iterator
from copy import copy
from itertools import chain, product
from typing import Any, Self

import numpy as np
from reservoirpy import mat_gen, nodes
from scipy.sparse import csr_array

from nosmooth.architectures import Architecture, Problem, Window
from nosmooth.architectures.selection import held_out_error, longest_context
from nosmooth.data import Array

LEAKS = (0.3, 1.0)
INPUT_SCALES = (0.5, 0.1)
RIDGES = (1e-10, 1e-8, 1e-6, 1e-4, 1e-2, 1.0, 100.0)
CONTEXT = 200
LINKS = 20  # into each unit
BATCH = 64  # sequences that run at once


class Reservoir(Architecture):
    """A fixed random recurrent network, with a ridge readout that is solved in float64.

    A forecast feeds each answer back in. A smoother without a lookahead runs the reservoir in both
    directions, with half the units each way and a readout for each third of its window. What is
    left at None is chosen on validation data, for as long as there is time.

    Parameters
    ----------
    units : int, default=1000
    spectral_radius : float, default=0.8
    leak : float or None, default=None
        The share of the state that a step renews: 0.3 or 1.
    input_scale : float or None, default=None
        Of the dense input weights, before division by the root of the channel count: 0.5 or 0.1.
    ridge : float or None, default=None
        From 1e-10 to 100.
    noise : float, default=1e-4
        Added to the standardised input in training. Without any, forecasts often diverge.
    max_rows : int, default=120000
        The most training rows that the readout is fitted on.

    Attributes
    ----------
    leak_, input_scale_, ridge_ : float
    """

    def __init__(
        self,
        *,
        units: int = 1000,
        spectral_radius: float = 0.8,
        leak: float | None = None,
        input_scale: float | None = None,
        ridge: float | None = None,
        noise: float = 1e-4,
        max_rows: int = 120_000,
    ) -> None:
        self.units = units
        self.spectral_radius = spectral_radius
        self.leak = leak
        self.input_scale = input_scale
        self.ridge = ridge
        self.noise = noise
        self.max_rows = max_rows

    def fit(self, problem: Problem) -> Self:
        self.task_ = problem.task
        self.window_ = problem.window(min(CONTEXT, longest_context(problem)))
        self._connect(problem.seed)
        candidates = self._candidates(problem)
        if not problem.validation:
            return self.set_state(next(candidates).get_state())
        error_of = held_out_error(problem, self.window_.context, rows=4096)
        return self.set_state(min(candidates, key=error_of).get_state())

    def predict(self, x: Array) -> Array:
        if self._two_way:
            y = np.empty((*x.shape[:2], self.task_.n_outputs), np.float32)
            for i in range(0, len(x), BATCH):
                features = self._features(x[i : i + BATCH])
                for zone, rows in enumerate(self._zones(x.shape[1])):
                    y[i : i + BATCH, rows] = self._read(features[:, rows], zone)
            return y
        return self._read(self._last(x, self._rest(len(x))).T)[:, None].astype(np.float32)

    def smooth(self, x: Array) -> Array:
        if self._two_way:
            return super().smooth(x)
        # One pass, as if the first sample had always held and the last one went on.
        lead, delay = self.window_.offset, self.window_.context - 1 - self.window_.offset
        padded = np.pad(x, [(0, 0), (lead, delay), (0, 0)], mode="edge")
        state = self._last(padded[:, : lead + delay], self._rest(len(x)))
        answers = [self._read(each.T) for each in self._run(padded[:, lead + delay :], state)]
        return np.stack(answers, axis=1, dtype=np.float32)

    def forecast(self, past: Array, future: Array) -> Array:
        past, n_outputs = past[:, -self.window_.context :], self.task_.n_outputs
        exogenous = np.concatenate([past[:, :, n_outputs:], future], axis=1)
        state = self._last(self.window_.inputs(past, exogenous), self._rest(len(past)))
        answers = [self._read(state.T)]
        for step in range(1, future.shape[1]):
            row = np.concatenate([answers[-1], future[:, step - 1], future[:, step]], axis=1)
            state = self._last(row[:, None], state)
            answers.append(self._read(state.T))
        return np.stack(answers, axis=1, dtype=np.float32)

    def set_state(self, state: dict[str, Any]) -> Self:
        super().set_state(state)
        self._recurrent = csr_array(tuple(self.recurrent_), shape=(len(self.bias_),) * 2)
        return self

    @property
    def _two_way(self) -> bool:
        return self.task_.kind == "smoothing" and self.task_.lookahead is None

    def _connect(self, seed: int) -> None:
        units = self.units // (1 + self._two_way)
        node = nodes.Reservoir(
            units,
            sr=self.spectral_radius,
            rc_connectivity=min(1, LINKS / units),
            input_scaling=self.task_.n_inputs**-0.5,
            input_connectivity=1.0,
            bias=mat_gen.uniform(low=-1, high=1),
            seed=seed,
        )
        node.initialize(np.zeros((1, self.task_.n_inputs)))
        recurrent = csr_array(node.W)
        parts = [recurrent.data, recurrent.indices, recurrent.indptr]
        self.set_state({"recurrent_": parts, "input_": node.Win, "bias_": node.bias[:, None]})

    def _candidates(self, problem: Problem) -> Iterator[Self]:
        """Yield fitted copies, the likeliest first, until time is short."""
        scales = INPUT_SCALES if self.input_scale is None else [self.input_scale]
        ridges = RIDGES if problem.validation else [1e-2]
        for scale, leak in product(scales, LEAKS if self.leak is None else [self.leak]):
            began = time.monotonic()
            model = copy(self).set_state({"input_scale_": scale, "leak_": leak})
            gram, cross = model._moments(problem)
            remaining = list(ridges if self.ridge is None else [self.ridge])
            while remaining:  # from the middle out, in case there is time for one only
                ridge = remaining.pop(len(remaining) // 2)
                readout = np.linalg.solve(gram + ridge * np.eye(gram.shape[1]), cross)
                yield copy(model).set_state({"ridge_": ridge, "readout_": readout})
                if problem.options.time_left < 0.2 * (time.monotonic() - began):
                    return
            if problem.options.time_left < time.monotonic() - began:
                return

    def _moments(self, problem: Problem) -> tuple[Array, Array]:
        """Sum the readout's normal equations over rows at which every output was measured."""
        train, window = problem.train, self.window_
        delay = window.context - 1 - window.offset  # from a target to the last sample read for it
        if self._two_way:
            span, warm_up = window, 0
        else:
            length = min(problem.longest - window.forecasts, 2 * window.context)
            warm_up = max(min(window.context - 1, length // 4), delay)
            span = Window(length, block=length - warm_up, offset=warm_up - delay)
        count = min(self.max_rows, 2 * len(train.x)) // span.context + 1
        rng = np.random.default_rng(problem.seed)
        x, y = span.draw_spans(train, count, rng)
        x = x + self.noise * rng.standard_normal(x.shape)
        if window.forecasts:
            x = np.concatenate([x[:, :-1], x[:, 1:, self.task_.n_outputs :]], axis=2)
        complete = ~np.isnan(y).any(axis=2)
        if not complete.any():
            raise ValueError(
                "'reservoir' learns from rows at which every output was measured, and found none. "
                "Fit one model for each output, or use another architecture."
            )

        zones, size = self._zones(span.block), len(self.bias_) * (1 + self._two_way) + 1
        gram, cross = np.zeros((len(zones), size, size)), np.zeros((len(zones), size, y.shape[2]))
        enough = 0.6 * problem.options.time_left  # the rest is for the solve and the validation
        for i in range(0, len(x), BATCH):
            states = self._features(x[i : i + BATCH])[:, warm_up:]
            if i == 0:  # about their mean, the sums lose far fewer digits
                self.centre_ = states.mean(axis=(0, 1))
            for zone, rows in enumerate(zones):
                used = complete[i : i + BATCH, rows]
                design = np.column_stack(
                    [states[:, rows][used] - self.centre_, np.ones(used.sum())]
                )
                gram[zone] += design.T @ design
                cross[zone] += design.T @ y[i : i + BATCH, rows][used]
            if problem.options.time_left < enough:
                break
        return gram, cross

    def _zones(self, length: int) -> list[slice]:
        """Split the rows by readout: near an end of a window, one direction is not yet warm."""
        if not self._two_way:
            return [slice(None)]
        third = length // 3
        return [slice(third), slice(third, length - third), slice(length - third, None)]

    def _features(self, x: Array) -> Array:
        """Return the states along sequences, as (batch, time, feature)."""
        states = np.stack([state.T for state in self._run(x, self._rest(len(x)))], axis=1)
        if not self._two_way:
            return states
        backward = [state.T for state in self._run(x[:, ::-1], self._rest(len(x)))]
        return np.concatenate([states, np.stack(backward[::-1], axis=1)], axis=2)

    def _run(self, x: Array, state: Array) -> Iterator[Array]:
        """Yield (unit, batch) states. This is reservoirpy's update, for many sequences at once."""
        for row in x.transpose(1, 2, 0):
            drive = self._recurrent @ state + self.input_ @ (self.input_scale_ * row.astype(float))
            state = state + self.leak_ * (np.tanh(drive + self.bias_) - state)
            yield state

    def _last(self, x: Array, state: Array) -> Array:
        return deque(chain([state], self._run(x, state)), maxlen=1)[0]

    def _rest(self, batch: int) -> Array:
        return np.zeros((len(self.bias_), batch))

    def _read(self, features: Array, zone: int = 0) -> Array:
        return (features - self.centre_) @ self.readout_[zone, :-1] + self.readout_[zone, -1]
