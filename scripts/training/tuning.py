"""Tuning one adapter. The result depends on the seed, and not on the number of cores."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import torch
from torch import Tensor

from sayso.detect.models.deberta import token_ids
from sayso.detect.models.graph import Floats
from sayso.detect.models.transformer import PAIR_TOKENS, Tokens
from training.lessons import Lesson
from training.network import Network

RATE = 1e-3
BATCH, BATCHES_PER_STEP = 8, 2  # A batch is of one length, and runs on a core of its own.
SMOOTHING = 0.01  # Keeps one wrong label from being learnt by heart.
AVERAGED = 0.3  # The adapter is the mean of those from this last share of the steps.

_STARTS_AS = {
    **dict.fromkeys(("same", "answers"), "entailment"),
    **dict.fromkeys(("fine", "no"), "neutral"),
    **dict.fromkeys(("clash", "update", "changes"), "contradiction"),
}

Batch = list[tuple[list[int], list[bool]]]


def tune(
    folder: Path,
    labels: Sequence[str],
    epochs: Sequence[Sequence[Lesson]],
    rng: Random,
    start: dict[str, Floats] | None = None,
) -> dict[str, Floats]:
    """With `start`, it goes on from that adapter, at half the rate."""
    torch.set_num_threads(1)
    torch.manual_seed(rng.getrandbits(32))
    network, tokens = Network(folder), Tokens(folder, PAIR_TOKENS)
    adapter = network.fresh_adapter(_STARTS_AS[label] for label in labels)
    adapter |= {name: torch.tensor(weight) for name, weight in (start or {}).items()}
    weights = [weight.requires_grad_() for weight in adapter.values()]
    batches = [batch for lessons in epochs for batch in _batches(tokens, labels, lessons, rng)]
    steps = len(batches) // BATCHES_PER_STEP
    optimiser = torch.optim.AdamW(weights, RATE / 2 if start else RATE, foreach=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / 60, 1 - 0.9 * step / steps))
    total, averaged = [torch.zeros_like(weight) for weight in weights], max(1, int(AVERAGED * steps))

    def gradients(batch: Batch) -> tuple[Tensor, ...]:
        """And then the loss."""
        odds = network.logits(adapter, [ids for ids, _ in batch]).log_softmax(1)
        right = odds.masked_fill(~torch.tensor([right for _, right in batch]), -torch.inf).logsumexp(1)
        loss = -(right + SMOOTHING * odds.mean(1)).sum() / (BATCH * BATCHES_PER_STEP)
        return *torch.autograd.grad(loss, weights), loss.detach()

    started, recent = time.monotonic(), 0.0
    with ThreadPoolExecutor(BATCHES_PER_STEP) as pool:
        for step in range(steps):
            results = pool.map(gradients, batches[step * BATCHES_PER_STEP : (step + 1) * BATCHES_PER_STEP])
            *summed, loss = map(sum, zip(*results, strict=True))
            for weight, gradient in zip(weights, summed, strict=True):
                weight.grad = gradient
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimiser.step()
            schedule.step()
            if step >= steps - averaged:
                total = [so_far + weight.detach() for so_far, weight in zip(total, weights, strict=True)]
            recent += float(loss) / 100
            if step % 100 == 99:
                print(f"step {step + 1} of {steps}: loss {recent:.3f}, {time.monotonic() - started:.0f} s", flush=True)
                recent = 0.0
    return {name: (weight / averaged).numpy() for name, weight in zip(adapter, total, strict=True)}


def _batches(tokens: Tokens, labels: Sequence[str], lessons: Sequence[Lesson], rng: Random) -> list[Batch]:
    """In random order, with those of one step of about one length, so that no core waits for another."""
    rows = [(token_ids(tokens, *lesson[:2]), [label in lesson.right for label in labels]) for lesson in lessons]
    rows.sort(key=lambda row: len(row[0]) + rng.random())
    size = BATCH * BATCHES_PER_STEP
    starts = list(range(len(rows) % size, len(rows), size))
    rng.shuffle(starts)
    return [
        rows[start + part : start + size : BATCHES_PER_STEP] for start in starts for part in range(BATCHES_PER_STEP)
    ]
