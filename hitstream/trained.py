"""A consumer's checkpoint, opened as a model."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from hitstream import checkpoints
from hitstream.checkpoints import Meta
from hitstream.errors import HitstreamError
from hitstream.models.registry import MODELS
from hitstream.models.specs import Spec
from hitstream.prequential.engine import Prequential
from hitstream.protocol import Protocol


class Loaded(NamedTuple):
    engine: Prequential
    best_at: float
    """The time at which it was saved as a comparison's best, or 0."""


def load(path: str | Path, own: type | None = None) -> Any:
    """The model in a checkpoint file or a consumer's state folder, ready for `recommend` and `learn`.

    A file never chooses code to run, so for an own model, pass its class.
    """
    return load_engine(path, lambda _: own).engine.runner.model_alone()


def load_engine(path: str | Path, class_of: Callable[[Meta], type | None]) -> Loaded:
    """`class_of` is given what was saved of the model's name, kind and settings, and may answer with an own class."""
    try:
        meta, arrays = checkpoints.load(path)
    except FileNotFoundError:
        raise HitstreamError(f"There is no saved model at {path}.") from None
    saved = meta.get("model")
    if not isinstance(saved, dict):
        raise HitstreamError(
            f"{path} holds no model. Name one that `evaluate --save` wrote, or a consumer's state folder."
        )
    if (own := class_of(saved)) is None and saved["kind"] not in MODELS:
        raise HitstreamError(
            f"{path} holds the own model {saved['kind']}. Pass its class: load(path, MyModel)."
        )
    spec = Spec.of(own or saved["kind"], saved.get("name"), **saved["settings"])
    if own:  # no results go on from here, so the caller decides which code may read the state
        saved = saved | {"revision": None}
    engine = Prequential(replace(spec, kind=saved["kind"]), Protocol.stored(saved["protocol"]))
    engine.restore(saved, arrays)
    if not engine.protocol.learn_delay:
        engine.finish()
    engine.planner.drop_waiting()  # those that still waited out --learn-delay
    return Loaded(engine, meta.get("best_at", 0))
