"""Dynamical systems, each stated once, and their simulation."""

from nosmooth.systems.base import ODE, System
from nosmooth.systems.kuramoto_sivashinsky import KuramotoSivashinsky
from nosmooth.systems.lorenz63 import Lorenz63
from nosmooth.systems.lorenz96 import Lorenz96
from nosmooth.systems.pde import PDE
from nosmooth.systems.simulation import DivergenceError, simulate
from nosmooth.systems.tracing import OpaqueSystemError

__all__ = [
    "ODE",
    "PDE",
    "DivergenceError",
    "KuramotoSivashinsky",
    "Lorenz63",
    "Lorenz96",
    "OpaqueSystemError",
    "System",
    "simulate",
]
