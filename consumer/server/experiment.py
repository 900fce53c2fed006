"""`/v1/interleave`: who takes part, the list that they get, and its impression."""

import time
from contextlib import suppress
from random import Random
from typing import Final

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from hitstream.consumer.interleaving.draft import BOTH, team_draft
from hitstream.consumer.interleaving.impressions import SERVED, Impression, ImpressionWriter
from hitstream.consumer.server.answers import ANONYMOUS, Answers, as_query
from hitstream.consumer.server.metrics import Metrics
from hitstream.consumer.server.requests import DEFAULT_N, Answer, Interleave, Item, Refused
from hitstream.consumer.server.served import ServedModel
from hitstream.errors import HitstreamError
from hitstream.events import Query, as_ids
from hitstream.logs.sample import UserSample
from hitstream.transport import memory
from hitstream.transport.topics import Run

SALT: Final = 0x1E57
"""So that who takes part has nothing to do with the verdict's groups, or with a sample of users."""
SAMPLE_SECONDS: Final = 30


class _Relayed(Struct):
    """A relay's position can be read as one."""

    sample: UserSample = UserSample()


def takes_part(user: str, share: float) -> bool:
    """Whoever does at one share does at any larger one."""
    return user != ANONYMOUS and xxh3_64_intdigest(user.encode(), SALT) < share * 2**64


class Experiment:
    def __init__(self, answers: Answers, metrics: Metrics, window: float) -> None:
        self._answers, self._window, self._random = answers, window, Random()
        self.share, self._sample = 0.0, UserSample()
        self.writer: ImpressionWriter | None = None
        self._counts = {
            outcome: metrics.interleaved(outcome)
            for outcome in ("drafted", "outside", "unwritable", "no_list", "lost")
        }
        self.count_lost = self._counts["lost"].inc

    @property
    def state(self) -> dict[str, float | bool]:
        return {"share": self.share, "writable": bool(self.writer and self.writer.is_sound)}

    def follow_sample(self, run: Run) -> None:
        """Until the command is stopped. The choices of a user whom the relay leaves out could credit no list."""
        while True:
            with suppress(HitstreamError):
                if position := memory.latest(run, [memory.POSITION], _Relayed):
                    self._sample = position.sample
            if run.cluster.stop.wait(SAMPLE_SECONDS):
                return

    async def interleave(self, request: Interleave) -> Answer:
        model, query = self._answers.model(request.model), as_query(request)
        if (request.served is None) == (request.rival is None):
            raise Refused(400, "Give either `served` or `rival`.", "served")
        if request.rival == model.name:
            raise Refused(400, "`rival` must be another model than `model`.", "rival")
        if request.rival is None:
            served = list(dict.fromkeys(as_ids(request.served)))
            n, rival = request.n or len(served) or DEFAULT_N, SERVED
            incumbent = Answer([Item(item, None) for item in served], model.name, model.seq)
        else:
            n, rival = request.n or len(request.among or ()) or DEFAULT_N, request.rival
            incumbent = await self._answers.ask(
                self._answers.model(rival, "rival"), query, n, request.explain
            )
        if outcome := self._why_not(query.user):
            return self._unchanged(incumbent, n, rival, outcome)
        try:
            challenger = await self._answers.ask(model, query, n, request.explain)
        except Refused as refusal:
            if refusal.status < 500:
                raise
            return self._unchanged(incumbent, n, rival, "no_list")
        return self._drafted(model, challenger, incumbent, rival, query, n)

    def _why_not(self, user: str) -> str | None:
        if not takes_part(user, self.share) or (self._sample.share < 1 and not self._sample.has([user])[0]):
            return "outside"
        return None if self.writer and self.writer.is_sound else "unwritable"

    def _drafted(
        self, model: ServedModel, challenger: Answer, incumbent: Answer, rival: str, query: Query, n: int
    ) -> Answer:
        assert self.writer
        ours = {item.id: item for item in challenger.items}
        theirs = {
            item.id: item
            for item in incumbent.items
            if model.is_available(item.id) and item.id not in query.exclude
        }
        draft = team_draft(list(ours), list(theirs), n, self._random.getrandbits(n))
        impression = Impression(
            v=1,
            id=f"{self._random.getrandbits(96):024x}",
            time=time.time() if query.time is None else query.time,
            seq=challenger.seq,
            window=self._window,
            user=query.user,
            a=model.name,
            b=rival,
            items=draft.items,
            teams=draft.teams,
        )
        if not self.writer.send(impression):
            return self._unchanged(incumbent, n, rival, "unwritable")
        self._counts["drafted"].inc()
        items = []
        for name, team in zip(draft.items, draft.teams.lower(), strict=True):
            items.append(item := theirs[name] if team == "b" else ours[name])
            item.source = "both" if team == BOTH else model.name if team == "a" else rival
        return Answer(items, model.name, challenger.seq, impression.id)

    def _unchanged(self, incumbent: Answer, n: int, rival: str, outcome: str) -> Answer:
        self._counts[outcome].inc()
        for item in incumbent.items:
            item.source = rival
        return Answer(incumbent.items[:n], incumbent.model, incumbent.seq, None)
