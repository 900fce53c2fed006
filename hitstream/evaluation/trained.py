"""The models that a comparison has trained, to use and to save."""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from hitstream import checkpoints
from hitstream.errors import HitstreamError
from hitstream.evaluation.staging import check_folder
from hitstream.events import Block, Column
from hitstream.logs.log import Log
from hitstream.models.contract import Stateful
from hitstream.models.specs import Spec
from hitstream.prequential.engine import Prequential


class Trained:
    def __init__(self, engine: Prequential, log: Log) -> None:
        self._engine, self._log = engine, log

    @cached_property
    def engine(self) -> Prequential:
        """A model that reads no attributes was spared them during its pass. It needs them now, for `Query.where`."""
        runner = self._engine.runner
        if unread := runner.filters - runner.sets:
            catalogue = self._log.catalogue
            runner.vocabulary.describe_items(list(catalogue), Column(list(catalogue.values())))
            for block in self._log.stream(details=unread):
                if isinstance(block, Block) and block.item_attributes:
                    runner.vocabulary.describe_items(list(block.item), block.item_attributes)
        return self._engine

    @property
    def model(self) -> Any:
        return self.engine.runner.model_alone()


def check_saving(specs: Sequence[Spec], folder: Path, overwrite: bool) -> None:
    """Refuse, before the work, what `save_models` could not do after it."""
    for spec in specs:
        if spec.interpreted and not issubclass(spec.model_type, Stateful):
            raise HitstreamError(
                f"--save needs the methods get_state and set_state on the model {spec.name}."
            )
        if Path(spec.name).name != spec.name or spec.name == "..":
            raise HitstreamError(f"--save cannot call a file {spec.name!r}. Add another name=… to that SPEC.")
    check_folder(folder, [spec.name for spec in specs], overwrite)


def save_models(models: Mapping[str, Trained], best: str | None, folder: Path) -> list[str]:
    """Returns the names of the folder's other files. A server answers with the model that was last `best`."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it will hold users' ids
    for name, trained in models.items():
        if (snapshot := trained.engine.snapshot()) is None:
            raise HitstreamError(f"The model {name} gave no state to save. Give it a get_state of its own.")
        meta, arrays = snapshot
        checkpoints.save(folder / name, {"model": meta, "best_at": time.time() * (name == best)}, arrays)
    return sorted({file.name for file in folder.iterdir()} - models.keys())
