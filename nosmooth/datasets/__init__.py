"""Simulated data for smoothing and forecasting, and the paper's six experiments."""

from nosmooth.datasets.experiments import EXPERIMENTS, Experiment, make_experiment
from nosmooth.datasets.generate import make_forecasting, make_smoothing
from nosmooth.datasets.observations import LowPass

__all__ = [
    "EXPERIMENTS",
    "Experiment",
    "LowPass",
    "make_experiment",
    "make_forecasting",
    "make_smoothing",
]
