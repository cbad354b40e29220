"""Fitting one network."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..schemas.cohort import Cohort
from ..schemas.errors import AcsriskError
from ..schemas.spec import Spec
from .networks import Network
from .preparation import Preparation, prepare
from .pretraining import pretrain_embeddings
from .splits import assign_folds

_VALIDATION_FOLDS = 5
_PREDICTION_ROWS = 256
_AVERAGED_EPOCHS = 2
_REDRAW_FADES_FROM_ROWS = 4000
# Narrower networks gain little from threads, and on a busy machine run twenty times slower.
_THREADS_FROM_WIDTH = 64


class Split(NamedTuple):
    preparation: Preparation
    training: Cohort
    validation: Cohort
    # Both parts' kept features, filled.
    rows: np.ndarray
    validation_rows: np.ndarray


@dataclass(frozen=True)
class Fit:
    preparation: Preparation
    network: Network
    epochs: int  # How many the kept weights were trained for.
    losses: list[tuple[float, float]]  # Training and validation, each epoch, when stopping early.


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def run(module: nn.Module, rows: np.ndarray) -> np.ndarray:
    """A module's inference output for these rows, on whichever device holds it."""
    device = next(module.buffers()).device
    chunks = torch.as_tensor(rows, dtype=torch.float32).split(_PREDICTION_ROWS)
    with torch.no_grad():
        return torch.cat([module(chunk.to(device)).cpu() for chunk in chunks]).double().numpy()


def split_cohort(
    spec: Spec,
    cohort: Cohort,
    seed: int,
    validate: bool = True,
    refill: Callable[[Preparation, np.ndarray], Preparation] | None = None,
) -> Split:
    """Prepares `cohort`, and holds a fifth of its patients out. `refill` swaps the imputer."""
    rng = np.random.default_rng(seed)
    preparation = prepare(spec, cohort.rows, rng)
    cohort = cohort[preparation.usable(cohort.rows)]
    held_out = (assign_folds(cohort, _VALIDATION_FOLDS, rng) == 0) & validate
    training, validation = cohort[~held_out], cohort[held_out]
    preparation = refill(preparation, training.rows) if refill else preparation
    filled = (preparation.draw(part.rows, rng) for part in (training, validation))
    return Split(preparation, training, validation, *filled)


def fit(spec: Spec, cohort: Cohort, seed: int, epochs: int | None = None) -> Fit:
    """Trains on all of `cohort` for `epochs`, or else stops early on a fifth of its patients."""
    return fit_split(spec, split_cohort(spec, cohort, seed, validate=not epochs), seed, epochs)


def fit_split(spec: Spec, split: Split, seed: int, epochs: int | None = None) -> Fit:
    settings, device = spec.training, training_device()
    preparation, training, validation, rows, validation_rows = split
    rng = np.random.default_rng([seed, 1])
    torch.manual_seed(seed)
    if spec.network.width < _THREADS_FROM_WIDTH:
        torch.set_num_threads(1)

    def on_device(array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=device)

    distributions = preparation.imputer.distributions
    network = Network(preparation.features, distributions, rows, len(spec.outcomes), spec.network)
    loss = _Loss(training, weighted=settings.loss == "weighted")
    network.output.bias.data = torch.tensor(loss.log_odds, dtype=torch.float32)
    network.output.weight.data *= 0.1
    network.to(device)
    pretrain_embeddings(network.tokenizer, on_device(rows), settings.pretrain_epochs)

    batch_size = settings.batch_size or int(np.clip(len(training) // 32, 32, 512))
    steps = math.ceil(len(training) / batch_size)
    optimiser = torch.optim.AdamW(
        network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    averaged = copy.deepcopy(network)
    pull = min(1, 1 / (_AVERAGED_EPOCHS * steps)) if settings.weight_averaging else 1
    labels, weights = on_device(training.labels), on_device(training.weights)
    losses: list[tuple[float, float]] = []
    redraw = settings.redraw * min(1, _REDRAW_FADES_FROM_ROWS / len(training))
    best_loss, best = math.inf, Fit(preparation, averaged, 0, losses)
    for epoch in range(1, (epochs or settings.epochs) + 1):
        # Hiding values that were measured, and drawing them like gaps, curbs overfitting.
        hidden = rng.random(training.rows.shape) < redraw
        inputs = on_device(preparation.draw(np.where(hidden, np.nan, training.rows), rng))
        total = 0
        for step, batch in enumerate(torch.randperm(len(training)).tensor_split(steps), start=1):
            optimiser.zero_grad()
            batch_loss = loss(network(inputs[batch]), labels[batch], weights[batch])
            batch_loss.backward()
            total = total + batch_loss.detach()
            optimiser.step()
            _average(averaged, network, max(pull, 1 / ((epoch - 1) * steps + step)))
        averaged.eval()
        if epochs:
            best = Fit(preparation, averaged, epoch, losses)
            continue
        scored = (run(averaged, validation_rows), validation.labels, validation.weights)
        losses.append((float(total) / steps, loss(*map(on_device, scored)).item()))
        if losses[-1][1] < best_loss:
            best_loss, best = (
                losses[-1][1],
                Fit(preparation, copy.deepcopy(averaged), epoch, losses),
            )
        elif epoch - best.epochs >= settings.patience:
            break
    if not best.epochs or not all(p.isfinite().all() for p in best.network.parameters()):
        raise AcsriskError("Training diverged. Lower training.learning_rate in the spec.")
    best.network.cpu()
    return best


@torch.no_grad()
def _average(averaged: Network, network: Network, pull: float) -> None:
    torch._foreach_lerp_(list(averaged.parameters()), list(network.parameters()), pull)  # pyright: ignore


class _Loss:
    """Binary cross-entropy over the known labels.

    Weighting events by w multiplies the odds that minimise it by w. The loss adds log w itself, so
    the network's own logits stay near the true odds and are comparable from fold to fold.
    """

    def __init__(self, training: Cohort, weighted: bool) -> None:
        events = (training.weights * training.labels).sum(axis=0) + 0.5
        others = (training.weights * (1 - training.labels)).sum(axis=0) + 0.5
        self.log_odds = np.log(events / others)
        event_weight = others / events if weighted else np.ones_like(events)
        self._event_weight = torch.tensor(event_weight, dtype=torch.float32).to(training_device())

    def __call__(self, logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(
            logits + self._event_weight.log(), labels, weights, pos_weight=self._event_weight
        )
