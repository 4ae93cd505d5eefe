"""The scikit-learn estimators."""

from nosmooth.estimators.backtest import Backtest
from nosmooth.estimators.base import SkillWarning
from nosmooth.estimators.forecaster import Forecaster
from nosmooth.estimators.rollouts import RolloutWarning
from nosmooth.estimators.smoother import SmoothingRegressor

__all__ = ["Backtest", "Forecaster", "RolloutWarning", "SkillWarning", "SmoothingRegressor"]
