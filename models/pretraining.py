"""Autoencoder pre-training of the category embeddings (gated TabTransformer, equations 1 to 3)."""

import torch
from torch import nn

from .inputs import Inputs
from .tokenizer import Tokenizer

_BATCH_SIZE = 64
_MAX_ROWS = 4096


def pretrain_embeddings(tokenizer: Tokenizer, inputs: Inputs, epochs: int) -> list[float]:
    """Makes the embeddings the encoder of a row's one-hot categories. Returns each epoch's loss."""
    if not tokenizer.categorical or not epochs:
        return []
    slots = tokenizer.slots(inputs.slots)
    embeddings = tokenizer.embeddings
    bias = nn.Parameter(torch.zeros_like(embeddings[0]))
    decoder = nn.Linear(len(bias), len(embeddings), device=slots.device)
    optimiser = torch.optim.Adam([embeddings, bias, *decoder.parameters()], lr=1e-2)
    losses = []
    for _ in range(epochs):
        batch_losses = []
        for batch in torch.randperm(len(slots))[:_MAX_ROWS].split(_BATCH_SIZE):
            one_hot = bias.new_zeros(len(batch), len(embeddings)).scatter_(1, slots[batch], 1)
            restored = decoder((one_hot @ embeddings + bias).tanh()).sigmoid()
            loss = (restored - one_hot).square().sum(1).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            batch_losses.append(loss.item())
        losses.append(sum(batch_losses) / len(batch_losses))
    with torch.no_grad():
        embeddings += bias / len(tokenizer.categorical)
    return losses
