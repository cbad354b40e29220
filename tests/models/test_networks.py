"""The networks against the papers' equations, evaluated independently in NumPy."""

from typing import get_args

import numpy as np
import pytest
import torch
from helpers.cohorts import mixed_frame, plain_spec

from acsrisk.export.folding import FoldedNetwork, with_onnx_attention
from acsrisk.export.graphs import with_gaps
from acsrisk.inference.runtime.onnx_runtime import OnnxGraph
from acsrisk.inference.runtime.torchscript import to_onnx
from acsrisk.models.networks import Network
from acsrisk.models.preparation import prepare
from acsrisk.models.pretraining import pretrain_embeddings
from acsrisk.models.training import run
from acsrisk.schemas.settings import Architecture

SMALL_PAPER = {"preset": "paper", "width": 12, "heads": 3, "blocks": 2, "head_width": 7}


@pytest.fixture
def build(cohort_of):
    def built(**network):
        frame = mixed_frame(300, numeric=4, categorical=3)
        frame["n1"] = (0.8 * frame.n0 + 0.6 * frame.n1).round(3)
        spec = plain_spec(frame, network=network)
        rows = cohort_of(frame, spec).rows
        prepared = prepare(spec, rows, np.random.default_rng(0))
        torch.manual_seed(0)
        model = Network(prepared.features, prepared.imputer.distributions, rows, 2, spec.network)
        for parameter in model.parameters():  # Away from the zeros and ones that hide mistakes.
            parameter.data += 0.1 * torch.randn_like(parameter)
        return model.eval(), rows, prepared.imputer.distributions

    return built


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


class Equations:
    def __init__(self, network, rows, distributions):
        self.weights = {name: w.double().numpy() for name, w in network.state_dict().items()}
        lows, highs = zip(*((d.low, d.high) for d in distributions[:4]), strict=True)
        clipped = rows[:, :4].clip(lows, highs)
        self.numbers = (clipped - clipped.mean(axis=0)) / clipped.std(axis=0)
        self.embedded = self.weights["tokenizer.embeddings"][rows[:, 4:].astype(int) + [0, 4, 8]]  # noqa: RUF005

    def linear(self, name, x):
        return x @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

    def norm(self, name, x):
        standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return standard * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def attention(self, block, x, key, edges):
        query, value = (self.linear(f"{block}.attention.{side}", x) for side in ("query", "value"))
        heads = []
        for head, part in enumerate(np.split(np.arange(12), 3)):
            scores = np.exp(query[:, part] @ key[:, part].T / np.sqrt(4)) * edges[head]
            heads.append(scores / scores.sum(axis=1, keepdims=True) @ value[:, part])
        return self.linear(f"{block}.attention.output", np.hstack(heads))

    def head(self, hidden):
        return self.linear("output", hidden * sigmoid(hidden))

    def gated_tabtransformer(self, row, gate_on):
        x = self.embedded[row]
        for block in ("blocks.0", "blocks.1"):
            a = self.attention(block, x, self.linear(f"{block}.attention.key", x), np.ones(3))
            gate = sigmoid(self.linear(f"{block}.attention_gate", x if gate_on == "input" else a))
            a = self.norm(f"{block}.attention_norm", x + gate * a)
            f = np.maximum(self.linear(f"{block}.expand", a), 0)
            f = f * sigmoid(self.linear(f"{block}.hidden_gate", a))
            x = self.norm(f"{block}.output_norm", a + self.linear(f"{block}.contract", f))
        joined = self.linear("from_tokens", x.ravel()) + self.linear(
            "from_numbers", self.numbers[row]
        )
        return self.head(joined)

    def learned_edges(self, block):
        head, tail = (self.weights[f"{block}.attention.weigh.as_{end}"] for end in ("head", "tail"))
        cosines = np.einsum("hid,hjd->hij", head, tail)
        cosines /= np.linalg.norm(head, axis=2)[:, :, None] * np.linalg.norm(tail, axis=2)[:, None]
        bias = self.weights[f"{block}.attention.weigh.bias"]
        return (sigmoid(cosines + bias) > 0.5) | np.eye(7, dtype=bool)

    def t2g_former(self, row, correlated):
        numeric = self.numbers[row][:, None] * self.weights["tokenizer.directions"]
        x, levels = np.vstack([self.embedded[row], numeric + self.weights["tokenizer.origins"]]), []
        for block in ("blocks.0", "blocks.1"):
            if correlated is None:
                key = self.linear(f"{block}.attention.query", x)
                key, edges = (
                    key * self.weights[f"{block}.attention.diagonal"],
                    self.learned_edges(block),
                )
            else:
                key, edges = self.linear(f"{block}.attention.key", x), [correlated] * 3
            a = self.norm(f"{block}.attention_norm", x + self.attention(block, x, key, edges))
            f = np.maximum(self.linear(f"{block}.expand", a), 0) * self.linear(
                f"{block}.hidden_gate", a
            )
            x = self.norm(f"{block}.output_norm", a + self.linear(f"{block}.contract", f))
            levels.append(x)
        return self.head(self.linear("from_tokens", np.hstack(levels).mean(axis=0)))


