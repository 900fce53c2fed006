"""What a model must do to take part. An own model needs only the two methods of `Recommender`."""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

from numpy.typing import ArrayLike

from hitstream.events import Attributes, Event, Query

Vectors = Mapping[str, ArrayLike] | tuple[Sequence[str], ArrayLike]
"""By item; or in bulk, as the items' ids and a matrix with a row for each."""


@runtime_checkable
class Recommender(Protocol):
    def learn(self, event: Event) -> None:
        """Take in one event. It has been tested on already."""

    def recommend(self, query: Query, n: int) -> Sequence[str]:
        """Up to `n` distinct items, best first, none of them in `query.exclude`. Change nothing."""


@runtime_checkable
class VectorModel(Protocol):
    """A model whose score is an inner product. It hands over its vectors, and hitstream ranks them."""

    def learn(self, event: Event) -> Vectors:
        """Take in one event, and return the new vector of each item whose vector it changed."""

    def query_vector(self, query: Query) -> ArrayLike | None:
        """What to multiply the items' vectors by; None if the model knows nothing of this query."""


@runtime_checkable
class Pretrained(Protocol):
    """A vector model whose items start with vectors. Each is used from when its item becomes a candidate."""

    def pretrained_vectors(self) -> Vectors: ...


@runtime_checkable
class Forgetful(Protocol):
    """Needed for `--forget-after` and for erasures to reach an own model."""

    def forget(self, user: str) -> None: ...


@runtime_checkable
class ForgetsItems(Protocol):
    """Needed for `--forget-items-after`."""

    def forget_item(self, item: str) -> None:
        """Recommend it no more. If it comes back, it is new."""


@runtime_checkable
class Attentive(Protocol):
    """Hears of new items under `--announced-items`. A vector model may return vectors, as from `learn`."""

    def announce(self, item: str, attributes: Attributes) -> Vectors | None: ...


@runtime_checkable
class Stateful(Protocol):
    """Lets an own model resume from a checkpoint. Without it, the model reads the stream again."""

    def get_state(self) -> bytes | None: ...

    def set_state(self, state: bytes) -> None: ...
