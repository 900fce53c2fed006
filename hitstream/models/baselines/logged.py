from collections.abc import Container, Sequence
from typing import Any

from hitstream.events import Event, Query
from hitstream.models.built_in import BuiltIn


class Logged(BuiltIn):
    """The list that production served before each event (--served), so that the incumbent joins the comparison.

    An event without a list is not scored for it, and is counted as `unlisted`.

    >>> from hitstream import Query
    >>> Logged().recommend(Query("u1", served=["tea", "jam", "oats"], exclude={"tea"}), 1)
    ['jam']
    """

    kind = "logged"
    interface = "logged"
    incumbent = True

    def learn(self, event: Event) -> None:
        """Production learns elsewhere."""

    def recommend(self, query: Query, n: int) -> list[str]:
        usable = self.usable(query.served or (), query.exclude)
        return [item for item in usable if query.among is None or item in query.among][: max(n, 0)]

    def forget(self, user: str) -> None:
        """It keeps nothing."""

    def forget_item(self, item: str) -> None:
        """Likewise."""

    @staticmethod
    def usable(served: Sequence[str], excluded: Container[Any]) -> list[str]:
        return [item for item in dict.fromkeys(served) if item not in excluded]
