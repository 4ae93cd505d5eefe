"""Turn a tree of parameters or fitted state into JSON and named arrays, and back.

JSON's own values stand for themselves. Anything else is an object whose "type" is one of a closed
set, so that reading a tree runs no code but that of the registered architectures and systems.
"""

import datetime
import math
import os
import warnings
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from nosmooth import registry
from nosmooth.architectures.base import Architecture
from nosmooth.architectures.problem import Task, Units
from nosmooth.architectures.window import Window
from nosmooth.data import Array
from nosmooth.estimators.declared_sizes import check_window, modules_in_proportion

RECORDS = {"Task": Task, "Window": Window, "Units": Units}
REGISTRIES = {"architecture": registry.architectures, "system": registry.systems}
TRAINING_ONLY = ("loss", "optimizer", "schedule", "callbacks")


@dataclass(frozen=True)
class Unsaved:
    """Stands in a loaded model for a parameter that was code, and that only `fit` uses."""

    parameter: str
    was: str

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            f"The model file could not hold {self.parameter}={self.was}. Before fitting again, "
            f"call set_params({self.parameter}=...), with None for the default."
        )

    __iter__ = __call__


class Encoder:
    """Make trees into JSON values, and collect their arrays in `arrays`."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}

    def parameters(self, estimator: Any) -> dict[str, Any]:
        """Encode an estimator's parameters. Code that no prediction needs is left out, aloud."""
        encoded = {}
        for name, value in estimator.get_params(deep=False).items():
            if name == "device":
                value = str(value)
            elif name == "exogenous" and isinstance(value, pd.Index):
                value = value.tolist()
            try:
                encoded[name] = self.encode(value, name)
            except TypeError:
                if name not in TRAINING_ONLY:
                    raise
                was = getattr(value, "__name__", type(value).__name__)
                encoded[name] = {"type": "unsaved", "parameter": name, "was": was}
                warnings.warn(
                    f"A model file holds no code, so {name}={was} is left out. The loaded model "
                    f"predicts the same; to fit it again, set {name} again.",
                    stacklevel=4,
                )
        return encoded

    def encode(self, value: Any, where: str) -> Any:
        """Return the JSON form of `value`, which errors and the names of arrays call `where`."""
        match value:
            case np.ndarray() | np.generic():  # first: some of NumPy's scalars are floats or text
                return self._array(value, where)
            case float() if not math.isfinite(value):
                return {"type": "float", "value": str(value)}
            case None | bool() | int() | float() | str():
                return value
            case list() | tuple():
                items = [self.encode(item, f"{where}.{i}") for i, item in enumerate(value)]
                return items if isinstance(value, list) else {"type": "tuple", "items": items}
            case dict():
                pairs = [
                    [self.encode(k, where), self.encode(value[k], f"{where}.{k}")] for k in value
                ]
                return {"type": "dict", "items": pairs}
            case range() | slice():
                bounds = self.encode([value.start, value.stop, value.step], where)
                return {"type": type(value).__name__, "bounds": bounds}
            case datetime.timedelta():
                return {"type": "timedelta", "nanoseconds": pd.Timedelta(value).as_unit("ns").value}
            case os.PathLike():
                return {"type": "path", "value": os.fspath(value)}
            case np.random.RandomState():
                return {"type": "RandomState", "state": self.encode(value.get_state(False), where)}
            case Task() | Window() | Units():
                parts = {field.name: getattr(value, field.name) for field in fields(value)}
                return {"type": type(value).__name__, "fields": self.encode(parts, where)}
            case Unsaved():
                return {"type": "unsaved", **vars(value)}
        return self._plugin(value, where)

    def _array(self, value: Array | np.generic, where: str) -> dict[str, Any]:
        array = np.asarray(value)
        node: dict[str, Any] = {"type": "array" if isinstance(value, np.ndarray) else "scalar"}
        if array.dtype.kind in "UO":
            items = self.encode(array.ravel().tolist(), where)
            return node | {"dtype": array.dtype.kind, "shape": array.shape, "items": items}
        if array.dtype.kind not in "biufcmM" or np.ma.is_masked(value):
            raise TypeError(f"Cannot save {where}: a file cannot hold a {value!r:.60}.")
        # safetensors writes memory as it lies, and knows neither dates nor complex doubles.
        array = np.array(array, array.dtype.newbyteorder("="), order="C", copy=None)
        if array.dtype.kind in "cmM":
            node["dtype"], array = array.dtype.name, array[..., None].view(np.uint8)
        name = where if where not in self.arrays else f"{where}#{len(self.arrays)}"
        self.arrays[name] = array
        # Sums run in another order over another layout, which would change their last digit.
        return node | {"name": name, "fortran": bool(np.isfortran(np.asarray(value)))}

    def _plugin(self, value: Any, where: str) -> dict[str, Any]:
        for kind, known in REGISTRIES.items():
            if name := known.name_of(value):
                package = next(p for p in known.plugins() if p.name == name.partition(":")[0])
                node = {"type": kind, "name": name, "package": package.package}
                node["parameters"] = self.encode(value.get_params(deep=False), where)
                if isinstance(value, Architecture) and hasattr(value, "task_"):
                    node["state"] = self.encode(value.get_state(), where)
                return node
        raise TypeError(
            f"Cannot save {where}, a {type(value).__module__}.{type(value).__qualname__}: a model "
            "file holds data and the names of registered architectures and systems, but no code. "
            "Register the class as an entry point, or keep this model with joblib.dump."
        )


class Decoder:
    """Undo `Encoder`, given its arrays."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        self.arrays = arrays

    def decode(self, node: Any) -> Any:
        """Return the value that a JSON form stands for."""
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        match kind := node["type"]:
            case "array":
                return self._array(node)
            case "scalar":
                return self._array(node)[()]
            case "float":
                return float(node["value"])
            case "tuple":
                return tuple(self.decode(node["items"]))
            case "dict":
                return dict(self.decode(node["items"]))
            case "range" | "slice":
                return (range if kind == "range" else slice)(*self.decode(node["bounds"]))
            case "timedelta":
                return pd.Timedelta(node["nanoseconds"], "ns")
            case "path":
                return Path(node["value"])
            case "RandomState":
                generator = np.random.RandomState()
                generator.set_state(self.decode(node["state"]))
                return generator
            case "Task" | "Window" | "Units":
                return RECORDS[kind](**self.decode(node["fields"]))
            case "unsaved":
                return Unsaved(node["parameter"], node["was"])
            case "architecture" | "system":
                return self._plugin(node)
        raise ValueError(f"{kind!r} is not a type that a model file may hold")

    def _array(self, node: dict[str, Any]) -> Array:
        if "items" in node:
            items = np.fromiter(self.decode(node["items"]), object).reshape(node["shape"])
            return items.astype(str) if node["dtype"] == "U" else items
        array = self.arrays[node["name"]]
        if "dtype" in node:
            array = array.view(node["dtype"])[..., 0]
        return np.asfortranarray(array) if node["fortran"] else array

    def _plugin(self, node: dict[str, Any]) -> Any:
        kind, name, known = node["type"], str(node["name"]), REGISTRIES[node["type"]]
        if name.partition(":")[0] not in known.names():
            raise registry.PluginError(
                f"The model needs the {kind} {name!r}, which is not installed. According to its "
                f"file, that comes from the package {node['package']!r}."
            )
        plugin = known.resolve(name).set_params(**self.decode(node["parameters"]))
        if "state" in node:
            state = self.decode(node["state"])
            check_window(state["task_"], state["window_"])
            with modules_in_proportion(len(self.arrays)):
                plugin.set_state(state)
        return plugin
