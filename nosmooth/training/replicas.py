"""Keep the processes of a data-parallel fit in step. With one process this does nothing."""

import os

import torch
import torch.distributed as dist
from torch import Tensor


class Replicas:
    """The processes that `torchrun` or `accelerate launch` started, or this one alone.

    All draw the same batch and each takes a share, so the fit is the one that one process makes.
    """

    def __init__(self, device: str, seed: int) -> None:
        self.device, self.rank, self.count = device, 0, 1
        if not dist.is_available():
            return
        launched = dist.is_torchelastic_launched() and int(os.environ["WORLD_SIZE"]) > 1
        if launched and not dist.is_initialized():
            dist.init_process_group("nccl" if device.startswith("cuda") else "gloo")
        if dist.is_initialized():
            self.rank, self.count = dist.get_rank(), dist.get_world_size()
        if self.largest(seed) != -self.largest(-seed):
            raise ValueError(
                "The processes of a data-parallel fit drew different seeds. "
                "Give them all the same integer random_state."
            )

    def share(self, batch: Tensor) -> Tensor:
        """Return this process's windows of a batch."""
        return batch[self.rank % len(batch) :: self.count]

    def largest(self, value: float) -> float:
        """Return the largest of the processes' values."""
        if self.count == 1:
            return value
        values = torch.tensor(value, dtype=torch.float64, device=self.device)
        dist.all_reduce(values, dist.ReduceOp.MAX)
        return values.item()

    def average(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by its mean over the processes, in one exchange."""
        if self.count == 1:
            return
        flat = torch.nn.utils.parameters_to_vector(tensors) / self.count
        dist.all_reduce(flat)
        torch.nn.utils.vector_to_parameters(flat, tensors)
