"""Judge predictions sample by sample, judge long rollouts by their statistics, and score searches.

Every metric takes any container that the estimators take. NaN in the truth is a missing value and
is ignored. A prediction that is not finite where the truth was measured is never ignored.
"""

from nosmooth.metrics.pointwise import (
    improvement_over_constant,
    normalized_rmse,
    r2,
    relative_l2,
    summarize,
    valid_prediction_time,
)
from nosmooth.metrics.rollout import (
    delay_distance,
    phase_randomize,
    power_spectrum,
    spectral_hellinger,
    state_space_kl,
    wasserstein_distance,
)
from nosmooth.metrics.scorers import (
    delay_distance_scorer,
    improvement_over_constant_scorer,
    normalized_rmse_scorer,
    r2_scorer,
    relative_l2_scorer,
    spectral_hellinger_scorer,
    state_space_kl_scorer,
    valid_prediction_time_scorer,
    wasserstein_distance_scorer,
)

__all__ = [
    "delay_distance",
    "delay_distance_scorer",
    "improvement_over_constant",
    "improvement_over_constant_scorer",
    "normalized_rmse",
    "normalized_rmse_scorer",
    "phase_randomize",
    "power_spectrum",
    "r2",
    "r2_scorer",
    "relative_l2",
    "relative_l2_scorer",
    "spectral_hellinger",
    "spectral_hellinger_scorer",
    "state_space_kl",
    "state_space_kl_scorer",
    "summarize",
    "valid_prediction_time",
    "valid_prediction_time_scorer",
    "wasserstein_distance",
    "wasserstein_distance_scorer",
]
