"""Fits the head that reads a frozen sentence encoder's embeddings."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from gateway.engines.classifier.encoders.head import Head
from gateway.moderation.training.lessons import Lesson

HIDDEN, EPOCHS, BATCH = 256, 12, 256
INPUT_DROPOUT, HIDDEN_DROPOUT = 0.3, 0.3
LEARNING_RATE, WEIGHT_DECAY, LABEL_SMOOTHING = 2e-3, 0.05, 0.02
# Fixed, since the n-grams are all but perfect on their own training rows, and a fit would trust
# them alone.
NGRAM_WEIGHT = 0.5


def fit_head(embeddings: NDArray[np.float32], material: list[Lesson]) -> Head:
    torch.manual_seed(0)
    mean, deviation = embeddings.mean(axis=0), embeddings.std(axis=0) + np.float32(1e-6)
    inputs = torch.from_numpy((embeddings - mean) / deviation)
    targets = torch.tensor([abs(lesson.is_ad - LABEL_SMOOTHING) for lesson in material])
    weights = torch.tensor([float(lesson.weight) for lesson in material])
    hidden, output = nn.Linear(inputs.shape[1], HIDDEN), nn.Linear(HIDDEN, 1)
    network = nn.Sequential(
        nn.Dropout(INPUT_DROPOUT), hidden, nn.ReLU(), nn.Dropout(HIDDEN_DROPOUT), output
    )
    batches = [
        rows for _ in range(EPOCHS) for rows in torch.split(torch.randperm(len(inputs)), BATCH)
    ]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, len(batches))
    for rows in batches:
        logits = network(inputs[rows])[:, 0]
        loss = nn.functional.binary_cross_entropy_with_logits(logits, targets[rows], weights[rows])
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
    return Head(
        mean=mean,
        deviation=deviation,
        hidden_weights=hidden.weight.detach().numpy(),
        hidden_bias=hidden.bias.detach().numpy(),
        weights=output.weight.detach().numpy()[0],
        bias=output.bias.detach().numpy(),
        ngram_weight=np.array([NGRAM_WEIGHT], np.float32),
    )
