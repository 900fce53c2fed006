"""A model that hands over its vectors: `hitstream evaluate LOG -m examples/vectors.py:RandomIndexing`."""

import io

import numpy as np


class RandomIndexing:
    """Each user has a random direction, and an item is the fading sum of the directions of its users."""

    def __init__(self, length=64, fade=0.9):
        self.length, self.fade = length, fade
        self.items = {}

    def learn(self, event):
        self.items[event.item] = self.fade * self.items.get(event.item, 0) + self.query_vector(event)
        return {event.item: self.items[event.item]}

    def query_vector(self, query):
        return np.random.default_rng(list(query.user.encode())).standard_normal(self.length)

    def forget_item(self, item):
        self.items.pop(item, None)

    def get_state(self):
        np.savez(file := io.BytesIO(), items=list(self.items), vectors=list(self.items.values()))
        return file.getvalue()

    def set_state(self, state):
        saved = np.load(io.BytesIO(state))
        self.items = dict(zip(saved["items"].tolist(), saved["vectors"], strict=True))
