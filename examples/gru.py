"""A PyTorch sequence model, refitted every week: `hitstream evaluate LOG -m examples/gru.py:GRU`. Needs torch."""

import torch
from torch import nn

from hitstream import Retrained


def fit(history, factors=32, length=20, epochs=10, seed=0):
    torch.manual_seed(seed)
    items = nn.Embedding(len(history.item_ids), factors)
    gru = nn.GRU(factors, factors, batch_first=True)
    optimizer = torch.optim.Adam([*items.parameters(), *gru.parameters()], lr=0.02)
    latest = [torch.tensor(own[-length:]) for own in history.sequences if len(own) > 1]
    for first in [*range(0, len(latest), 128)] * epochs:
        batch = nn.utils.rnn.pad_sequence(latest[first : first + 128], batch_first=True, padding_value=-1)
        states, following = gru(items(batch[:, :-1].clamp(min=0)))[0], batch[:, 1:]
        optimizer.zero_grad()
        scores = states[following >= 0] @ items.weight.T
        nn.functional.cross_entropy(scores, following[following >= 0]).backward()
        optimizer.step()
    return lambda own: gru(items(torch.tensor(own[-length:])))[1], items.weight


GRU = Retrained(fit, every="7d")
