"""Refuse the sizes that a model file declares and no stored array vouches for."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from nosmooth.architectures.problem import Task
from nosmooth.architectures.window import Window
from nosmooth.data.limits import check_memory

ADVICE = "The file is damaged, or was saved on a larger machine"


def check_window(task: Task, window: Window) -> None:
    """Refuse a context, horizon or channel count with which no prediction could be made."""
    if not (0 < window.block <= window.context and 0 <= window.offset <= window.context):
        raise ValueError(f"{window} is impossible")
    if min(task.n_observed, task.n_outputs) < 1 or task.horizon < 0:
        raise ValueError(f"{task} is impossible")
    n_values = (window.context + task.horizon) * (task.n_inputs + task.n_outputs)
    check_memory(8 * n_values, f"One prediction with the declared {window} and {task}", ADVICE)


@contextmanager
def modules_in_proportion(n_arrays: int) -> Iterator[None]:
    """Stop a build of torch modules that outgrows the file, as a declared depth of 10**9 would."""
    thread, allowance = threading.get_ident(), 20 * n_arrays + 1000

    def count(owner: Any, name: str, part: Any) -> None:
        nonlocal allowance
        if threading.get_ident() != thread:
            return
        allowance -= 1
        if allowance < 0:
            raise ValueError(f"it declares far more layers than its {n_arrays} arrays can fill")
        if getattr(part, "is_meta", False):  # the rehearsal of a build, which costs no memory
            check_memory(part.nbytes, f"The declared tensor {name!r}", ADVICE)

    with ExitStack() as hooks:
        # An architecture that needs torch has imported it by now.
        if module := sys.modules.get("torch.nn.modules.module"):
            hooks.enter_context(module.register_module_module_registration_hook(count))
            hooks.enter_context(module.register_module_parameter_registration_hook(count))
            hooks.enter_context(module.register_module_buffer_registration_hook(count))
        yield
