"""The six experiments of the paper's section 4."""

from dataclasses import dataclass
from typing import Any, Literal

from nosmooth.data import Array
from nosmooth.datasets.generate import make_forecasting, make_smoothing
from nosmooth.datasets.observations import LowPass
from nosmooth.systems import KuramotoSivashinsky, Lorenz63, Lorenz96, System


@dataclass(frozen=True)
class Experiment:
    """One published experiment: its data, its form of the error and the paper's result.

    Parameters
    ----------
    system : System
    observed : channels or LowPass
    dt : float
    n_samples : int
        The length of X.
    horizon : int
        The length of a forecast; 0 in smoothing.
    paper_error : float
        The paper's mean relative L2 error.
    paper_trajectories : int
        The size of the paper's training set.
    standardized : bool
        Whether the error is taken in units of each channel's training deviation.
    """

    system: System
    observed: Any
    dt: float
    n_samples: int
    horizon: int
    paper_error: float
    paper_trajectories: int
    standardized: bool = True

    @property
    def task(self) -> Literal["smoothing", "forecasting"]:
        return "forecasting" if self.horizon else "smoothing"

    def error(self, y_true: Any, y_pred: Any, y_train: Any) -> Array:
        """Return the relative L2 error of each trajectory, as the paper measures it."""
        from nosmooth.metrics import relative_l2

        return relative_l2(y_true, y_pred, reference=y_train if self.standardized else None)


# fmt: off
EXPERIMENTS = {
    "lorenz63-smoothing": Experiment(
        Lorenz63(), "x",
        dt=0.02, n_samples=251, horizon=0, paper_error=0.0124, paper_trajectories=10_000,
    ),
    "lorenz96-smoothing": Experiment(
        Lorenz96(), (*range(20), *range(20, 40, 2)),  # all but u22, u24, …, u40
        dt=0.02, n_samples=251, horizon=0, paper_error=0.0472, paper_trajectories=10_000,
    ),
    "ks-smoothing": Experiment(
        KuramotoSivashinsky(), LowPass(32), standardized=False,
        dt=0.25, n_samples=401, horizon=0, paper_error=0.0094, paper_trajectories=10_000,
    ),
    "lorenz63-forecasting": Experiment(
        Lorenz63(), "x",
        dt=0.01, n_samples=201, horizon=200, paper_error=0.050, paper_trajectories=200_000,
    ),
    "lorenz96-forecasting": Experiment(
        Lorenz96(), tuple(i for i in range(40) if i % 4 != 3),  # all but u4, u8, …, u40
        dt=0.02, n_samples=251, horizon=10, paper_error=0.033, paper_trajectories=160_000,
    ),
    "ks-forecasting": Experiment(
        KuramotoSivashinsky(), LowPass(16), standardized=False,
        dt=0.25, n_samples=401, horizon=8, paper_error=0.046, paper_trajectories=80_000,
    ),
}
# fmt: on


def make_experiment(name: str, n_trajectories: int = 100, **options: Any) -> tuple[Any, Any]:
    """Simulate the data of one of the paper's experiments.

    Parameters
    ----------
    name : str
        A key of `EXPERIMENTS`, such as "lorenz63-smoothing".
    n_trajectories : int
    **options
        Keywords of `make_smoothing` or `make_forecasting`, which override the paper's settings.
        A larger `horizon` gives a long true continuation of the same pasts.

    Returns
    -------
    X, y : arrays of shape (trajectory, time, channel)

    Examples
    --------
    >>> past, future = make_experiment("lorenz63-forecasting", 5, horizon=1000, random_state=0)
    >>> past.shape, future.shape
    ((5, 201, 1), (5, 1000, 1))
    """
    if name not in EXPERIMENTS:
        raise ValueError(f"There is no experiment {name!r}. Choose from {', '.join(EXPERIMENTS)}.")
    experiment = EXPERIMENTS[name]
    settings = {key: getattr(experiment, key) for key in ("system", "observed", "dt", "n_samples")}
    settings |= {"n_trajectories": n_trajectories, **options}
    if experiment.horizon:
        return make_forecasting(**{"horizon": experiment.horizon, **settings})
    return make_smoothing(**settings)
