"""A PyTorch sequence model, refitted every week: `hitstream evaluate LOG -m examples/gru.py:GRU`. Needs torch."""

import torch
from torch import nn

from hitstream import Retrained


def fit(history, factors=32, length=20, steps=200, seed=0):
    torch.manual_seed(seed)
    items, gru = nn.Embedding(len(history.item_ids), factors), nn.GRU(factors, factors, batch_first=True)
    nn.init.normal_(items.weight, std=0.1)
    optimizer = torch.optim.AdamW([items.weight, *gru.parameters()], lr=0.01, weight_decay=0.1)
    runs = [run for own in history.sequences for run in torch.tensor(own).split(length) if len(run) > 1]
    for _ in range(steps if runs else 0):
        batch = nn.utils.rnn.pad_sequence([runs[n] for n in torch.randperm(len(runs))[:64]], True, -100)
        scores = gru(items(batch[:, :-1].clamp(min=0)))[0] @ items.weight.T
        optimizer.zero_grad()
        nn.functional.cross_entropy(scores.flatten(0, 1), batch[:, 1:].flatten()).backward()  # ignores -100
        optimizer.step()
    return lambda own: gru(items(torch.tensor(own[-length:])))[1], items.weight


GRU = Retrained(fit, every="7d")