def correlation_graph(rows):
    return np.abs(np.corrcoef(rows[:, [4, 5, 6, 0, 1, 2, 3]].T)) > 0.5


@pytest.mark.parametrize("gate_on", ["input", "attention"])
def test_gated_tabtransformer_follows_the_equations(build, gate_on):
    network, rows, distributions = build(**SMALL_PAPER, gate_on=gate_on)
    equations = Equations(network, rows, distributions)
    expected = [equations.gated_tabtransformer(row, gate_on) for row in range(20)]
    np.testing.assert_allclose(run(network, rows[:20]), expected, atol=1e-5)


@pytest.mark.parametrize("graph", ["correlation", "learned"])
def test_t2g_former_follows_the_equations(build, graph):
    network, rows, distributions = build(**SMALL_PAPER, architecture="t2g-former", graph=graph)
    equations, correlated = Equations(network, rows, distributions), correlation_graph(rows)
    assert correlated.sum() == 7 + 2
    edges = correlated if graph == "correlation" else None
    expected = [equations.t2g_former(row, edges) for row in range(20)]
    np.testing.assert_allclose(run(network, rows[:20]), expected, atol=1e-5)


@pytest.mark.parametrize("graph", ["correlation", "learned"])
def test_a_t2g_node_hears_its_neighbours_and_no_one_else(build, graph):
    network, rows, distributions = build(**SMALL_PAPER, architecture="t2g-former", graph=graph)
    edges = correlation_graph(rows)
    if graph == "learned":
        edges = Equations(network, rows, distributions).learned_edges("blocks.0").any(axis=0)
    assert not edges.all()
    tokens = torch.randn(1, 7, 12)
    for source in range(7):
        moved = tokens.clone()
        moved[0, source] += torch.randn(12)
        changed = (network.blocks[0](moved) != network.blocks[0](tokens)).any(-1)[0]
        assert changed.tolist() == edges[:, source].tolist()


def test_a_learned_graph_trains_straight_through_and_then_freezes(build):
    network, rows, _ = build(architecture="t2g-former", graph="learned", head_dropout=0)
    graph, inputs = network.blocks[0].attention.weigh, torch.tensor(rows[:50], dtype=torch.float32)
    frozen = network(inputs)
    training = network.train()(inputs)
    training.sum().backward()
    torch.testing.assert_close(training, frozen, atol=1e-5, rtol=0)
    assert graph.as_head.grad.abs().sum() > 0
    network.eval()
    graph.bias.data += 5
    assert torch.equal(network(inputs), frozen)


def test_paper_presets_have_the_papers_sizes():
    gated = plain_spec(mixed_frame(), network={"preset": "paper"})
    t2g = plain_spec(mixed_frame(), network={"preset": "paper", "architecture": "t2g-former"})
    assert (gated.network.width, gated.network.blocks, gated.network.heads) == (128, 6, 8)
    assert (t2g.network.width, t2g.network.blocks, t2g.network.feed_forward_factor) == (112, 3, 1)
    assert t2g.training.loss == "weighted"


@pytest.mark.parametrize("architecture", get_args(Architecture))
def test_every_architecture_uses_every_feature(build, architecture):
    network, rows, _ = build(architecture=architecture, linear_skip=False)
    for column in range(rows.shape[1]):
        swapped = rows[:40].copy()
        swapped[:, column] = rows[40:80, column]
        assert np.abs(run(network, swapped) - run(network, rows[:40])).max() > 1e-4


def test_pretraining_learns_to_restore_the_categories(build):
    network, rows, _ = build()
    before = network.tokenizer.embeddings.clone()
    losses = pretrain_embeddings(network.tokenizer, network.reader(torch.tensor(rows).float()), 20)
    assert losses[-1] < losses[0] / 5
    assert not torch.allclose(before, network.tokenizer.embeddings)


@pytest.mark.parametrize("width", [12, 64])
@pytest.mark.parametrize(
    "settings",
    [
        {"architecture": "gated-tabtransformer"},
        {"architecture": "gated-tabtransformer", "gate_on": "attention"},
        {"architecture": "gated-ft-transformer"},
        {"architecture": "ft-transformer"},
        {"architecture": "category-embedding"},
        {"architecture": "t2g-former", "graph": "learned"},
        {"architecture": "t2g-former", "graph_threshold": 0.5},  # Two linked tokens.
        {"architecture": "t2g-former", "graph_threshold": 0.99},  # None.
        {"architecture": "t2g-former", "graph_threshold": 0.0},  # All.
    ],
    ids=str,
)
def test_folding_changes_no_logit(build, settings, width):
    network, rows, _ = build(**settings, width=width)
    rows = with_gaps(rows, np.random.default_rng(0))
    graph = OnnxGraph(fused_graph(FoldedNetwork(network, fused=True), rows), "cpu", 1)
    expected = run(network, rows)
    np.testing.assert_allclose(run(FoldedNetwork(network, fused=False), rows), expected, atol=2e-5)
    np.testing.assert_allclose(graph(rows.astype(np.float32)), expected, atol=2e-5)


def fused_graph(network, rows):
    example = torch.tensor(rows[:3], dtype=torch.float32)
    return with_onnx_attention(to_onnx(network, {"features": example}))
