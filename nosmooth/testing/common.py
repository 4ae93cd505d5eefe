"""What the checks of architectures and of systems share."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from nosmooth.data import Array
from nosmooth.estimators import RolloutWarning, SkillWarning


class Check:
    """One rule, bound to what it judges. A call raises `AssertionError` if the rule is broken."""

    def __init__(self, rule: Callable[..., None], plugin: Any, *arguments: Any) -> None:
        self.rule = rule
        self.plugin = plugin
        self.arguments = arguments
        variants = [argument for argument in arguments if isinstance(argument, str)]
        self.__name__ = "-".join([type(plugin).__name__, rule.__name__, *variants])  # pytest's id

    def __call__(self) -> None:
        try:
            with warnings.catch_warnings():  # fits of a few steps are not meant to be good
                warnings.simplefilter("ignore", SkillWarning)
                warnings.simplefilter("ignore", RolloutWarning)
                self.rule(*self.arguments)
        except Exception as error:
            raise AssertionError(
                f"{type(self.plugin).__module__}.{self.__name__} failed. "
                f"{inspect.getdoc(self.rule)}\n{type(error).__name__}: {error}"
            ) from error

    def __repr__(self) -> str:
        return f"<Check {self.__name__}>"


def parameters(plugin: Any) -> None:
    """A constructor only stores its parameters, so that searches can clone and set them."""
    twin = clone(plugin)
    for name in plugin.get_params(deep=False):
        marker = object()
        made = type(plugin)(**twin.get_params(deep=False) | {name: marker})
        require(getattr(made, name) is marker, f"the constructor changes {name!r}")


def require(condition: Any, otherwise: str) -> None:
    """Assert, whether or not Python runs with assertions."""
    if not condition:
        raise AssertionError(otherwise)


def require_finite(values: Array, shape: tuple[int, ...], source: str) -> None:
    """Require finite values of this shape."""
    require(np.shape(values) == shape, f"{source} gave shape {np.shape(values)}, not {shape}")
    require(np.isfinite(np.asarray(values)).all(), f"{source} gave values that are not finite")
