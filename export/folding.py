"""A trained network rearranged for inference: the same numbers from fewer, larger operations.

Tokens are kept as [batch x tokens, width], so that each projection is one Gemm with its bias.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from ..models.blocks import Block, FixedGraph, LearnedGraph
from ..models.inputs import constant
from ..models.networks import Network
from .columns import ColumnReader, Columns
from .folded_head import FoldedHead

_FUSED_DOMAIN, _ATTENTION_OPSET = "acsrisk", 23
# Below this width, multiplying by a matrix costs less than scaling a row of a table.
_WIDTH_FOR_NUMERIC_TABLES = 64


def _affine(layer: nn.Linear) -> tuple[Tensor, Tensor]:
    """In double precision, to be combined."""
    return layer.weight.detach().double(), layer.bias.detach().double()


class _Tokens(NamedTuple):
    """What the first block's tokens are made from."""

    slots: Tensor  # [batch, tokens]: rows of `_TokenReader.embeddings`.
    numbers: Tensor | None  # [batch, tokens, 1]: 0 for a category. None if all are categories.


class _Projection(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight, self.bias = constant(weight), None if bias is None else constant(bias)

    def forward(self, tokens: Tensor, _: _Tokens) -> Tensor:
        return nn.functional.linear(tokens, self.weight, self.bias)


class _TokenReader(nn.Module):
    """Makes each of the tokens in `kept` an embedding, plus a number times a direction.

    A number has two embeddings: for measured, and for not measured.
    """

    def __init__(self, network: Network, kept: np.ndarray) -> None:
        super().__init__()
        reader, tokenizer = network.reader, network.tokenizer
        self.category_count = len(reader.categorical)
        is_numeric = kept >= len(tokenizer.categorical)
        numeric = kept[is_numeric] - len(tokenizer.categorical)
        self.has_numbers = len(numeric) > 0

        # Positions among the reader's features, whose numbers follow its categories.
        positions = [*tokenizer.categorical, *(self.category_count + n for n in tokenizer.numeric)]
        self.positions = constant(np.array(positions)[kept], torch.long)
        number_slots = reader.slot_count + 2 * np.arange(len(tokenizer.numeric))
        first_slots = np.append(reader.first_slots[tokenizer.categorical], number_slots)
        self.first_slots = constant(first_slots[kept, None])

        origins = tokenizer.origins.detach().double()
        by_gap = torch.stack([origins, origins + tokenizer.gap_shifts.detach()], 1).flatten(0, 1)
        by_category = tokenizer.embeddings.detach().double()[reader.trained_slots]
        self.embeddings = torch.cat([by_category, by_gap])
        self.directions = torch.zeros(len(kept), origins.shape[1]).double()
        directions = tokenizer.directions.detach().double()
        self.directions[torch.as_tensor(is_numeric)] = directions[numeric]

    def forward(self, columns: Columns) -> _Tokens:
        choices, numbers = columns.categories, None
        if self.has_numbers:
            choices = torch.cat([choices, columns.gaps[self.category_count :]])
            # A category's direction is 0, so any finite number will do for it.
            numbers = torch.cat([columns.categories, columns.numbers])
            numbers = numbers.index_select(0, self.positions).T.unsqueeze(-1)
        slots = choices.index_select(0, self.positions) + self.first_slots
        return _Tokens(slots.T.long(), numbers)


class _Lookup(nn.Module):
    """A projection of the first block's tokens, from tables: each depends on one feature alone."""

    def __init__(self, reader: _TokenReader, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.width = len(weight)
        self.embeddings = constant(reader.embeddings @ weight.T + (0 if bias is None else bias))
        self.directions = constant(reader.directions @ weight.T)

    def forward(self, _: Tensor, inputs: _Tokens) -> Tensor:
        tokens = nn.functional.embedding(inputs.slots, self.embeddings)
        if inputs.numbers is not None:
            tokens = tokens + inputs.numbers * self.directions
        return tokens.reshape(-1, self.width)


def _attend(query: Tensor, key: Tensor, value: Tensor, heads: int, *barrier: Tensor) -> Tensor:
    """Each is [batch, tokens, width], and the query is scaled already."""
    count, width = int(query.shape[1]), int(query.shape[2])
    query, key, value = (
        side.reshape(-1, count, heads, width // heads).transpose(1, 2)
        for side in (query, key, value)
    )
    weights = sum(barrier, query @ key.transpose(-1, -2)).softmax(-1)
    return (weights @ value).transpose(1, 2).reshape(-1, count, width)


class _FusedAttention(torch.autograd.Function):
    """The same as one node, to become ONNX's Attention operator."""

    @staticmethod
    def forward(_: Any, *inputs: Any) -> Tensor:
        return _attend(*inputs)

    @staticmethod
    def symbolic(graph: Any, query: Any, key: Any, value: Any, heads: int, *barrier: Any) -> Any:
        options = {"q_num_heads_i": heads, "kv_num_heads_i": heads, "scale_f": 1.0}
        node = graph.op(f"{_FUSED_DOMAIN}::Attention", query, key, value, *barrier, **options)
        return node.setType(query.type())


def with_onnx_attention(content: bytes) -> bytes:
    """Completes the export of a fused network: the exporter stops short of that opset."""
    model = onnx.version_converter.convert_version(onnx.load_from_string(content), _ATTENTION_OPSET)
    for node in model.graph.node:
        if node.domain == _FUSED_DOMAIN:
            node.domain = ""
    del model.opset_import[:]
    model.opset_import.add(version=_ATTENTION_OPSET)
    model.ir_version = onnx.helper.find_min_ir_version_for(model.opset_import)
    return model.SerializeToString()


def _barrier(graph: nn.Module, kept: np.ndarray) -> Tensor | None:
    if not isinstance(graph, FixedGraph):
        return None
    return constant(graph.barrier[..., kept, :][..., kept].reshape(1, -1, len(kept), len(kept)))


class _FoldedBlock(nn.Module):
    """`Block`, for the tokens in `kept`. `alone`: each of them attends only to itself."""

    def __init__(
        self,
        block: Block,
        kept: np.ndarray,
        alone: bool,
        project: Callable[[Tensor, Tensor | None], nn.Module],
        fused: bool,
    ) -> None:
        super().__init__()
        attention = block.attention
        self.block, self.alone, self.count, self.heads = block, alone, len(kept), attention.heads
        self.attend: Any = _FusedAttention.apply if fused else _attend
        value, value_bias = _affine(attention.value)
        output, output_bias = _affine(attention.output)
        # Attention weights sum to one, so the value's bias passes through them unchanged.
        output_bias = output_bias + output @ value_bias
        self.gate = None
        if block.attention_gate is not None:
            build = project if block.gate_on == "input" else _Projection
            self.gate = build(*_affine(block.attention_gate))
        if alone:
            self.output = project(output @ value, output_bias)
            return
        query, query_bias = _affine(attention.query)
        scale = attention.head_width**-0.5
        self.query = project(query * scale, query_bias * scale)
        # The key's bias adds the same to all of a token's scores, which softmax ignores.
        if attention.key is not None:
            self.key = project(_affine(attention.key)[0], None)
        else:
            assert attention.diagonal is not None
            self.key = project(query * attention.diagonal.detach().double()[:, None], None)
        self.value, self.output = project(value, None), _Projection(output, output_bias)
        self.barrier = _barrier(attention.weigh, kept)

    def forward(self, tokens: Tensor, inputs: _Tokens) -> Tensor:
        block, width, mixed = self.block, int(tokens.shape[1]), tokens
        if not self.alone:
            sides = [
                side(tokens, inputs).reshape(-1, self.count, width)
                for side in (self.query, self.key, self.value)
            ]
            barrier = [] if self.barrier is None else [self.barrier]
            mixed = self.attend(*sides, self.heads, *barrier).reshape(-1, width)
        attended = self.output(mixed, inputs)
        if self.gate is not None:
            gate = self.gate(tokens if block.gate_on == "input" else attended, inputs)
            attended = attended * gate.sigmoid()
        return block.after_attention(tokens, attended)


class _Stream(nn.Module):
    """Some of the tokens, through every block."""

    def __init__(self, network: Network, kept: np.ndarray, alone: bool, fused: bool) -> None:
        super().__init__()
        self.count, self.width = len(kept), network.tokenizer.embeddings.shape[1]
        self.reader = _TokenReader(network, kept)
        self.tokens = _Lookup(self.reader, torch.eye(self.width).double(), None)
        by_table = not self.reader.has_numbers or self.width >= _WIDTH_FOR_NUMERIC_TABLES

        def lookup(weight: Tensor, bias: Tensor | None) -> nn.Module:
            return _Lookup(self.reader, weight, bias)

        blocks: Any = network.blocks
        self.blocks = nn.ModuleList(
            _FoldedBlock(block, kept, alone, lookup if by_table and not n else _Projection, fused)
            for n, block in enumerate(blocks)
        )

    def forward(self, columns: Columns) -> list[Tensor]:
        """Each block's output, as [batch, tokens, width]. With no blocks, the tokens."""
        inputs = self.reader(columns)
        tokens, levels = self.tokens(inputs.slots, inputs), []
        for block in self.blocks:
            tokens = block(tokens, inputs)
            levels.append(tokens.reshape(-1, self.count, self.width))
        return levels or [tokens.reshape(-1, self.count, self.width)]


class FoldedNetwork(nn.Module):
    """`fused` graphs need ONNX opset 23; the others run wherever opset 18 does."""

    def __init__(self, network: Network, fused: bool) -> None:
        super().__init__()
        self.network, isolated = network.eval(), _isolated(network)
        groups = [(np.flatnonzero(isolated == alone), alone) for alone in (False, True)]
        self.streams = nn.ModuleList(
            _Stream(network, kept, alone, fused) for kept, alone in groups if len(kept)
        )
        self.reader, self.head = ColumnReader(network.reader), FoldedHead(network)

    def context(self, columns: Columns) -> Tensor:
        network = self.network
        assert network.from_tokens is not None
        streams: list[Sequence[Tensor]] = [stream(columns) for stream in self.streams]
        if not network.pooled:
            return network.from_tokens(streams[0][-1].flatten(1))
        sums = [torch.cat([level.sum(1) for level in levels], 1) for levels in streams]
        return network.from_tokens(sum(sums[1:], sums[0]) / len(network.tokenizer.token_features))

    def forward(self, features: Tensor) -> Tensor:
        columns = self.reader(features)
        return self.head(columns, self.context(columns) if self.streams else None)


def _isolated(network: Network) -> np.ndarray:
    """Boolean [tokens]: those with no neighbour in a correlation graph, which all blocks share."""
    blocks: Any = network.blocks
    graph = blocks[0].attention.weigh if blocks else None
    if isinstance(graph, FixedGraph) and not isinstance(graph, LearnedGraph):
        edges = (graph.barrier == 0).numpy()
        return (edges | edges.T).sum(axis=1) == 1
    return np.zeros(len(network.tokenizer.token_features), bool)
