"""The `variational` architecture."""

import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import clone
from sklearn.utils import check_scalar

from nosmooth import registry
from nosmooth.architectures.base import Architecture
from nosmooth.architectures.problem import Problem
from nosmooth.architectures.variational.assimilation import EXACT, NOISE_ORDER, Field, defects
from nosmooth.architectures.variational.fields import (
    QUADRATURE,
    LearnedField,
    SystemField,
    learn_field,
)
from nosmooth.architectures.variational.refinement import Refinement
from nosmooth.architectures.window import Window
from nosmooth.data import Array

CONTEXT = 256
MAX_CHANNELS = 64  # the regression costs their fourth power
MAX_WIDTH = 4096
RUN = 16  # consecutive whole states that the dynamics are learned from
RUN_VALUES = 2**22
MODEL_VARIANCE_FACTORS = (1, 1e-2, 1e-4, 1e2)  # noise in the training data inflates the defects
FIRST_GUESS_SHARE = 0.85  # of the time
MARGIN = 0.95  # a candidate must bring the held-out squared error below this share of the best


class Variational(Architecture):
    """Refine another smoother's answer so that it obeys the dynamics: weak-constraint 4D-Var.

    X and y together are taken as the system's state. `fit` tries the refinement on held-out data,
    and keeps it only if it lowers the error. A window that cannot be brought to agree with the
    dynamics keeps its first guess too.

    Parameters
    ----------
    first_guess : str or Architecture
        The smoother to refine. ``first_guess__width`` can be set also when this is a name.
    system : str, System or None
        The equations. None learns them from the training data.
    variables : sequence of int or None
        With `system`: the state variable, counted from 0, that each channel of X and then each
        channel of y measures. None is the system's own order.
    width : int
        Random tanh units that a learned field may add to its quadratic terms.

    Attributes
    ----------
    first_guess_ : Architecture
    refines_ : bool
        Whether refining helped on held-out data. If not, the answer is the first guess.
    held_out_errors_ : dict
        The normalised RMSE of the "first_guess" and, if it helped, of the "refined" answer.
    """

    tasks = ("smoothing",)
    features = ()

    held_out_errors_: dict[str, float]
    _device = "cpu"

    def __init__(
        self,
        first_guess: Any = "patch-attention",
        *,
        system: Any = None,
        variables: Sequence[int] | None = None,
        width: int = 512,
    ) -> None:
        self.first_guess = first_guess
        self.system = system
        self.variables = variables
        self.width = width

    def set_params(self, **params: Any) -> Self:
        """Set parameters, also those of a first guess or a system that is given by name."""
        for name, known in (("first_guess", registry.architectures), ("system", registry.systems)):
            if any(key.startswith(f"{name}__") for key in params):
                params[name] = clone(known.resolve(params.get(name, getattr(self, name))))
        return super().set_params(**params)

    def fit(self, problem: Problem) -> Self:
        """Fit the first guess and the dynamics, and choose how far to trust each."""
        if problem.task.kind != "smoothing" or problem.task.lookahead is not None:
            raise ValueError(
                "'variational' refines whole records, so it can neither forecast nor honour a "
                "lookahead. Use it in SmoothingRegressor(lookahead=None), or choose another."
            )
        check_scalar(self.width, "width", Integral, min_val=0, max_val=MAX_WIDTH)
        self.task_, self.window_ = problem.task, problem.window(CONTEXT)
        self.refines_, self.held_out_errors_ = False, {}
        self._device = problem.options.device
        self.system_ = None if self.system is None else registry.systems.resolve(self.system)
        given = None if self.system_ is None else self._given_field(problem)
        rng = np.random.default_rng(problem.seed)

        runs = self._draw_runs(problem, rng)
        self.first_guess_ = clone(registry.architectures.resolve(self.first_guess))
        self.first_guess_.fit(problem if runs is None else problem.hurried(FIRST_GUESS_SHARE))

        if runs is not None:
            learned = (learn_field(runs, width, rng) for width in sorted({0, self.width}))
            self._choose(problem, self._candidates([given] if given else learned, runs), rng)
        if given and not self.refines_:
            warnings.warn(
                f"The equations of {self.system_!r} did not lower the held-out error, so "
                "'variational' keeps its first guess. Check the system's parameters, dt, the "
                "data's units and `variables`, and that y has runs without gaps.",
                stacklevel=2,
            )
        return self

    def predict(self, x: Array) -> Array:
        guess = self.first_guess_.smooth(x)
        if not self.refines_ or x.shape[1] <= NOISE_ORDER:
            return guess
        refined, misfit = self._refinement(self.field_, self.model_variance_)(x, guess)
        return _accept(refined, guess, misfit, self.misfit_limit_)

    def smooth(self, x: Array) -> Array:
        if not self.refines_:
            return self.first_guess_.smooth(x)
        length = min(x.shape[1], self.window_.context)  # padding would break the dynamics
        return Window(length, length, 0).slide(self.predict, x, self.task_.n_outputs)

    def to(self, device: str) -> Self:
        self._device = device
        self.first_guess_.to(device)
        return self

    def _given_field(self, problem: Problem) -> dict[str, Any]:
        """Check how the channels map to the system, and return a `SystemField`'s arrays."""
        units, task, system = problem.units, problem.task, self.system_
        assert system is not None
        system.program()  # refuses, before any training, a system that can only be simulated
        size = task.n_observed + task.n_outputs
        variables = np.asarray(range(size) if self.variables is None else self.variables)
        if len(variables) != size or sorted(variables) != list(range(system.dimension)):
            raise ValueError(
                f"'variational' needs X and y to hold each of the {system.dimension} variables of "
                f"{system!r} once, but their {task.n_observed} + {task.n_outputs} channels map to "
                f"{variables.tolist()}. Set `variables` to the variable of each channel of X and "
                "then of y, or leave system=None to learn the dynamics."
            )
        if units is None or units.dt is None:
            raise ValueError(
                f"'variational' needs the time step to use the equations of {system!r}. "
                "Set the estimator's dt, or pass data with times."
            )
        return {
            "variables": variables.astype(int),
            "mean": np.concatenate([units.x_mean, units.y_mean], dtype=float),
            "scale": np.concatenate([units.x_scale, units.y_scale], dtype=float),
            "dt": np.array(units.dt, float),
        }

    def _draw_runs(self, problem: Problem, rng: np.random.Generator) -> torch.Tensor | None:
        """Return runs of whole states, (run, RUN, size), or None if refining is out of reach."""
        size = problem.task.n_observed + problem.task.n_outputs
        if size > MAX_CHANNELS:
            warnings.warn(
                f"'variational' refines at most {MAX_CHANNELS} channels of X and y together, and "
                f"there are {size}. It keeps its first guess.",
                stacklevel=3,
            )
            return None
        if not problem.validation or self.window_.context < RUN:
            return None
        gaps = np.append(0, np.isnan(problem.train.y).any(axis=1).cumsum())
        starts = problem.train.starts(RUN)
        starts = starts[gaps[starts + RUN] == gaps[starts]]
        if not len(starts):
            return None
        # Runs whose steps adjoin are kept together, since the noise in adjacent steps cancels.
        starts = starts[:: RUN - len(QUADRATURE)]
        rank = rng.permutation(len(starts))[np.arange(len(starts)) // 16]
        chosen = starts[rank.argsort(kind="stable")[: RUN_VALUES // (RUN * size)]]
        x, y = problem.train.windows(chosen, RUN)
        return torch.as_tensor(np.concatenate([x, y], axis=2, dtype=float), device=self._device)

    def _candidates(
        self, fields: Iterable[dict[str, Array]], runs: torch.Tensor
    ) -> Iterator[tuple[dict[str, Array], Array]]:
        """Yield fields with model variances, the simplest and likeliest first."""
        for arrays in fields:
            defect = defects(self._field(arrays), runs[:: len(runs) // 128 + 1], slice(0))[0]
            variance = defect.square().mean((0, 1)).cpu().numpy() + 1e-14  # float32's rounding
            for factor in MODEL_VARIANCE_FACTORS:
                yield arrays, factor * variance

    def _choose(
        self,
        problem: Problem,
        candidates: Iterator[tuple[dict[str, Array], Array]],
        rng: np.random.Generator,
    ) -> None:
        """Keep the candidate with the least held-out error, if it beats the first guess."""
        size = problem.task.n_observed + problem.task.n_outputs
        count = int(np.clip(400 // size, 8, 48))
        x, y = self.window_.draw(problem.validation, count, rng)
        guess = self.first_guess_.smooth(x)
        squared = np.ma.masked_invalid((guess - y) ** 2).astype(float)
        best = float(squared.mean())
        self.guess_variance_ = squared.mean((0, 1)).filled(best) + 1e-12
        self.held_out_errors_["first_guess"] = best**0.5

        for arrays, variance in candidates:
            started = time.monotonic()
            refined, misfit = self._refinement(arrays, variance)(x, guess)
            limit = 100 * float(np.fmax(1, np.median(np.nan_to_num(misfit, nan=0, posinf=0))))
            error = float(np.nanmean((_accept(refined, guess, misfit, limit) - y) ** 2))
            if error < MARGIN * best:
                best, self.refines_, self.held_out_errors_["refined"] = error, True, error**0.5
                self.field_, self.model_variance_, self.misfit_limit_ = arrays, variance, limit
            if best < EXACT or problem.options.time_left < 2 * (time.monotonic() - started):
                return

    def _field(self, arrays: dict[str, Array]) -> Field:
        tensors = {name: torch.tensor(a, device=self._device) for name, a in arrays.items()}
        if self.system_ is None:
            return LearnedField(**tensors)
        return SystemField(self.system_, **tensors)

    def _refinement(self, arrays: dict[str, Array], model_variance: Array) -> Refinement:
        return Refinement(self._field(arrays), model_variance, self.guess_variance_, self._device)


def _accept(refined: Array, guess: Array, misfit: Array, limit: float) -> Array:
    """Return the refined windows whose misfit is within the limit, and the guess for the rest."""
    return np.where(misfit[:, None, None] <= limit, refined, guess)
