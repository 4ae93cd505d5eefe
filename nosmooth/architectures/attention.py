"""The paper's attention operators (appendix B), as torch modules of functions of time.

A function is a tensor of shape (batch, time, channel) with its times, which rise within [0, 1].
Times of None are the uniform grid.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention


def log_quadrature_weights(times: Tensor | None) -> Tensor | None:
    """Return the log of the time that each sample stands for; None if all stand for the same.

    An inner sample stands for half of each step beside it, and an end one for its whole step, so
    that a uniform grid gives ordinary attention.
    """
    if times is None or len(times) == 1:
        return None
    return torch.gradient(times)[0].log()


class Attention(nn.Module):
    """Equations 33 and 34: at each point of v, the mean of V u under the density exp⟨Q v, K u⟩."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.merge = nn.Linear(width, width)

    def forward(self, v: Tensor, u: Tensor, log_weights: Tensor | None) -> Tensor:
        query, key, value = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2)  # (batch, head, time, channel)
            for part in (self.query(v), *self.key_value(u).chunk(2, dim=2))
        )
        # In the exponent, the weights turn both sums into integrals. Without the cast, torch's
        # CPU kernel is silently wrong.
        bias = None if log_weights is None else log_weights.to(query.dtype).view(1, 1, 1, -1)
        mean = scaled_dot_product_attention(query, key, value, attn_mask=bias)
        return self.merge(mean.transpose(1, 2).flatten(2))


class EncoderLayer(nn.Module):
    """Self-attention, then a pointwise network, each added to its input and normalised."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.self_attention = Attention(width, heads)
        self.network = _pointwise_network(width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))

    def forward(self, u: Tensor, log_weights: Tensor | None) -> Tensor:
        u = self.norms[0](u + self.self_attention(u, u, log_weights))
        return self.norms[1](u + self.network(u))


class Encoder(nn.Module):
    """E_L ∘ T_in of equation 35: append the time, lift to `width` channels, and attend."""

    def __init__(self, n_inputs: int, width: int, depth: int, heads: int) -> None:
        super().__init__()
        self.lift = nn.Linear(n_inputs + 1, width)
        self.layers = nn.ModuleList(EncoderLayer(width, heads) for _ in range(depth))

    def forward(self, u: Tensor, times: Tensor | None) -> Tensor:
        log_weights = log_quadrature_weights(times)
        u = self.lift(torch.cat([u, _identity(times, u.shape[1], u)], dim=2))
        for layer in self.layers:
            u = layer(u, log_weights)
        return u


class Decoder(nn.Module):
    """D of equation 36, with W₁, W₂ and W₃ the identity, as in the paper's experiments."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.lift = nn.Linear(1, width)
        self.self_attention = Attention(width, heads)
        self.cross_attention = Attention(width, heads)
        self.network = _pointwise_network(width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))

    def forward(
        self, v: Tensor, u: Tensor, v_weights: Tensor | None, u_weights: Tensor | None
    ) -> Tensor:
        v = self.lift(v)  # 36a
        v = self.norms[0](v + self.self_attention(v, v, v_weights))  # 36b, 36c
        v = self.norms[1](v + self.cross_attention(v, u, u_weights))  # 36d, 36e
        return self.norms[2](v + self.network(v))  # 36f, 36g


class SelfAttentionOperator(nn.Module):
    """T_out ∘ E_L ∘ T_in, which answers on the grid that it reads."""

    def __init__(self, n_inputs: int, n_outputs: int, width: int, depth: int, heads: int) -> None:
        super().__init__()
        self.encoder = Encoder(n_inputs, width, depth, heads)
        self.project = nn.Linear(width, n_outputs)

    def forward(self, u: Tensor, times: Tensor | None = None) -> Tensor:
        return self.project(self.encoder(u, times))


class CrossAttentionOperator(nn.Module):
    """Equation 35, which answers at any `answer_times`: by default, `n_answers` uniform ones."""

    def __init__(
        self, n_inputs: int, n_outputs: int, width: int, depth: int, heads: int, n_answers: int
    ) -> None:
        super().__init__()
        self.n_answers = n_answers
        self.encoder = Encoder(n_inputs, width, depth, heads)
        self.decoder = Decoder(width, heads)
        self.project = nn.Linear(width, n_outputs)

    def forward(
        self, u: Tensor, times: Tensor | None = None, answer_times: Tensor | None = None
    ) -> Tensor:
        v = _identity(answer_times, self.n_answers, u)
        weights = log_quadrature_weights(answer_times), log_quadrature_weights(times)
        return self.project(self.decoder(v, self.encoder(u, times), *weights))


def _pointwise_network(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))


def _identity(times: Tensor | None, length: int, like: Tensor) -> Tensor:
    """Return the function t ↦ t, once for each member of the batch `like`."""
    if times is None:
        times = torch.linspace(0, 1, length, dtype=like.dtype, device=like.device)
    return times.to(like.dtype)[:, None].expand(len(like), -1, 1)
