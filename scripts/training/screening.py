"""Teaching the screen, in PyTorch, as `detect/models/screen.py` runs it."""

from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sayso.detect.models import screen
from sayso.detect.models.bert import Bert
from sayso.detect.models.graph import Floats
from training import lessons

EPOCHS, RATE, BATCH = 6, 3e-3, 64
NARROW, WIDE, OF_VECTORS, OF_PAIR = 40, 64, 32, 96  # The widths of the layers.
TEMPERATURE = 1.5  # Over 1, it brings out which of the compatible pairs the judge came nearer to flagging.
SMOOTHING = 0.02
TURNED = 0.25  # The share of pairs that an epoch shows the other way round.
HIDDEN_WORDS, HIDDEN_DIMENSIONS = 0.15, 0.2  # So that it learns how notes match, and not the notes.
_COLUMNS = {"same": 0, "fine": 1, "clash": 2, "update": 2}


class Example(NamedTuple):
    prior: str
    new: str
    shares: Floats  # Of each of the screen's labels.


def of_label(pair: lessons.Pair) -> Example:
    """The screen is not told of the authors, so a pair is compatible only if it is so for one author and for two."""
    shares = np.full(3, SMOOTHING / 3, np.float32)
    shares[_COLUMNS[max(pair.labels, key=lambda label: label != "fine")]] += 1 - SMOOTHING
    return Example(pair.prior, pair.new, shares)


def of_logits(prior: str, new: str, logits: Floats) -> Example:
    odds = np.exp((logits - logits.max()) / TEMPERATURE)
    return Example(prior, new, np.array([*odds[:2], odds[2:].sum()], np.float32) / odds.sum())


class Network(nn.Module):
    def __init__(self, example: screen.Pair) -> None:
        super().__init__()
        side = example.sides[0]
        self.narrow = nn.Linear(side.words.shape[1], NARROW, bias=False)
        self.word = nn.Linear(side.traits.shape[1] + 2 * NARROW, WIDE)
        self.phrase = nn.Linear(3 * WIDE, WIDE)
        self.vectors = nn.Linear(len(example.vectors), OF_VECTORS)
        self.pair = nn.Linear(4 * WIDE + OF_VECTORS + len(example.overall), OF_PAIR)
        self.classifier = nn.Linear(OF_PAIR, len(screen.LABELS))

    def forward(self, pairs: Sequence[screen.Pair]) -> Tensor:
        sides = [pair.sides[which] for which in (0, 1) for pair in pairs]
        words, matches, traits = (
            nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, each)), batch_first=True).unflatten(0, (2, -1))
            for each in zip(*sides, strict=True)
        )
        real = traits.any(-1, keepdim=True)
        own = self.narrow(words) * (torch.rand(real.shape) >= HIDDEN_WORDS * self.training)
        other = own.flip(0).gather(2, matches[..., None].expand_as(own))
        state = functional.pad(self.word(torch.cat([traits, own, other], -1)).relu() * real, (0, 0, 1, 1))
        state = self.phrase(torch.cat([state[:, :, :-2], state[:, :, 1:-1], state[:, :, 2:]], -1)).relu() * real
        pooled = torch.cat([state.sum(2) / real.sum(2), state.max(2).values], -1)
        vectors, overall = (torch.from_numpy(np.array([pair[at] for pair in pairs])) for at in (1, 2))
        vectors = self.vectors(functional.dropout(vectors, HIDDEN_DIMENSIONS, self.training)).relu()
        return self.classifier(self.pair(torch.cat([*pooled, vectors, overall], 1)).relu())


def tune(model: Bert, vectors: Mapping[str, Floats], examples: Sequence[Example], rng: Random) -> dict[str, Floats]:
    torch.set_num_threads(1)
    torch.manual_seed(rng.getrandbits(32))
    ids = {text: np.array(model.tokens.encode(text).ids) for example in examples for text in example[:2]}
    table = model.words(np.arange(max(map(np.max, ids.values())) + 1))
    table -= (centre := table.mean(axis=0))

    def compared(prior: str, new: str) -> screen.Pair:
        return screen.compared(table[ids[prior]], table[ids[new]], vectors[prior], vectors[new])

    network = Network(compared(*examples[0][:2]))
    batches = [batch for _ in range(EPOCHS) for batch in _batches(examples, lambda text: len(ids[text]), rng)]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, RATE, len(batches), pct_start=0.1, anneal_strategy="linear"
    )
    for batch in batches:
        logits = network([compared(*(each[1::-1] if rng.random() < TURNED else each[:2])) for each in batch])
        optimiser.zero_grad()
        functional.cross_entropy(logits, torch.from_numpy(np.array([each.shares for each in batch]))).backward()
        optimiser.step()
        schedule.step()
    return {"centre": centre} | {name: weight.numpy() for name, weight in network.state_dict().items()}


def _batches(examples: Sequence[Example], length: Callable[[str], int], rng: Random) -> list[Sequence[Example]]:
    """In random order, and each of about one length."""
    ordered = sorted(examples, key=lambda each: max(length(each.prior), length(each.new)) + 2 * rng.random())
    starts = range(len(ordered) % BATCH, len(ordered), BATCH)
    return [ordered[start : start + BATCH] for start in rng.sample(starts, len(starts))]
