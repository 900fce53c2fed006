"""The scoreboard joins models' ranks by event number, so no figure depends on how or when they arrived."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final, Self

from hitstream.arrays import Arrays
from hitstream.errors import HitstreamError
from hitstream.events import Ranks
from hitstream.protocol import DEFAULT_CUTOFFS, Protocol
from hitstream.scoreboard import DEFAULT_WINDOW
from hitstream.scoreboard.groups import Groups
from hitstream.scoreboard.tallies import ModelTally, PairTally
from hitstream.scoreboard.tracks import Track
from hitstream.scoreboard.wording import conclusion, statement

MAX_WINDOW: Final = 1_000_000


def checked_window(window: int) -> int:
    if not 1 <= window <= MAX_WINDOW:
        raise HitstreamError(f"--window must be from 1 to {MAX_WINDOW:,} events, not {window:,}.")
    return window


@dataclass(frozen=True)
class Entrant:
    kind: str
    start: int
    protocol: Protocol
    tally: ModelTally


class Scoreboard:
    """With a `folder`, ranks go to files there when they are many, and at each snapshot."""

    def __init__(
        self,
        cutoffs: Iterable[int] = DEFAULT_CUTOFFS,
        window: int = DEFAULT_WINDOW,
        folder: Path | None = None,
    ) -> None:
        self.window = checked_window(window)
        self._protocol = Protocol(cutoffs=tuple(cutoffs))
        self._folder = folder
        self._models: dict[str, Entrant] = {}
        self._pairs: dict[tuple[str, str], PairTally] = {}

    def join(
        self, model: str, *, kind: str = "", start: int = 0, protocol: Protocol | None = None, shards: int = 1
    ) -> None:
        """Enter a model that has learned from event `start` on. `kind` is what it is, under any name."""
        protocol = protocol or self._protocol
        # Files go by number, since a model's name is its user's text.
        track = Track(shards, self._folder and self._folder / f"model-{len(self._models)}")
        others = list(self._models)
        tally = ModelTally(track, protocol.cutoffs, self.window)
        self._models[model] = Entrant(kind or model, start, protocol, tally)
        for other in others:
            a, b = sorted((model, other))
            self._pairs[a, b] = PairTally(self._models[a].tally, self._models[b].tally)

    def add(self, model: str, first_seq: int, ranks: Ranks, groups: Groups | None = None) -> int:
        """Take a model's next ranks, or one shard's. Those already here are dropped; returns their count."""
        if model not in self._models:
            self.join(model, start=first_seq)
        return self.track(model).add(first_seq, ranks, groups)

    def track(self, model: str) -> Track:
        return self._models[model].tally.track

    def ranks(self, model: str) -> tuple[int, Ranks]:
        """The number of the first event that has a rank, and all ranks from there."""
        track = self.track(model)
        return track.span().start, track.read(track.span())

    def groups(self, model: str) -> Groups:
        """The groups that came with those ranks, one for each."""
        track = self.track(model)
        return track.read_groups(track.span())

    def summary(self) -> dict[str, Any]:
        """`models`, `pairs` and `conclusion`, as docs/statistics.md describes them."""
        self._advance()
        models = {name: entrant.tally.figures() for name, entrant in self._models.items()}
        pairs = [self._pair(a, b) for a, b in sorted(self._pairs)]
        return {"models": models, "pairs": pairs, "conclusion": conclusion(models, pairs)}

    def snapshot(self) -> tuple[dict[str, Any], Arrays]:
        """Sync the ranks to the folder, and give all else that `restore` needs."""
        self._advance()
        models = []
        for name, entrant in self._models.items():
            track = entrant.tally.track
            models.append(
                {
                    "name": name,
                    "kind": entrant.kind,
                    "start": entrant.start,
                    "protocol": entrant.protocol.as_dict(),
                    "shards": track.shards,
                    **track.store(),
                }
            )
        arrays = {
            f"{key}.{part}": a.copy() for key, tally in self._tallies() for part, a in tally.state().items()
        }
        return {"window": self.window, "models": models}, arrays

    @classmethod
    def restore(
        cls, meta: Mapping[str, Any], arrays: Arrays, folder: Path, window: int | None = None
    ) -> Self:
        """Figures are worked out again from the ranks under another `window`, or if the snapshot lacks a part."""
        board = cls(window=meta["window"] if window is None else window, folder=folder)
        for model in meta["models"]:
            terms = {key: model[key] for key in ("kind", "start", "shards")}
            board.join(model["name"], protocol=Protocol.stored(model["protocol"]), **terms)
            board.track(model["name"]).restore(model)
        for key, tally in board._tallies():
            names = {part: f"{key}.{part}" for part in tally.state()}
            if board.window == meta["window"] and all(name in arrays for name in names.values()):
                tally.restore({part: arrays[name] for part, name in names.items()})
        return board

    def detach(self) -> None:
        """Bring all ranks into memory, and leave the folder alone from now on."""
        self._folder = None
        for model in self._models:
            self.track(model).detach()

    def _advance(self) -> None:
        """Done only when figures are wanted, so that it works on long arrays however small the batches."""
        for _, tally in self._tallies():
            tally.advance()

    def _tallies(self) -> Iterator[tuple[str, ModelTally | PairTally]]:
        for number, entrant in enumerate(self._models.values()):
            yield f"model{number}", entrant.tally
        for number, tally in enumerate(self._pairs.values()):
            yield f"pair{number}", tally

    def _pair(self, a: str, b: str) -> dict[str, Any]:
        one, other = self._models[a], self._models[b]
        pair = self._pairs[a, b].figures(a, b, len(self._pairs))
        pair["logged"] = "logged" in (one.kind, other.kind)
        pair["differs"] = [
            term for term in ("start", "protocol") if getattr(one, term) != getattr(other, term)
        ]
        return pair | {"statement": statement(pair)}
