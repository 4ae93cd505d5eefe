"""Can these sensors work at all? Answers from a system's equations, or from data alone."""

from nosmooth.observability.diagnosis import Diagnosis, diagnose
from nosmooth.observability.rank import RankCondition, rank_condition
from nosmooth.observability.sensors import rank_sensors

__all__ = ["Diagnosis", "RankCondition", "diagnose", "rank_condition", "rank_sensors"]
