"""A trained model as weight files, and the proof that they give its answers."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor, nn

from ..inference.runtime.engine import Engine
from ..inference.runtime.torchscript import to_onnx, to_torchscript
from ..models.calibration import RiskModel
from ..models.networks import Network
from ..schemas.features import Feature
from ..schemas.manifest import (
    FUSED_FILE,
    HEAD_FILE,
    ONNX_FILE,
    RISK_TOLERANCE,
    SHARED_PASS_FILE,
    TORCHSCRIPT_FILE,
    BundleError,
    Manifest,
)
from .folding import FoldedNetwork, with_onnx_attention

VERIFIED_BATCH_SIZES = (1, 2, 7, 1000)
# A narrower transformer costs too little for attributions to gain from a separate head.
_WIDTH_TO_SPLIT = 64
Risks = Callable[[np.ndarray], np.ndarray]


class _Head(nn.Module):
    """The network after its transformer."""

    def __init__(self, network: FoldedNetwork, calibrator: nn.Module) -> None:
        super().__init__()
        self.network, self.calibrator = network, calibrator

    def forward(self, features: Tensor, context: Tensor) -> Tensor:
        return self.calibrator(self.network.head(self.network.reader(features), context), features)


class _Fused(nn.Module):
    """The risks, and the context that the head made them from."""

    def __init__(self, network: Network, calibrator: nn.Module) -> None:
        super().__init__()
        self.folded = FoldedNetwork(network, fused=True)
        self.head = _Head(self.folded, calibrator)

    def context(self, rows: Tensor) -> Tensor:
        return self.folded.context(self.folded.reader(rows))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        context = self.context(features)
        return self.head(features, context), context


class _SharedPass(nn.Module):
    """The same, with the transformer run only on `distinct`; `group` maps rows to those."""

    def __init__(self, fused: _Fused) -> None:
        super().__init__()
        self.fused = fused

    def forward(self, features: Tensor, distinct: Tensor, group: Tensor) -> tuple[Tensor, Tensor]:
        context = self.fused.context(distinct).index_select(0, group)
        return self.fused.head(features, context), context


def export_weights(
    network: Network, calibrator: nn.Module, invented: np.ndarray
) -> dict[str, bytes]:
    example = torch.as_tensor(invented[:3], dtype=torch.float32)
    portable = FoldedNetwork(network, fused=False)
    weights = {
        ONNX_FILE: to_onnx(RiskModel(portable, calibrator), {"features": example}),
        TORCHSCRIPT_FILE: to_torchscript(RiskModel(network, calibrator), example),
    }
    if not network.blocks:
        return weights
    fused, outputs = _Fused(network, calibrator), ("risk", "context")
    if network.shared_pass_features:
        inputs = {"features": example, "distinct": example[:2], "group": torch.tensor([0, 1, 0])}
        graph = to_onnx(_SharedPass(fused), inputs, outputs, first_axes={"distinct": "passes"})
        weights[SHARED_PASS_FILE] = with_onnx_attention(graph)
    else:
        weights[FUSED_FILE] = with_onnx_attention(to_onnx(fused, {"features": example}, outputs))
    if network.tokenizer.embeddings.shape[1] >= _WIDTH_TO_SPLIT:
        inputs = {"features": example, "context": fused.context(example).detach()}
        weights[HEAD_FILE] = to_onnx(fused.head, inputs)
    return weights


def token_groups(network: Network) -> tuple[tuple[int, ...], ...]:
    """The features that the transformer reads, in groups between which no attention passes."""
    features, edges = np.array(network.tokenizer.token_features), network.edge_shares()
    groups = connected_components(edges > 0)[1] if edges.size else np.zeros(len(features))
    return tuple(tuple(features[groups == group].tolist()) for group in np.unique(groups))


def extreme_patients(
    features: Sequence[Feature], invented: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Invented patients with a quarter of their values at a valid range's ends, or any category."""
    extremes = np.column_stack(
        [
            rng.choice(np.array(range(len(f.categories)) or [f.minimum, f.maximum]), count)
            for f in features
        ]
    )
    return np.where(
        rng.random(extremes.shape) < 0.25, extremes, np.resize(invented, extremes.shape)
    )


def with_gaps(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Every other row with some of its values hidden: from few of them to nearly all."""
    hidden = rng.random(rows.shape) < rng.random((len(rows), 1))
    hidden[::2] = False
    return np.where(hidden, np.nan, rows)


def with_gaps_taken(
    rows: np.ndarray, rng: np.random.Generator, takes_gaps: bool, own_gaps: Sequence[int]
) -> np.ndarray:
    """The same, but only where a manifest says that its graph takes them."""
    if not (takes_gaps or own_gaps):
        return rows
    is_taken = np.isin(np.arange(rows.shape[1]), own_gaps) | takes_gaps
    return np.where(is_taken, with_gaps(rows, rng), rows)


def verify_weights(
    manifest: Manifest, weights: Mapping[str, bytes], trained: Risks, rows: np.ndarray
) -> None:
    """Raises unless every file matches the model at every batch size, extremes and gaps too."""
    rng, count = np.random.default_rng(0), max(VERIFIED_BATCH_SIZES)
    extremes = extreme_patients(
        manifest.spec.features, manifest.reference_patients, count // 5, rng
    )
    rows = rng.permutation(np.vstack([rng.choice(rows, count - len(extremes)), extremes]))
    rows = with_gaps_taken(rows, rng, manifest.takes_gaps, manifest.own_gaps)
    expected = trained(rows)
    for file, content in weights.items():
        if file == HEAD_FILE:  # It cannot run alone. Loading the bundle checks it.
            continue
        engine = Engine(manifest, file, content, "cpu", torch.get_num_threads(), chunked=False)
        for size in VERIFIED_BATCH_SIZES:
            gap = np.abs(engine.risks(rows[:size]) - expected[:size]).max()
            if not gap <= RISK_TOLERANCE:
                raise BundleError(
                    f"{file} differs from the trained network by {gap:.2g} in risk at batch size "
                    f"{size}; the limit is {RISK_TOLERANCE:g}. Nothing was published."
                )
