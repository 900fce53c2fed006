"""What the events and the lists show that a reader of the hit rates must know."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Final

import polars as pl

from hitstream.protocol import Protocol
from hitstream.scoreboard.lists import Lists

MANY_TIES: Final = 0.05
"""From this share of events with the time of the one before, the summary says how they were treated."""
FEWEST_LISTS: Final = 100


def ties_notes(events: pl.DataFrame, protocols: Mapping[str, Protocol]) -> Iterator[str]:
    """How events of equal time were treated, if they are many. `protocols` has each model's."""
    gaps, count = events["time"].diff(), max(len(events), 1)
    if (share := int((gaps == 0).sum()) / count) >= MANY_TIES:
        treatments = {name: ties_treatment(protocol) for name, protocol in protocols.items()}
        for treatment in dict.fromkeys(treatments.values()):
            names = [name for name in treatments if treatments[name] == treatment]
            whom = f"For {', '.join(names)}: " * (len(names) < len(treatments))
            yield f"{whom}{share:.0%} of events have the time of the one before. {treatment}"
    users = events["user"].to_physical()
    share = int((gaps.is_between(0, 1, closed="none") & (users == users.shift())).sum()) / count
    if share >= MANY_TIES and any(protocol.learn_delay < 1 for protocol in protocols.values()):
        yield (
            f"{share:.0%} of events follow one of the same user within a second. If those are the lines of an order, "
            "it predicts itself, and the verdicts may be wrong: --learn-delay 1s tests them together."
        )


def ties_treatment(protocol: Protocol) -> str:
    """What became of events that share a time, and the other choice."""
    if protocol.learn_delay:
        return (
            "They were tested together, as --learn-delay holds them back; "
            "--ties in-order without a delay learns each before the next."
        )
    if protocol.ties == "together":
        return (
            "They were tested together, before any was learned; --ties in-order learns each before the next."
        )
    return "Each was learned before the next, so a basket can predict itself; --ties together prevents that."


def useless_lists(name: str, lists: Lists, items: pl.Series) -> Iterator[str]:
    """Such a model has no hit however good it is, as when a service writes its ids in another way."""
    listed = dict.fromkeys(chain.from_iterable(filter(None, lists.values())))
    if len(lists) >= FEWEST_LISTS and listed.keys().isdisjoint(items.unique().to_list()):
        what = (
            f"hold only ids that no event has, such as {next(iter(listed))!r:.60}" if listed else "are empty"
        )
        yield f"All sampled lists of {name} {what}. Its hit rate says nothing of how good it is."
