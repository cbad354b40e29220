"""The six architectures, as arrangements of one tokenizer and one block."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ..schemas.features import Feature
from ..schemas.imputation import Distribution
from ..schemas.settings import Architecture, NetworkSettings
from .blocks import Block, FeedForward, FixedGraph, LearnedGraph
from .preparation import correlations
from .tokenizer import Tokenizer


@dataclass(frozen=True)
class _Layout:
    numeric_tokens: bool
    feed_forward: FeedForward | None  # None: no blocks.
    graph_guided: bool = False


_OWN_SHARE = 0.3
_LAYOUTS: dict[Architecture, _Layout] = {
    "gated-tabtransformer": _Layout(False, "gated"),
    "tabtransformer": _Layout(False, "plain"),
    "gated-ft-transformer": _Layout(True, "gated"),
    "ft-transformer": _Layout(True, "plain"),
    "t2g-former": _Layout(True, "reglu", graph_guided=True),
    "category-embedding": _Layout(False, None),
}


class Network(nn.Module):
    """Rows in clinical units to one logit for each outcome.

    `rows` are filled training rows, from which it takes its scaling and correlation graph.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        distributions: Sequence[Distribution],
        rows: np.ndarray,
        outcomes: int,
        settings: NetworkSettings,
    ) -> None:
        super().__init__()
        layout = _LAYOUTS[settings.architecture]
        self.pooled = layout.graph_guided
        self.tokenizer = tokenizer = Tokenizer(
            features, distributions, rows, settings.width, settings.scaling, layout.numeric_tokens
        )
        tokens, numbers = len(tokenizer.token_features), len(tokenizer.numeric)
        self.blocks = nn.ModuleList(
            Block(settings, layout.feed_forward, self._graph(settings, rows))
            for _ in range(settings.blocks if tokens else 0)
            if layout.feed_forward
        )
        # The head's first layer, in two parts so that the tokens' part can be computed once.
        summary = settings.width * (settings.blocks if self.pooled else tokens)
        self.from_tokens = nn.Linear(summary, settings.head_width) if tokens else None
        joins_head = numbers and not layout.numeric_tokens
        self.from_numbers = nn.Linear(numbers, settings.head_width) if joins_head else None
        self.dropout = nn.Dropout(settings.head_dropout)
        self.output = nn.Linear(settings.head_width, outcomes)
        self.skip = LinearSkip(tokenizer, outcomes) if settings.linear_skip else None

    def _graph(self, settings: NetworkSettings, rows: np.ndarray) -> FixedGraph | None:
        nodes = self.tokenizer.token_features
        if not self.pooled:
            return None
        if settings.graph == "learned":
            return LearnedGraph(len(nodes), settings.heads)
        return FixedGraph(np.abs(correlations(rows[:, nodes])) > settings.graph_threshold)

    @property
    def shared_pass_features(self) -> list[int]:
        """The features that the transformer sees, when there are numeric ones it does not."""
        return self.tokenizer.token_features if self.from_numbers and self.blocks else []

    def edge_shares(self) -> np.ndarray:
        """[tokens, tokens]: the share of heads and layers with each edge. Empty with no graph."""
        barriers = [graph.barrier for graph in self.modules() if isinstance(graph, FixedGraph)]
        if not barriers:
            return np.empty(0)
        return (torch.stack(barriers) == 0).flatten(0, -3).double().mean(0).numpy()

    def context(self, features: Tensor) -> Tensor:
        """The transformer's contribution to the head: [batch, head width]."""
        assert self.from_tokens is not None
        tokens, levels = self.tokenizer(features), []
        for block in self.blocks:
            tokens = block(tokens)
            levels.append(tokens)
        if self.pooled:
            return self.from_tokens(torch.cat([level.mean(1) for level in levels], 1))
        return self.from_tokens(tokens.flatten(1))

    def forward(self, features: Tensor, context: Tensor | None = None) -> Tensor:
        if context is None and self.from_tokens is not None:
            context = self.context(features)
        hidden = context
        if self.from_numbers is not None:
            direct = self.from_numbers(self.tokenizer.numbers(features))
            hidden = direct if context is None else context + direct
        assert hidden is not None
        # Smooth, unlike ReLU, whose kinks would show in dependence curves and attributions.
        logits = self.output(self.dropout(nn.functional.silu(hidden)))
        return logits if self.skip is None else logits + self.skip(self.tokenizer, features)


class LinearSkip(nn.Module):
    """Main effects beside the network: a term for each category, a parabola for each number.

    Outcomes share most of each term, or a rare outcome's own terms would fit noise.
    """

    def __init__(self, tokenizer: Tokenizer, outcomes: int) -> None:
        super().__init__()
        self.categories = nn.Parameter(torch.zeros(tokenizer.slot_count, 1 + outcomes))
        self.linear = nn.Parameter(torch.zeros(len(tokenizer.numeric), 1 + outcomes))
        self.quadratic = nn.Parameter(torch.zeros(len(tokenizer.numeric), 1 + outcomes))

    def forward(self, tokenizer: Tokenizer, features: Tensor) -> Tensor:
        terms = []
        if tokenizer.categorical:
            terms.append(nn.functional.embedding(tokenizer.slots(features), self.categories).sum(1))
        if tokenizer.numeric:
            numbers = tokenizer.numbers(features)
            terms.append(numbers @ self.linear + (numbers * numbers - 1) / 4 @ self.quadratic)
        total = sum(terms[1:], terms[0])
        return total[:, :1] + total[:, 1:] * _OWN_SHARE
