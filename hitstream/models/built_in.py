"""What every built-in model says about itself."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from hitstream.models.settings import Settings

Interface = Literal["compiled", "logged", "recommender", "vectors", "retrained", "remote"]
"""How the engine runs a model. All but the first two take a Python call for each step."""


class BuiltIn:
    """The first paragraph of a subclass's docstring describes it in `hitstream models`."""

    kind: ClassVar[str]
    revision: ClassVar[int] = 1
    """Raise it with any change to the model's ranks or tables, and add a migration from the one before."""
    settings_type: ClassVar[type[Settings]] = Settings
    earlier_defaults: ClassVar[Mapping[str, Any]] = {}
    """Those of a release before, where they differ. A model that was stored with them goes on with them."""
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {}
    """The values that `tune` tries for each setting."""
    baseline: ClassVar[bool] = False
    incumbent: ClassVar[bool] = False
    """It stands for what production serves, which has shaped the events."""
    interface: ClassVar[Interface]

    def __init__(self, **settings: Any) -> None:
        self.settings: Any = self.settings_type.checked(self.kind, settings)

    @classmethod
    def advice_on_shards(cls, settings: Mapping[str, Any], shards: int) -> str | None:
        """What to change, if so many shards would gain little with these settings."""
        return None
