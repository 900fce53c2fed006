"""The compiled functions that make a model, and what they are given.

`state` is the model's tuple of arrays, and `settings` has the fields of its settings.
"""

from collections.abc import Callable
from typing import Any, Final, NamedTuple

from hitstream.events import Codes
from hitstream.kernels.jit import compiled, inlined, inlined_view, int64, specialised
from hitstream.models.tables.vocabulary import CodedVocabulary

UNNUMBERED: Final = -1


class CodedQuery(NamedTuple):
    """A query, in numbers. Like `Query`, it has no item."""

    user: int
    time: float
    context: int
    user_attributes: int
    items: int
    """The items learned so far. The next new one has this number."""
    vocabulary: CodedVocabulary
    recent: Codes
    """Latest first."""
    wanted: bool
    """False for an event of a type that is only learned from. Whatever is ranked is wanted."""
    seq: int
    """The event's number, or UNNUMBERED outside a stream."""


class Target(NamedTuple):
    item: int
    attributes: int
    """The item's attributes from now on."""
    ranked: bool
    """The model has just scored this very query, so its scratch space still holds that work."""
    sample: int
    """The slot of its training sample."""
    type: int


@inlined
def _nothing_to_forget(state: Any, user: int) -> None:
    pass


@inlined
def _nothing_to_do(state: Any, settings: Any, query: CodedQuery, target: Target) -> None:
    pass


@inlined
def _nothing_to_settle(state: Any, shared: Any, depth: int, ranks: Any, first: int) -> None:
    pass


class Operations(NamedTuple):
    """`rank` and `shortlist` come from the model's family: see `sparse` and `paper.factors`."""

    name: str
    learn: Callable[..., bool]
    """(state, settings, query, target). False if the update was not finite."""
    rank: Callable[..., int]
    """(state, settings, query, candidates, item, depth). It may answer PUT_OFF, and leave the rest to `settle`."""
    shortlist: Callable[..., bool]
    """(state, settings, query, candidates, shortlist)"""
    forget: Callable[..., None] = _nothing_to_forget
    """(state, user). Leaves the user's rows as if never used."""
    sample: Callable[..., None] = _nothing_to_do
    """(state, settings, query, target). Keeps a training sample of the event as it is tested."""
    announce: Callable[..., None] = _nothing_to_do
    """(state, settings, query, target). Takes in a new item that nobody has chosen yet."""
    settle: Callable[..., None] = _nothing_to_settle
    """(state, shared, depth, ranks, first). See `settle_backlog`."""

    @property
    def takes_samples(self) -> bool:
        return self.sample is not _nothing_to_do

    def within(self, template: Any) -> Any:
        """`template` compiled, with these functions under their names."""
        return compiled(specialised(template, **self._asdict()))


@inlined_view
def coded_query(
    vocabulary: CodedVocabulary,
    user: Any,
    time: float,
    context: Any,
    user_attributes: Any,
    items: Any,
    recent: Codes,
    wanted: bool,
    seq: Any,
) -> CodedQuery:
    """Without attributes of its own, it has the user's last ones."""
    attributes = user_attributes if user_attributes else vocabulary.set_of_user[user]
    return CodedQuery(
        int64(user),
        time,
        int64(context),
        int64(attributes),
        int64(items),
        vocabulary,
        recent,
        wanted,
        int64(seq),
    )


@inlined_view
def target_of(
    query: CodedQuery, item: Any, item_attributes: Any, ranked: bool, sample: Any, type: Any
) -> Target:
    attributes = item_attributes if item_attributes else query.vocabulary.set_of_item[item]
    return Target(int64(item), int64(attributes), ranked, int64(sample), int64(type))


@inlined
def keep_attributes(query: CodedQuery, target: Target) -> None:
    """Once the event is learned."""
    query.vocabulary.set_of_user[query.user] = query.user_attributes
    query.vocabulary.attribute_changes[0] += query.vocabulary.set_of_item[target.item] != target.attributes
    query.vocabulary.set_of_item[target.item] = target.attributes
