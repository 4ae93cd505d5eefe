"""Keep a fitted estimator in one safetensors file, with JSON metadata and no pickle."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError, safe_open
from sklearn.utils.validation import check_is_fitted

import nosmooth
from nosmooth.data import Array
from nosmooth.data.files.atomic import replacing
from nosmooth.data.limits import check_memory
from nosmooth.estimators.devices import choose_device
from nosmooth.estimators.serialization import Decoder, Encoder
from nosmooth.registry import PluginError

FORMAT = 1
ESTIMATORS = ("SmoothingRegressor", "Forecaster")


def save(estimator: Any, path: str | PathLike[str], notes: dict[str, Any] | None = None) -> None:
    """Write a fitted estimator. An existing file is replaced only once the new one is complete.

    Parameters
    ----------
    estimator : SmoothingRegressor or Forecaster
    path : path
    notes : dict, optional
        JSON values of your own, which `describe` gives back.

    Raises
    ------
    TypeError
        If its predictions depend on code that is not registered. Nothing is written.
    """
    kind = type(estimator).__name__
    if kind not in ESTIMATORS or type(estimator) is not getattr(nosmooth, kind):
        raise TypeError(
            f"Cannot save a {kind}: a model file holds a {' or a '.join(ESTIMATORS)}, and no code. "
            "Keep this model with joblib.dump."
        )
    check_is_fitted(estimator)
    encoder = Encoder()
    description = {
        "format": FORMAT,
        "version": version("nosmooth"),
        "estimator": kind,
        "parameters": encoder.parameters(estimator),
        "state": encoder.encode(estimator.get_state(), "state"),
        "checksum": _checksum(encoder.arrays),
        "notes": notes or {},
    }
    content = safetensors.numpy.save(encoder.arrays, {"nosmooth": json.dumps(description)})
    with replacing(path) as draft:
        draft.write_bytes(content)
        load(draft)  # a model that cannot come back must fail now, while it is still in memory


def load(path: str | PathLike[str], *, device: str | None = None) -> Any:
    """Read an estimator that `save` wrote.

    Parameters
    ----------
    path : path
    device : str, optional
        Where it will predict. By default the saved device, or "auto" if this machine lacks that.

    Returns
    -------
    SmoothingRegressor or Forecaster

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, is of a newer format or needs a missing plugin.
    """
    description = describe(path)
    check_memory(3 * Path(path).stat().st_size, f"Loading {path}", "Use a larger machine.")
    with _reporting_damage(path):
        arrays = safetensors.numpy.load(Path(path).read_bytes())
        if _checksum(arrays) != description["checksum"]:
            raise ValueError("its arrays do not match their checksum")
        if description["estimator"] not in ESTIMATORS:
            raise ValueError(f"{description['estimator']!r} is not an estimator")
        decoder = Decoder(arrays)
        parameters = {k: decoder.decode(v) for k, v in description["parameters"].items()}
        parameters["device"] = device or _if_present(parameters["device"])
        estimator = getattr(nosmooth, description["estimator"])(**parameters)
        return estimator.set_state(decoder.decode(description["state"]))


def describe(path: str | PathLike[str]) -> dict[str, Any]:
    """Return a model file's JSON, which includes "estimator", "version" and "notes"."""
    with Path(path).open("rb") as file:
        if file.read(9)[8:] not in (b"{", b""):
            raise ValueError(f"{path} is not a model file: those are written by save.")
    with _reporting_damage(path), safe_open(path, "numpy") as file:
        description = json.loads((file.metadata() or {}).get("nosmooth", "null"))
        newer = description and description["format"] > FORMAT
    if not description:
        raise ValueError(f"{path} holds tensors, but no nosmooth model.")
    if newer:
        raise ValueError(
            f"{path} has format {description['format']}, from nosmooth {description.get('version')}"
            f". This is nosmooth {version('nosmooth')}, which reads format {FORMAT}: upgrade it."
        )
    return description


def _checksum(arrays: dict[str, Array]) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].ravel().data, checksum)
    return checksum


def _if_present(device: str) -> str:
    try:
        choose_device(device)
    except ValueError:
        return "auto"
    return device


@contextmanager
def _reporting_damage(path: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (PluginError, MemoryError):
        raise
    except SafetensorError as error:
        raise ValueError(
            f"{path} is truncated or damaged ({error}). Copy it again, or save the model again."
        ) from error
    except Exception as error:  # whatever the file's contents made an architecture's code raise
        raise ValueError(
            f"{path} is damaged, or does not suit the installed architecture "
            f"({type(error).__name__}: {str(error)[:300]})."
        ) from error
