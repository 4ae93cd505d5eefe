"""SOAP (Vyas et al., arXiv:2409.11321): Adam in the eigenbasis of Shampoo's preconditioner.

Regression to three or four digits is limited by conditioning more than by gradient noise, which is
where this beats Adam several times over.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

MAX_SIDES = 1024, 128  # a matrix's shorter and longer; beyond, a basis costs more than it gains


class SOAP(torch.optim.Optimizer):
    """SOAP that rotates a small matrix on both sides, and a larger one on its shorter side.

    Equally shaped parameters are updated as one stack, so that a deep network costs few calls.

    Parameters
    ----------
    params : iterable of tensors
    lr : float
    betas : (float, float)
        Decay of the gradient's mean, and of its squares and covariances.
    weight_decay : float
        Decoupled, on matrices only.
    refresh : int
        Steps between updates of the eigenbases.
    """

    # As inherited, these two import torch's compiler, which takes a second, only to hide from it.
    add_param_group = inspect.unwrap(torch.optim.Optimizer.add_param_group)
    zero_grad = inspect.unwrap(torch.optim.Optimizer.zero_grad)

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 3e-3,
        betas: tuple[float, float] = (0.9, 0.95),
        weight_decay: float = 0.0,
        refresh: int = 10,
    ) -> None:
        settings = {"lr": lr, "betas": betas, "weight_decay": weight_decay, "refresh": refresh}
        super().__init__(params, settings)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step, after calling `closure` for the gradients if it is given."""
        loss = closure() if closure else None
        for group in self.param_groups:
            stacks = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    stacks[_wide(parameter.data).shape].append(parameter)
            for stack in stacks.values():
                weights = [_wide(parameter.data) for parameter in stack]
                gradient = torch.stack([_wide(parameter.grad) for parameter in stack])
                direction = _direction(self.state[stack[0]], gradient, group)
                if group["weight_decay"] and gradient.ndim > 2:
                    torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
                torch._foreach_add_(weights, direction.unbind(), alpha=-group["lr"])
        return loss


def _wide(tensor: Tensor) -> Tensor:
    """View a matrix with its shorter side first, and a complex tensor as a real one."""
    if tensor.is_complex():
        return torch.view_as_real(tensor)
    return tensor.T if tensor.ndim == 2 and tensor.shape[0] >= tensor.shape[1] else tensor


def _direction(state: dict[str, Any], gradient: Tensor, group: dict[str, Any]) -> Tensor:
    """Update the moments of one stack, and return its step at a learning rate of 1."""
    if not state:
        state.update(step=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
        sizes = zip(gradient.shape[1:], MAX_SIDES, strict=True) if gradient.ndim == 3 else []
        eyes = [torch.eye(size).to(gradient) for size, limit in sizes if size <= limit]
        state["bases"] = [eye.repeat(len(gradient), 1, 1) for eye in eyes]
        state["covariances"] = [torch.zeros_like(basis) for basis in state["bases"]]
    state["step"] = step = state["step"] + 1
    beta1, beta2 = group["betas"]

    for side, covariance in enumerate(state["covariances"]):
        rows = gradient.mT if side else gradient
        covariance.baddbmm_(rows, rows.mT, beta=beta2)
    if step % min(group["refresh"], 1 + step // 8) == 0:  # the bases turn fastest at the start
        _refresh_bases(state)
    gradient = _rotate(gradient, state["bases"])
    state["mean"].lerp_(gradient, 1 - beta1)
    state["square"].mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
    direction = state["square"].add(1e-24).rsqrt_().mul_(state["mean"])
    # Just after the bases turn, a mean can meet the squares of a much quieter direction.
    direction.mul_((1 - beta2**step) ** 0.5 / (1 - beta1**step)).clamp_(-1, 1)
    return _rotate(direction, [basis.mT for basis in state["bases"]])


def _rotate(matrices: Tensor, bases: list[Tensor]) -> Tensor:
    for side, basis in enumerate(bases):
        matrices = matrices @ basis if side else basis.mT @ matrices
    return matrices


def _refresh_bases(state: dict[str, Any]) -> None:
    """Take one power iteration, and carry Adam's moments over to the new bases."""
    mean = _rotate(state["mean"], [basis.mT for basis in state["bases"]])
    for side, (old, covariance) in enumerate(
        zip(state["bases"], state["covariances"], strict=True)
    ):
        size = covariance.diagonal(dim1=1, dim2=2).amax(dim=1)[:, None, None] + 1e-30
        image = covariance / size @ old + 1e-7 * old
        order = (old * image).sum(dim=1).argsort(dim=1, descending=True)
        old.copy_(torch.linalg.qr(image.take_along_dim(order[:, None], dim=2)).Q)
        state["square"] = state["square"].take_along_dim(order.unsqueeze(2 - side), dim=1 + side)
    state["mean"] = _rotate(mean, state["bases"])
