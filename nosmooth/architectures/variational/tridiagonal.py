"""Solve block-tridiagonal systems, batched, on any torch device."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def solve_tridiagonal(diagonal: Tensor, upper: Tensor, right: Tensor) -> Tensor:
    """Solve symmetric positive-definite block-tridiagonal systems by cyclic reduction.

    Each level eliminates every other block at once, so n blocks take O(n) work in O(log n) calls.
    A system that is not positive definite gives NaN, and leaves the others of its batch alone.

    Parameters
    ----------
    diagonal : tensor of shape (batch, n, size, size)
    upper : tensor of shape (batch, n - 1, size, size)
        The blocks just above the diagonal.
    right : tensor of shape (batch, n, size, 1)
    """
    n, size = diagonal.shape[1:3]
    if n == 1:
        return torch.cholesky_solve(right, _cholesky(diagonal))
    if n % 2 == 0:  # an uncoupled block at the end gives each odd block two neighbours
        diagonal = torch.cat([diagonal, diagonal[:, :1]], dim=1)
        upper, right = (pad(blocks, (0, 0, 0, 0, 0, 1)) for blocks in (upper, right))

    factor = _cholesky(diagonal[:, 1::2])
    coupled = torch.cat([upper[:, 0::2].mT, upper[:, 1::2], right[:, 1::2]], dim=-1)
    before, after, own = torch.linalg.solve_triangular(factor, coupled, upper=False).split(size, -1)

    even_diagonal, even_right = diagonal[:, 0::2].clone(), right[:, 0::2].clone()
    for side, rows in ((before, slice(None, -1)), (after, slice(1, None))):
        even_diagonal[:, rows] -= side.mT @ side
        even_right[:, rows] -= side.mT @ own
    kept = (n + 1) // 2
    even_upper = -(before.mT @ after)[:, : kept - 1]
    even = solve_tridiagonal(even_diagonal[:, :kept], even_upper, even_right[:, :kept])

    solution = torch.zeros_like(right)
    solution[:, 0:n:2] = even
    rest = own - before @ solution[:, :-1:2] - after @ solution[:, 2::2]
    solution[:, 1::2] = torch.linalg.solve_triangular(factor.mT, rest, upper=True)
    return solution[:, :n]


def _cholesky(blocks: Tensor) -> Tensor:
    factor, failed = torch.linalg.cholesky_ex(blocks)
    return factor.masked_fill_(failed.bool()[..., None, None], torch.nan)
