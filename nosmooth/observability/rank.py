"""The observability-rank condition: assumption 2.1 of the paper."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import structural_rank
from scipy.special import factorial

from nosmooth.data import Array
from nosmooth.data.limits import check_memory
from nosmooth.observability.taylor import LieDerivatives
from nosmooth.systems import System
from nosmooth.systems.simulation import as_system

SATISFIED, NOT_SATISFIED, UNDETERMINED = "satisfied", "not satisfied", "undetermined"
MAX_ORDER = 100
SEARCH_LIMIT = 48
STALL = 4  # orders without a gain in rank, after which a search gives up
MARGIN = 100  # by which a singular value must pass the rounding error, to count
GAP = 1e7  # by which all that count must pass it, for the others to be taken as zero
PART_BYTES = 2**24  # for the states that are differentiated together: they stay in cache
EPSILON = np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class RankCondition:
    """The result of `rank_condition`. For a batch, every field has the batch's axes first.

    Attributes
    ----------
    values : array of shape ((n + 1) * observed,)
        F⁽ⁿ⁾: the observation, then its first n time derivatives. In a batch, n is the largest
        `order`.
    jacobian : array of shape ((n + 1) * observed, dimension)
        Its derivative with respect to the state.
    singular_values : array
        Those of `jacobian`, largest first. High orders swamp the small ones; see `conditioning`.
    order : int
        The order given, or the least that suffices, or the one at which the search ended.
    rank : int
        The rank that stands clear of rounding error: if undetermined, a lower bound.
    conditioning : float
        The smallest singular value over the largest, once rows and columns are scaled to equal
        size. It is between 0 and 1.
    verdict : {"satisfied", "not satisfied", "undetermined"}
        Undetermined where float64 cannot tell, or where a search reached its limit.
    """

    values: Array
    jacobian: Array
    singular_values: Array
    order: Any
    rank: Any
    conditioning: Any
    verdict: Any

    @property
    def satisfied(self) -> Any:
        """Whether the condition is shown to hold. For the reason that it is not, see `verdict`."""
        return self.verdict == SATISFIED


def rank_condition(
    system: str | System, observed: Any, state: Any, order: int | None = None
) -> RankCondition:
    """Test whether an observation and its time derivatives fix the state locally.

    The condition is local: it cannot see that two distant states look alike. `diagnose` can.

    Parameters
    ----------
    system : str or System
    observed : channels, LowPass or callable
        As in `nosmooth.datasets.make_smoothing`.
    state : array of shape (dimension,) or (..., dimension)
    order : int, optional
        The highest derivative. By default the least that suffices is searched for, up to 48.

    Returns
    -------
    RankCondition

    Examples
    --------
    >>> result = rank_condition("lorenz63", "x", [0.0, 2.0, 20.0])
    >>> result.verdict, result.order
    ('satisfied', 3)
    """
    system = as_system(system)
    states = np.asarray(state, dtype=float)
    if states.shape[-1:] != (system.dimension,) or not states.size:
        raise ValueError(
            f"state must be the system's whole state, of shape ({system.dimension},) or "
            f"(..., {system.dimension}), not {states.shape}."
        )
    if not np.isfinite(states).all():
        where = np.argwhere(~np.isfinite(states))[0].tolist()
        raise ValueError(f"state is not finite at {where}. Correct it, or leave that state out.")
    if order is not None and (not isinstance(order, Integral) or not 0 <= order <= MAX_ORDER):
        raise ValueError(f"order must be None or a whole number to {MAX_ORDER}, not {order!r}.")
    batch, states = states.shape[:-1], states.reshape(-1, system.dimension)
    lie = LieDerivatives(system, observed)
    last = min(system.dimension + 2 * STALL, SEARCH_LIMIT) if order is None else order
    each = 3 * 16 * (last + 1) * lie.values_per_order()
    check_memory(each, f"Differentiating to order {last}", "Pass a lower `order`.")
    parts = np.array_split(states, min(len(states), 1 + len(states) * each // PART_BYTES))

    def check_result(n: int) -> None:
        size = 16 * states.size * (n + 1) * lie.n_observed
        check_memory(size, f"The Jacobian at {len(states)} states", "Pass fewer at a time.")

    check_result(order or 0)
    findings = [found for part in parts for found in _search(lie, part, order or 0, last)]
    orders, ranks, conditioning, verdicts = map(np.array, zip(*findings, strict=True))
    check_result(orders.max())
    maps = [_derivatives(lie, part, orders.max()) for part in parts]
    values, jacobian = map(np.concatenate, zip(*maps, strict=True))
    is_finite = np.isfinite(jacobian).all(axis=(1, 2))
    singular_values = np.full((len(states), min(jacobian.shape[1:])), np.nan)
    singular_values[is_finite] = np.linalg.svdvals(jacobian[is_finite])
    fields = (values, jacobian, singular_values, orders, ranks, conditioning, verdicts)
    shaped = [field.reshape(batch + field.shape[1:]) for field in fields]
    return RankCondition(*(field if field.ndim else field.item() for field in shaped))


class _Finding(NamedTuple):
    order: int
    rank: int
    conditioning: float
    verdict: str


def _derivatives(lie: LieDerivatives, states: Array, order: int) -> tuple[Array, Array]:
    values, gradients = map(np.hstack, zip(*lie.coefficients(states, order), strict=True))
    factorials = np.repeat(factorial(np.arange(order + 1)), lie.n_observed)
    with np.errstate(over="ignore"):
        return values * factorials, gradients * factorials[:, None]


def _search(lie: LieDerivatives, states: Array, first: int, last: int) -> list[_Finding]:
    """Judge each state at the orders from `first` to `last`, until its answer is clear."""
    # Rounding errors are measured, by doing the work twice more from states that differ by one.
    wobble = 1 + 2 * EPSILON * np.random.default_rng(0).choice([-1, 1], (2, states.shape[1]))
    runs = [(states, 1.0), (states * wobble[0], 0.7), (states * wobble[1], 0.9)]
    series = zip(*(lie.coefficients(start, last, nudge) for start, nudge in runs), strict=True)
    jacobian = noise = np.empty((len(states), 0, states.shape[1]))
    found: dict[int, _Finding] = {}
    stalled = np.zeros(len(states), int)
    pending = np.arange(len(states))
    for order, ((_, rows), (_, second), (_, third)) in enumerate(series):
        with np.errstate(all="ignore"):
            error = np.maximum(abs(rows - second), abs(rows - third))
        jacobian, noise = np.hstack([jacobian, rows]), np.hstack([noise, error])
        if order < last and (order < first or jacobian.shape[1] < states.shape[1]):
            continue
        ranks, conditioning, is_clear = _numerical_rank(jacobian[pending], noise[pending])
        findings = zip(pending.tolist(), ranks, conditioning, is_clear, strict=True)
        for state, rank, ratio, clear in findings:
            is_stalled = clear and state in found and found[state].rank == rank
            stalled[state] = stalled[state] + 1 if is_stalled else 0
            if rank == states.shape[1]:
                verdict = SATISFIED
            elif first == last:
                fails = clear or structural_rank(csr_array(jacobian[state] != 0)) < states.shape[1]
                verdict = NOT_SATISFIED if fails else UNDETERMINED
            else:
                verdict = NOT_SATISFIED if stalled[state] >= STALL else UNDETERMINED
            found[state] = _Finding(order, rank, ratio, verdict)
        # A stall may end, as where a high power of a variable vanishes, so only success stops.
        pending = pending[ranks < states.shape[1]]
        if not len(pending):
            break
    return [found[state] for state in range(len(states))]


def _numerical_rank(jacobian: Array, noise: Array) -> tuple[Array, Array, Array]:
    """Return each matrix's rank, its conditioning, and whether a wide gap confirms that rank."""
    is_finite = np.isfinite(jacobian + noise).all(axis=2, keepdims=True)
    jacobian, noise = np.where(is_finite, jacobian, 0), np.where(is_finite, noise, 0)
    for axis in (2, 1, 2):
        # Scaling keeps the rank. A row or column of mere rounding error is kept from growing.
        size = np.maximum(abs(jacobian), noise / (64 * EPSILON)).max(axis=axis, keepdims=True)
        size[size == 0] = 1
        jacobian, noise = jacobian / size, noise / size
    values = np.linalg.svdvals(jacobian)
    floor = np.maximum(np.linalg.norm(noise, axis=(1, 2)), EPSILON * values[:, 0])[:, None]
    counts = values > MARGIN * floor
    is_clear = (~counts | (values > GAP * floor)).all(axis=1) & is_finite.all(axis=(1, 2))
    is_tall = jacobian.shape[1] >= jacobian.shape[2]
    return counts.sum(axis=1), is_tall * values[:, -1] / (values[:, 0] + 1e-300), is_clear
