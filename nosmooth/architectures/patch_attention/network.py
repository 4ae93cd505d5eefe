"""The network of the default architecture."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from nosmooth.architectures.patch_attention.layout import Branch
from nosmooth.architectures.patch_attention.whitening import Patches, Whitening

CLIP = 8.0  # deviations, beyond which a feature is cut off: this bounds the network's share


class PatchOperator(nn.Module):
    """Whitened patches, blocks of attention and gated MLP, and a linear path around them.

    A dense branch answers for every token, and any other from its last token alone.
    """

    limits: Tensor

    def __init__(self, branch: Branch, n_inputs: int, n_outputs: int) -> None:
        super().__init__()
        self.branch, self.n_outputs = branch, n_outputs
        self.whitening = Whitening(branch, n_inputs, n_outputs)
        self.embed = nn.Linear(branch.n_features + 1, branch.width)
        self.blocks = nn.ModuleList(Block(branch, index) for index in range(branch.depth))
        self.head = nn.Linear(branch.width, branch.n_residuals)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)  # training starts from the linear answer
        self.register_buffer("limits", torch.zeros(2, n_outputs))

    def forward(self, x: Tensor, caution: float = 1.0, sizes: Sequence[float] = ()) -> Tensor:
        """Map the last `context` samples of (batch, time, inputs) to (batch, rows, outputs).

        `caution` multiplies the branch's floor. Given the usual and the largest of the `sizes` of
        its corrections, it cuts one of over twice the largest down to the usual: in a rollout, that
        one would provoke a larger still, and the rollout would never come back.
        """
        patches, correction = self._correct(x, caution)
        if sizes:
            usual, largest = sizes
            size = correction.norm(dim=2, keepdim=True)
            correction = torch.where(size > 2 * largest, correction * (usual / size), correction)
        y = self.whitening.decode(patches, correction)
        return y.view(len(x), -1, self.n_outputs).clamp(*self.limits)

    @torch.inference_mode()
    def measure_sizes(self, x: Tensor, caution: float) -> list[float]:
        """Return the median and the largest norm of the corrections to some training windows."""
        sizes = self._correct(x, caution)[1].norm(dim=2)
        return [sizes.median().item(), sizes.max().item()]

    def _correct(self, x: Tensor, caution: float) -> tuple[Patches, Tensor]:
        features, noise = self.whitening.encode(x[:, -self.branch.context :], caution)
        level = (noise / self.branch.floor**2).log().expand(-1, features.shape[1], 1) / 4
        hidden = embedded = self.embed(torch.cat([features.clamp(-CLIP, CLIP), level], dim=2))
        if not self.branch.dense:
            hidden, features = hidden[:, -1:], features[:, -1:]
        for block in self.blocks:
            hidden = block(hidden, None if self.branch.dense else embedded)
        return Patches(features, noise), self.head(hidden)


class Block(nn.Module):
    """Attention, then a gated MLP, each added to its input.

    The first blocks have no norm, so that they can form exact products of the features, of which
    many systems' equations consist. A branch that answers from its last token attends only once,
    since its memory does not change.
    """

    def __init__(self, branch: Branch, index: int) -> None:
        super().__init__()
        width, inner = branch.width, 3 * branch.width // 2
        is_bare = index < (2 if branch.dense and not branch.is_deep else 1)
        self.norm = nn.Identity() if is_bare else nn.LayerNorm(width, elementwise_affine=False)
        attends = branch.tokens > 1 and (index > 0 if branch.dense else index == 0)
        self.attention = Attention(width, branch.tokens, index % 3 == 2) if attends else None
        self.gate = nn.Linear(width, inner)
        self.value = nn.Linear(width, inner)
        self.output = nn.Linear(inner, width, bias=False)

    def forward(self, hidden: Tensor, memory: Tensor | None) -> Tensor:
        if self.attention:
            queries = self.norm(hidden)
            hidden = hidden + self.attention(queries, queries if memory is None else memory)
        normed = self.norm(hidden)
        return hidden + self.output(functional.silu(self.gate(normed)) * self.value(normed))


class Attention(nn.Module):
    """Attention of the last tokens to all, with a learned score for each relative time.

    Unless it goes `by_content` as well, the lag is the whole score. That takes a third of the time,
    and serves as well in most blocks, since the map is the same at every time.
    """

    lags: Tensor

    def __init__(self, width: int, tokens: int, by_content: bool) -> None:
        super().__init__()
        self.heads = 2 if by_content else 4
        self.query = nn.Linear(width, width, bias=False) if by_content else None
        self.key_value = nn.Linear(width, 2 * width, bias=False) if by_content else None
        self.output = nn.Linear(width, width, bias=False)
        nn.init.zeros_(self.output.weight)
        # Each head starts on a neighbour of its own. A tenth is stored, to learn ten times faster.
        favourite = torch.tensor([-1.0, 1, -2, 2])[: self.heads, None]
        distance = (torch.arange(1 - tokens, tokens) / favourite - 1).abs()
        self.scores = nn.Parameter(-distance.flatten() / 5)
        times = torch.arange(tokens)
        self.register_buffer("lags", times - times[:, None] + tokens - 1, persistent=False)

    def forward(self, queries: Tensor, memory: Tensor) -> Tensor:
        lags = self.lags[-queries.shape[1] :, -memory.shape[1] :]
        scores = 10 * self.scores.view(self.heads, -1)[:, lags]
        if self.query and self.key_value:
            query = self.query(queries).unflatten(2, (self.heads, -1)).transpose(1, 2)
            pairs = self.key_value(memory).unflatten(2, (2, self.heads, -1))
            key, value = pairs.permute(2, 0, 3, 1, 4)  # (batch, head, token, channel)
            scores = scores.add(query @ key.mT, alpha=key.shape[3] ** -0.5)
            mixed = (scores.softmax(dim=3) @ value).transpose(1, 2)
        else:
            value = memory.unflatten(2, (self.heads, -1))
            mixed = torch.einsum("hqk,bkhc->bqhc", scores.softmax(dim=2), value)
        return self.output(mixed.flatten(2))
