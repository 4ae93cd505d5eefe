"""Choose where an architecture runs, without importing torch for one that has no use for it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def choose_device(device: Any) -> str:
    """Return the name of a device that is present. "auto" is CUDA where there is any."""
    # An architecture that needs torch has imported it by now.
    if str(device) == "cpu" or (device == "auto" and "torch" not in sys.modules):
        return "cpu"
    import torch

    if device == "auto":
        if not torch.cuda.is_available():
            return "cpu"
        return f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
    try:
        wanted = torch.device(device)
        backend = torch.get_device_module(wanted)
    except (RuntimeError, TypeError) as error:
        raise ValueError(
            f"device must be 'auto', 'cpu' or a torch device such as 'cuda:0'; got {device!r}."
        ) from error
    count = backend.device_count() if backend.is_available() else 0
    if (wanted.index or 0) >= count:
        raise ValueError(
            f"device={device!r} is not available: torch {torch.__version__} finds {count} "
            f"{wanted.type} devices here. Use device='auto' or 'cpu', or install a build of torch "
            "for your accelerator."
        )
    return str(wanted)


@contextmanager
def explaining_exhaustion(device: str) -> Iterator[None]:
    """Say what to do when a device runs out of memory."""
    try:
        yield
    except getattr(sys.modules.get("torch"), "OutOfMemoryError", ()) as error:
        raise MemoryError(
            f"The device {device} ran out of memory. Lower batch_size or context, choose a smaller "
            "architecture, stop other programs that use the device, or set device='cpu'."
        ) from error
