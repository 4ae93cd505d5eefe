"""SOAP (Vyas et al., arXiv:2409.11321): Adam in the eigenbasis of Shampoo's preconditioner.

Regression to three or four digits is limited by conditioning more than by gradient noise, which is
where this beats Adam several times over.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

MAX_SIDE = 1024  # beyond this, an eigenbasis costs more than it gains


class SOAP(torch.optim.Optimizer):
    """One-sided SOAP: each matrix is rotated on its shorter side.

    Equally shaped parameters are updated as one stack, so that a deep network costs few calls.

    Parameters
    ----------
    params : iterable of tensors
    lr : float
    betas : (float, float)
        Decay of the gradient's mean, and of its squares and covariance.
    weight_decay : float
        Decoupled, on matrices only.
    refresh : int
        Steps between updates of the eigenbasis.
    """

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
        if gradient.ndim == 3 and gradient.shape[1] <= MAX_SIDE:
            basis = torch.eye(gradient.shape[1]).to(gradient).repeat(len(gradient), 1, 1)
            state.update(basis=basis, covariance=torch.zeros_like(basis))
    state["step"] = step = state["step"] + 1
    beta1, beta2 = group["betas"]

    if "basis" in state:
        state["covariance"].baddbmm_(gradient, gradient.mT, beta=beta2)
        if step % min(group["refresh"], 1 + step // 8) == 0:  # it turns fastest at the start
            _refresh_basis(state)
        gradient = state["basis"].mT @ gradient
    state["mean"].lerp_(gradient, 1 - beta1)
    state["square"].mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
    direction = state["square"].add(1e-24).rsqrt_().mul_(state["mean"])
    # Just after the basis turns, a mean can meet the squares of a much quieter direction.
    direction.mul_((1 - beta2**step) ** 0.5 / (1 - beta1**step)).clamp_(-1, 1)
    return state["basis"] @ direction if "basis" in state else direction


def _refresh_basis(state: dict[str, Any]) -> None:
    """Take one power iteration, and carry Adam's moments over to the new basis."""
    old, covariance = state["basis"], state["covariance"]
    size = covariance.diagonal(dim1=1, dim2=2).amax(dim=1)[:, None, None] + 1e-30
    image = covariance / size @ old + 1e-7 * old
    order = (old * image).sum(dim=1).argsort(dim=1, descending=True)
    state["basis"] = torch.linalg.qr(image.take_along_dim(order[:, None], dim=2)).Q.contiguous()
    state["square"] = state["square"].take_along_dim(order[:, :, None], dim=1)
    state["mean"] = state["basis"].mT @ old @ state["mean"]
