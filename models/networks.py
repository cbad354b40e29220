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
from .inputs import Inputs, Reader, free_positions, selection
from .main_effects import MainEffects
from .preparation import correlations
from .stand_ins import StandIns
from .tokenizer import Tokenizer


@dataclass(frozen=True)
class _Layout:
    numeric_tokens: bool
    feed_forward: FeedForward | None  # None: no blocks.
    graph_guided: bool = False


_LAYOUTS: dict[Architecture, _Layout] = {
    "gated-tabtransformer": _Layout(False, "gated"),
    "tabtransformer": _Layout(False, "plain"),
    "gated-ft-transformer": _Layout(True, "gated"),
    "ft-transformer": _Layout(True, "plain"),
    "t2g-former": _Layout(True, "reglu", graph_guided=True),
    "category-embedding": _Layout(False, None),
}


class Network(nn.Module):
    """Rows in clinical units, with NaN for not measured, to one logit for each outcome.

    A transformer cannot be held to a direction, so it reads only the features that have none. The
    others have main effects alone, whose size its output can change but whose sign it cannot.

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
        self.reader = reader = Reader(features, distributions, rows, settings.scaling)
        self.tokenizer = Tokenizer(reader, features, settings.width, layout.numeric_tokens)
        tokens = len(self.tokenizer.token_features)
        self.blocks = nn.ModuleList(
            Block(settings, layout.feed_forward, self._graph(settings, rows))
            for _ in range(settings.blocks if tokens else 0)
            if layout.feed_forward
        )
        # The head's first layer, in parts so that the tokens' part can be computed once.
        summary = settings.width * (settings.blocks if self.pooled else tokens)
        self.from_tokens = nn.Linear(summary, settings.head_width) if tokens else None
        numbers = [] if layout.numeric_tokens else free_positions(reader.numeric, features)
        self.numbers_in_head = numbers
        self.head_numbers = selection(numbers, len(reader.numeric))
        self.from_numbers = nn.Linear(len(numbers), settings.head_width) if numbers else None
        self.from_gaps = nn.Parameter(torch.zeros(len(reader.columns), settings.head_width))
        self.dropout = nn.Dropout(settings.head_dropout)
        self.output = nn.Linear(settings.head_width, outcomes)
        self.stand_ins = self.main_effects = None
        if settings.linear_skip and (tokens or numbers):
            self.stand_ins = StandIns(reader, features, outcomes)
        if settings.linear_skip or any(feature.direction for feature in features):
            self.main_effects = MainEffects(
                reader, features, distributions, rows, outcomes, settings
            )

    def _graph(self, settings: NetworkSettings, rows: np.ndarray) -> FixedGraph | None:
        nodes = self.tokenizer.token_features
        if not self.pooled:
            return None
        if settings.graph == "learned":
            return LearnedGraph(len(nodes), settings.heads)
        return FixedGraph(np.abs(correlations(rows[:, nodes])) > settings.graph_threshold)

    @property
    def shared_pass_features(self) -> list[int]:
        """The features that the transformer sees, when they are categories and not all there is."""
        tokens = self.tokenizer.token_features
        sees_all = len(tokens) == len(self.reader.columns)
        return [] if sees_all or self.tokenizer.numeric or not self.blocks else tokens

    def edge_shares(self) -> np.ndarray:
        """[tokens, tokens]: the share of heads and layers with each edge. Empty with no graph."""
        barriers = [graph.barrier for graph in self.modules() if isinstance(graph, FixedGraph)]
        if not barriers:
            return np.empty(0)
        return (torch.stack(barriers) == 0).flatten(0, -3).double().mean(0).numpy()

    def context(self, inputs: Inputs) -> Tensor:
        """The transformer's contribution to the head: [batch, head width]."""
        assert self.from_tokens is not None
        tokens, levels = self.tokenizer(inputs), []
        for block in self.blocks:
            tokens = block(tokens)
            levels.append(tokens)
        if self.pooled:
            return self.from_tokens(torch.cat([level.mean(1) for level in levels], 1))
        return self.from_tokens(tokens.flatten(1))

    def head(self, inputs: Inputs, context: Tensor | None) -> Tensor:
        hidden = inputs.gaps @ self.from_gaps
        if context is not None:
            hidden = hidden + context
        if self.from_numbers is not None:
            hidden = hidden + self.from_numbers(self.head_numbers(inputs.numbers))
        # Smooth, unlike ReLU, whose kinks would show in dependence curves and attributions.
        hidden = self.dropout(nn.functional.silu(hidden))
        logits = self.output(hidden)
        if self.main_effects is not None:
            logits = logits + self.main_effects(inputs, hidden)
        if self.stand_ins is not None:
            logits = logits + self.stand_ins(inputs)
        return logits

    def forward(self, features: Tensor) -> Tensor:
        inputs = self.reader(features)
        return self.head(inputs, None if self.from_tokens is None else self.context(inputs))

    def keep_directions(self) -> None:
        """To be called after each change of the parameters."""
        if self.main_effects is not None:
            self.main_effects.keep_directions()
