"""Interleaving on simulated visitors, whose tastes are known and whose clicks favour the top of a list.

`python -m benchmarks.interleaving` gives the figures of docs/interleaving.md. It is seeded and times nothing.
The lists are drafted by the product's code. The verdict is the compiled twin from `benchmarks.verdict`.
"""

from typing import NamedTuple

import numpy as np

from benchmarks.harness import table, target
from benchmarks.verdict import first_verdict
from hitstream.consumer.interleaving.draft import team_draft
from hitstream.scoreboard.groups import GROUPS

ITEMS, N, TASTES = 200, 8, 2000
COINS = 2 ** (N // 2)
LOOKS = 1 / np.arange(1, N + 1)
"""The chance that a visitor looks at each place."""


def tastes(random, count=TASTES):
    """How much each visitor likes each item: partly as everybody does, partly in a way of their own."""
    return random.normal(size=ITEMS) + 1.5 * random.normal(size=(count, ITEMS))


def appeal(liking):
    """The chance of a click, once the item was looked at."""
    return 0.4 / (1 + np.exp(4 - liking))


def lists(random, liking, noise):
    """Those of a recommender that knows the tastes up to this much noise."""
    return np.argsort(-(liking + noise * random.normal(size=liking.shape)), axis=1)[:, :N]


class Shop(NamedTuple):
    """By taste, fall of the coins and place: the chance of a click, and the side that it credits."""

    chances: np.ndarray
    sides: np.ndarray
    alone: np.ndarray
    """By side and taste: the chance of any click on that side's own list."""

    @classmethod
    def of(cls, noise_a, noise_b, at_random=False):
        random = np.random.default_rng(0)
        liking = tastes(random)
        a, b = lists(random, liking, noise_a), lists(random, liking, noise_b)
        if noise_a == noise_b:  # exactly equal, and not only on average
            liking, a, b = np.vstack([liking, liking]), np.vstack([a, b]), np.vstack([b, a])
        chance = np.full_like(liking, 0.2) if at_random else appeal(liking)
        drafts = [
            [team_draft(*pair, N, coins) for coins in range(COINS)]
            for pair in zip(a.tolist(), b.tolist(), strict=True)
        ]
        shown = np.array([[draft.items for draft in row] for row in drafts])
        teams = np.array([[list(draft.teams) for draft in row] for row in drafts])
        own = [1 - (1 - LOOKS * np.take_along_axis(chance, side, 1)).prod(axis=1) for side in (a, b)]
        return cls(
            chances=(LOOKS * chance[np.arange(len(a))[:, None, None], shown]).astype(np.float32),
            sides=(teams == "A").view(np.int8) - (teams == "B").view(np.int8),
            alone=np.array(own),
        )

    def visits(self, random, count, heavy=0):
        """The taste and the group of each visit's user. `heavy` users make a tenth of the visits each."""
        users = count // 10
        user = random.integers(users, size=count)
        share = random.integers(10, size=count)
        user = np.where(share < heavy, share, user)
        return random.integers(len(self.chances), size=users)[user], random.integers(
            GROUPS, size=users, dtype=np.uint8
        )[user]

    def interleaved(self, random, count, heavy=0):
        """After how many lists the verdict named a winner."""
        taste, groups = self.visits(random, count, heavy)
        coins = random.integers(COINS, size=count)
        clicks = random.random((count, N), np.float32) < self.chances[taste, coins]
        outcomes = np.sign(np.einsum("ij,ij->i", clicks.view(np.int8), self.sides[taste, coins]))
        return first_verdict(outcomes, groups, 1)

    def split(self, random, count):
        """The same for an A/B split on lists with a click. Each list is paired with one of the other half."""
        taste, groups = self.visits(random, count // 2)
        others = random.permutation(len(self.chances))[taste]
        a, b = (
            random.random(count // 2) < chance for chance in (self.alone[0, taste], self.alone[1, others])
        )
        return 2 * first_verdict(a.view(np.int8) - b.view(np.int8), groups, 1)


def false_verdicts(shop, experiments, count, heavy):
    random = np.random.default_rng(1)
    return np.mean([np.isfinite(shop.interleaved(random, count, heavy)) for _ in range(experiments)])


def main(experiments=1000, count=100_000):
    rows = []
    for name, shop in {
        "Equal recommenders": Shop.of(2, 2),
        "Unequal ones, clicks at random": Shop.of(1, 3, at_random=True),
    }.items():
        rates = [false_verdicts(shop, experiments, count, heavy) for heavy in (0, 3)]
        rows.append([name, *(f"{rate:.1%}" for rate in rates)])
        target(f"false verdicts in %: {name}", 100 * max(rates), at_most=1)
    table(
        f"False verdicts in {experiments:,} experiments of {count:,} lists",
        ["", "Alike users", "Three heavy ones"],
        rows,
    )
    rows, random = [], np.random.default_rng(2)
    for noise in (1.5, 1.8, 1.9):
        shop = Shop.of(noise, 2)
        a, b = shop.alone.mean(axis=1)
        needed = [
            np.median([design(random, 2_000_000) for _ in range(21)])
            for design in (shop.interleaved, shop.split)
        ]
        rows.append([f"{a:.1%} against {b:.1%}", *needed, needed[1] / needed[0]])
    table("Median lists until a verdict", ["Lists with a click", "Interleaved", "A/B split", "Ratio"], rows)


if __name__ == "__main__":
    main()
