"""Matplotlib displays, in the manner of scikit-learn's.

Make one with a ``from_*`` method, which also draws it. It keeps what it shows as attributes, its
figure as ``figure_`` and its axes as ``axes_``; ``plot`` draws it again.
"""

from nosmooth.plot.forecasts import LeadTimeDisplay, RolloutDisplay
from nosmooth.plot.selection import LearningCurveDisplay, SearchDisplay, SensorRankingDisplay
from nosmooth.plot.trajectories import FieldDisplay, TrajectoryDisplay

__all__ = [
    "FieldDisplay",
    "LeadTimeDisplay",
    "LearningCurveDisplay",
    "RolloutDisplay",
    "SearchDisplay",
    "SensorRankingDisplay",
    "TrajectoryDisplay",
]
