"""The paper's own model and training recipe for each of its six experiments."""

from typing import Any

from nosmooth.architectures import CrossAttention, Transformer
from nosmooth.datasets import EXPERIMENTS
from nosmooth.estimators import Forecaster, SmoothingRegressor

# Architecture, learning rate and batch size. The authors' rates run from 1e-4 to 1e-3; giving
# the lower one to the two models of width 1,024 is our choice.
RECIPES: dict[str, tuple[type[Transformer], float, int]] = {
    "lorenz63-smoothing": (Transformer, 1e-3, 16),
    "lorenz96-smoothing": (Transformer, 1e-3, 16),
    "ks-smoothing": (Transformer, 1e-3, 16),
    "lorenz63-forecasting": (Transformer, 1e-3, 64),
    "lorenz96-forecasting": (CrossAttention, 1e-4, 64),
    "ks-forecasting": (CrossAttention, 1e-4, 64),
}


def paper_estimator(experiment: str, **parameters: Any) -> SmoothingRegressor | Forecaster:
    """Return an unfitted estimator that is set up as the paper's was for one experiment.

    It attends over the whole window at the paper's size, and trains by Adam on the relative L2
    error, halving the rate on a plateau. The authors trained for up to 11.75 GPU-hours, so set
    `max_time` or `max_steps` to what you can spend.

    Parameters
    ----------
    experiment : str
        A key of `nosmooth.datasets.EXPERIMENTS`.
    **parameters
        Parameters of the estimator, nested ones included, which override the preset.

    Examples
    --------
    >>> paper_estimator("ks-forecasting", max_time=3600).architecture
    CrossAttention(size='paper')
    """
    if experiment not in RECIPES:
        raise ValueError(f"There is no preset {experiment!r}. Choose from {', '.join(RECIPES)}.")
    architecture, learning_rate, batch_size = RECIPES[experiment]
    definition = EXPERIMENTS[experiment]
    estimator = (Forecaster if definition.horizon else SmoothingRegressor)(
        architecture=architecture(size="paper"),
        context=definition.n_samples,
        loss="relative-l2",
        optimizer="adam",
        learning_rate=learning_rate,
        schedule="plateau",
        batch_size=batch_size,
    )
    return estimator.set_params(**parameters)
