"""SOAP (Vyas et al., arXiv:2409.11321): Adam in the eigenbasis of Shampoo's preconditioner.

Regression to three or four digits is limited by conditioning more than by gradient noise, which is
where this beats Adam several times over.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor


class SOAP(torch.optim.Optimizer):
    """SOAP over stacks of equally shaped parameters, so that a deep network costs few calls.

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

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 3e-3,
        betas: tuple[float, float] = (0.95, 0.99),
        weight_decay: float = 0.0,
        refresh: int = 40,
    ) -> None:
        settings = {"lr": lr, "betas": betas, "weight_decay": weight_decay, "refresh": refresh}
        super().__init__(params, settings)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step, after calling `closure` for the gradients if it is given."""
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                stacks = defaultdict(list)
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        stacks[parameter.shape].append(parameter)
                for stack in stacks.values():
                    self._update(stack, group)
        return loss

    def _update(self, stack: list[Any], group: dict[str, Any]) -> None:
        state = self.state[stack[0]]
        gradient = torch.stack([parameter.grad for parameter in stack])
        rotates = gradient.ndim == 3 and max(gradient.shape[1:]) <= 1024
        if not state:
            state.update(step=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
        state["step"] = step = state["step"] + 1
        beta1, beta2 = group["betas"]

        if rotates:
            _track_covariances(state, gradient, beta2)
            # The bases move fastest at the start.
            if step % min(group["refresh"], 1 + step // 8) == 0:
                _refresh_bases(state)
            gradient = _into_basis(state, gradient)
        state["mean"].lerp_(gradient, 1 - beta1)
        state["square"].mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
        direction = state["square"].add(1e-24).rsqrt_().mul_(state["mean"])
        # Just after the bases turn, a mean can meet the squares of a much quieter direction.
        direction.mul_((1 - beta2**step) ** 0.5 / (1 - beta1**step)).clamp_(-1, 1)
        if rotates:
            direction = _out_of_basis(state, direction)
            if group["weight_decay"]:
                torch._foreach_mul_(stack, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_add_(stack, direction.unbind(), alpha=-group["lr"])


def _into_basis(state: dict[str, Any], matrices: Tensor) -> Tensor:
    return state["left"].mT @ matrices @ state["right"]


def _out_of_basis(state: dict[str, Any], matrices: Tensor) -> Tensor:
    return state["left"] @ matrices @ state["right"].mT


def _track_covariances(state: dict[str, Any], gradient: Tensor, decay: float) -> None:
    every = 1 if state["step"] < 100 else 2  # they change slowly, and cost a quarter of a step
    if state["step"] % every:
        return
    for side, rows in (("left", gradient), ("right", gradient.mT)):
        if side not in state:
            identity = torch.eye(rows.shape[1]).to(rows).repeat(len(rows), 1, 1)
            state[side], state[f"{side}_covariance"] = identity, torch.zeros_like(identity)
        state[f"{side}_covariance"].baddbmm_(rows, rows.mT, beta=decay**every)


def _refresh_bases(state: dict[str, Any]) -> None:
    """Take one power iteration, and carry Adam's moments over to the new bases."""
    mean = _out_of_basis(state, state["mean"])
    for side, axis in (("left", 1), ("right", 2)):
        basis, covariance = state[side], state[f"{side}_covariance"]
        size = covariance.diagonal(dim1=1, dim2=2).amax(1)[:, None, None] + 1e-30
        image = covariance / size @ basis + 1e-7 * basis
        order = (basis * image).sum(1).argsort(dim=1, descending=True)
        state[side] = torch.linalg.qr(image.take_along_dim(order[:, None], 2)).Q.contiguous()
        state["square"] = state["square"].take_along_dim(order.unsqueeze(3 - axis), axis)
    state["mean"] = _into_basis(state, mean)
