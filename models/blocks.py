"""The one transformer block, and the feature graphs that can guide its attention."""

from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from ..schemas.settings import NetworkSettings
from .inputs import constant

FeedForward = Literal["plain", "gated", "reglu"]
_NO_EDGE = -1e9


class FixedGraph(nn.Module):
    """Attention weights over each token's neighbours and itself."""

    def __init__(self, edges: np.ndarray) -> None:
        super().__init__()
        self.barrier = constant(np.where(edges | np.eye(edges.shape[-1], dtype=bool), 0, _NO_EDGE))

    def forward(self, scores: Tensor) -> Tensor:
        return (scores + self.barrier).softmax(-1)


class LearnedGraph(FixedGraph):
    """Per head, an edge where sigmoid(cosine of two column embeddings + bias) exceeds 0.5."""

    def __init__(self, tokens: int, heads: int) -> None:
        super().__init__(np.ones((heads, tokens, tokens), bool))
        size = max(2, round(2 * np.log2(tokens)))
        self.as_head = nn.Parameter(torch.randn(heads, tokens, size) * size**-0.5)
        self.as_tail = nn.Parameter(torch.randn(heads, tokens, size) * size**-0.5)
        self.bias = nn.Parameter(torch.zeros(()))
        self.itself = constant(np.eye(tokens))

    def edges(self) -> Tensor:
        """0 or 1 going forward, with the sigmoid's gradient going back (straight-through)."""
        head, tail = (nn.functional.normalize(e, dim=-1) for e in (self.as_head, self.as_tail))
        soft = (head @ tail.transpose(-1, -2) + self.bias).sigmoid()
        hard = (soft > 0.5) + (soft - soft.detach())
        return hard * (1 - self.itself) + self.itself

    def train(self, mode: bool = True) -> Self:
        # Frozen for inference: an edge near the threshold must not flip from device to device.
        self.barrier.copy_((1 - self.edges().detach()) * _NO_EDGE)
        return super().train(mode)

    def forward(self, scores: Tensor) -> Tensor:
        if not self.training:
            return super().forward(scores)
        # Multiplying, unlike masking the scores, gives absent edges a gradient too.
        weights = scores.softmax(-1) * self.edges()
        return weights / (weights.sum(-1, keepdim=True) + 1e-12)


class Attention(nn.Module):
    def __init__(self, settings: NetworkSettings, graph: FixedGraph | None) -> None:
        super().__init__()
        width, self.heads = settings.width, settings.heads
        self.head_width = width // self.heads
        self.query, self.value, self.output = (nn.Linear(width, width) for _ in range(3))
        # A learned graph weighs edges with one projection and a diagonal between its two sides.
        shared = isinstance(graph, LearnedGraph)
        self.key = None if shared else nn.Linear(width, width)
        self.diagonal = nn.Parameter(torch.ones(width)) if shared else None
        self.weigh = graph or nn.Softmax(-1)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        query = self.query(tokens)
        key = query * self.diagonal if self.key is None else self.key(tokens)
        count = int(tokens.shape[1])
        query, key, value = (
            side.reshape(-1, count, self.heads, self.head_width).transpose(1, 2)
            for side in (query * self.head_width**-0.5, key, self.value(tokens))
        )
        mixed = self.dropout(self.weigh(query @ key.transpose(-1, -2))) @ value
        return self.output(mixed.transpose(1, 2).reshape(-1, count, self.heads * self.head_width))


class Block(nn.Module):
    """Post-norm attention and feed-forward layer. Numbers cite the gated TabTransformer paper."""

    def __init__(
        self, settings: NetworkSettings, feed_forward: FeedForward, graph: FixedGraph | None
    ) -> None:
        super().__init__()
        width = settings.width
        hidden = max(1, round(width * settings.feed_forward_factor))
        self.feed_forward, self.gate_on = feed_forward, settings.gate_on
        self.attention = Attention(settings, graph)
        self.attention_gate = nn.Linear(width, width) if feed_forward == "gated" else None
        self.attention_norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, hidden)
        self.hidden_gate = None if feed_forward == "plain" else nn.Linear(width, hidden)
        self.contract = nn.Linear(hidden, width)
        self.output_norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        attended = self.attention(tokens)
        if self.attention_gate is not None:  # Equation 5, or algorithm 1.
            gate = self.attention_gate(tokens if self.gate_on == "input" else attended)
            attended = attended * gate.sigmoid()
        return self.after_attention(tokens, attended)

    def after_attention(self, tokens: Tensor, attended: Tensor) -> Tensor:
        tokens = self.attention_norm(tokens + self.dropout(attended))
        hidden = self.expand(tokens).relu()  # Equation 6.
        if self.hidden_gate is not None:  # Equations 7 and 8; without the sigmoid, ReGLU.
            gate = self.hidden_gate(tokens)
            hidden = hidden * (gate.sigmoid() if self.feed_forward == "gated" else gate)
        return self.output_norm(tokens + self.dropout(self.contract(hidden)))
