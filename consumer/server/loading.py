"""Models that follow no stream, ready to answer."""

from collections.abc import Sequence
from pathlib import Path

from hitstream.checkpoints import Meta, is_state_folder
from hitstream.consumer.server.served import ServedModel, servable, serving
from hitstream.errors import HitstreamError, suggest
from hitstream.events import Block
from hitstream.logs.log import Log
from hitstream.models.specs import Spec, parse_spec
from hitstream.prequential.engine import Prequential
from hitstream.protocol import Protocol
from hitstream.trained import load_engine


def load_models(paths: Sequence[Path], named: Sequence[str], strict: bool = True) -> list[ServedModel]:
    """Those that are `named` come first; if `strict`, each must be there.

    A file never chooses code to run, so an own model's class comes from the SPEC of its name or its class's.
    """
    own = {text: parse_spec(text) for text in named if ":" in text}

    def class_of(saved: Meta) -> type | None:
        if ":" not in saved["kind"]:
            return None
        for spec in own.values():
            classes = spec.kind.rpartition(":")[2], spec.model_type.__name__
            if spec.name == saved.get("name") or saved["kind"].rpartition(":")[2] in classes:
                return spec.own
        raise HitstreamError(
            f"The saved model is your own {saved['kind']}. Name its class too: serve FILE.py:CLASS --load …"
        )

    engines: list[Prequential] = []
    for path in paths:
        loaded = [load_engine(file, class_of) for file in _files(path)]
        engines += [one.engine for one in sorted(loaded, key=lambda one: -one.best_at)]
    usable = servable([engine.spec for engine in engines], strict=False)
    models = [ServedModel(engine) for engine in engines if engine.spec in usable]
    names = [model.name for model in models]
    for name in names:
        if names.count(name) > 1:
            raise HitstreamError(f"Two of the saved models are called {name!r}. Serve each on its own.")
    for text in reversed(named):
        spec = own.get(text)
        wanted = [model for model in models if model.name == (spec.name if spec else text)]
        wanted = wanted or [model for model in models if spec and model.engine.spec.own is spec.own]
        if strict and not wanted:
            raise HitstreamError(f"No saved model is called {text!r}. {suggest(text, names)}")
        models = [*wanted, *(model for model in models if model not in wanted)]
    for model in models:
        model.become_ready()
    return models


def train_models(specs: Sequence[Spec], log: Log, protocol: Protocol) -> list[ServedModel]:
    models = [ServedModel(Prequential(spec, serving(protocol))) for spec in servable(specs)]
    for model in models:
        for part in log.stream(details=model.engine.details):
            model.take(part)
        model.take(Block.of([]), last=True)
        model.become_ready()
    return models


def _files(path: Path) -> list[Path]:
    """The folder of `evaluate --save` holds a file for each model."""
    if (path / "summary.json").exists():
        raise HitstreamError(
            f"{path} is a result folder. Name a model's file, or a folder that only `evaluate --save` wrote to."
        )
    if not path.is_dir() or is_state_folder(path):
        return [path]
    return sorted(file for file in path.iterdir() if not file.name.startswith(".")) or [path]
