"""Refine a smoother's answer against learned or given dynamics."""

from nosmooth.architectures.variational.architecture import Variational

__all__ = ["Variational"]
