"""Turns blocks into steps: it numbers their ids, applies the rules, and grows and saves the protocol's state."""

from collections.abc import Mapping
from itertools import compress
from math import gcd, inf
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from hitstream.arrays import Arrays, packed, unpacked, with_room
from hitstream.errors import HitstreamError
from hitstream.events import Attributes, Block, Codes, Column, Detail, first_appearances
from hitstream.models.tables.compaction import Compaction
from hitstream.models.tables.queue import empty_queue
from hitstream.models.tables.vocabulary import SET_KINDS, STRANGER, Vocabulary
from hitstream.prequential.clock import new_clock
from hitstream.prequential.idle_items import ANNOUNCED
from hitstream.prequential.rules import Arrivals, drop_from_queue, insert_seen, plan
from hitstream.prequential.state import COUNTERS, ITEM, USER, ProtocolState, Rules
from hitstream.prequential.steps import ANNOUNCE, FORGET, FORGET_ITEM, LEARN, MOST_SAMPLES, RANK, STEP, Steps
from hitstream.prequential.waiting import no_renumbering
from hitstream.protocol import Protocol
from hitstream.ranking.candidates import NONE_LISTED, SEEN, Seen

MOST_TYPES_LISTED: Final = 100
BY_ITEM: Final = ("items", "idle_items", "idle_since")


class Planner:
    def __init__(
        self,
        protocol: Protocol,
        shard: tuple[int, int],
        vocabulary: Vocabulary,
        sets: frozenset[Detail],
        takes_samples: bool,
        turns: int,
    ) -> None:
        """`sets` are the details that the model wants numbered."""
        if not 0 <= shard[0] < shard[1]:
            raise HitstreamError(f"There is no shard {shard[0] + 1} of {shard[1]}.")
        self.protocol, self.vocabulary, self.filtered = protocol, vocabulary, 0
        self.types: set[str | None] | None = set()
        """Some of those that came, and all of those that the protocol names. None if they were not recorded."""
        self.details: frozenset[Detail] = sets
        self._read, self.forgets_items = sets, protocol.forget_items_after is not None
        if protocol.score == "known-context":
            self.details |= {"context"}
        if protocol.learn_on or protocol.score_on:
            self.details |= {"type"}
        self._rules = Rules(
            new_users=protocol.score == "all",
            new_contexts=protocol.score != "known-context",
            score_from=int(protocol.score_from),
            score_from_time=-inf if protocol.score_from_time is None else float(protocol.score_from_time),
            exclude_seen=bool(protocol.exclude_seen),
            waits=protocol.waits,
            learn_delay=float(protocol.learn_delay),
            forget_after=float(protocol.forget_after or inf),
            forget_items_after=float(protocol.forget_items_after or inf),
            shard=shard[0],
            shards=shard[1],
            reads_context="context" in sets,
            takes_samples=takes_samples,
            sample_every=gcd(turns, shard[1]),
        )
        self.state = ProtocolState(
            clock=new_clock(),
            counters=np.zeros(1, COUNTERS),
            users=np.zeros(0, USER),
            idle=empty_queue(0),
            items=np.zeros(0, ITEM),
            idle_items=np.zeros(0, np.int32),
            idle_since=np.zeros(0),
            context_known=np.zeros(0, np.bool_),
            seen=np.zeros(1, SEEN),
            waiting=np.zeros(0, STEP),
            waiting_users=np.zeros(0, np.int32),
            blanks=np.zeros(1, np.int64),
            free_slots=np.zeros(MOST_SAMPLES * takes_samples, np.int32),
        )
        self.state.counters["latest_learned"] = -inf
        self._steps = np.zeros(0, STEP)

    @property
    def items(self) -> int:
        """How many were learned."""
        return int(self.state.counters["items"][0])

    @property
    def waiting(self) -> int:
        return len(self._queue) - self.state.blanks.item()

    @property
    def _queue(self) -> Steps:
        """A view of the steps that wait, and of the blanks among them."""
        counters = self.state.counters[0]
        return self.state.waiting[counters["first_waiting"] : counters["end_of_waiting"]]

    def waiting_items(self, user: int) -> list[str]:
        """Those of the user's events that wait, oldest first."""
        return self.vocabulary.names_of(self.state.waiting["item"][self._places_of(user)])

    def orphans(self) -> list[int]:
        """The new items that only erased events had. They go when the new items are next renumbered."""
        new = np.arange(self.items, len(self.vocabulary.items.names))
        return new[~np.isin(new, self._queue["item"])].tolist() if len(new) else []

    def seen_by(self, user: int) -> Seen:
        return Seen(self.state.seen, self.state.users["lifetime"][user].item())

    def plan(self, block: Block, last: bool = False) -> Steps:
        """The steps are valid until the next call. Call `release` once the model has taken them."""
        vocabulary, learned = self.vocabulary, self.items
        acts, user, item = self._number_ids(block)
        sets = {kind: self._number_sets(block, kind) for kind in SET_KINDS}
        self._make_room(len(block))
        times = np.require(block.time, np.float64, ["C", "W"])
        events = Arrivals(
            int(block.first), times, acts, user, item, type=self._number_types(block), last=last, **sets
        )
        items = no_renumbering(learned, len(vocabulary.items.names), len(block) * self.forgets_items)
        untouched = items.old.tobytes(), items.used.item()
        count = plan(self._rules, self.state, vocabulary.sets["context"].sets, events, items, self._steps)
        if last or (items.old.tobytes(), items.used.item()) != untouched:
            self._renumber_new_items(learned, items.old[: self.items - learned], items.named_as)
        counters = self.state.counters[0]
        vocabulary.learned_items, vocabulary.samples = self.items, int(counters["sample_slots"])
        vocabulary.latest_time = float(counters["latest_learned"])
        return self._steps[:count]

    def announce(self, announced: Mapping[str, Attributes]) -> Steps:
        """The steps that make candidates of those items that are none yet."""
        vocabulary, learned = self.vocabulary, self.items
        new = list(
            compress(announced, (vocabulary.items.find(list(announced)).view(np.uint32) >= learned).tolist())
        )
        if new:
            self._renumber_new_items(learned, vocabulary.items.add(new))
            self.state.items[learned : learned + len(new)] = ANNOUNCED, 0, False
        steps = np.zeros(len(new), STEP)
        steps["acts"], steps["item"] = ANNOUNCE, np.arange(learned, learned + len(new))
        steps["items"], steps["time"] = steps["item"], max(vocabulary.latest_time, 0)
        if "item_attributes" in self._read:
            steps["item_attributes"] = vocabulary.sets["item_attributes"].add(
                [announced[item] for item in new]
            )
        self.state.counters["items"] = vocabulary.learned_items = learned + len(new)
        return steps

    def release(self, steps: Steps) -> None:
        """Drop the ids of the items and users that were forgotten. A user who is back keeps the number."""
        if self.forgets_items:
            self.vocabulary.forget_items(steps["item"][steps["acts"] == FORGET_ITEM].tolist())
        if self.protocol.forget_after is not None:
            users = steps["user"][steps["acts"] == FORGET]
            self.vocabulary.users.release(set(users[self.state.users["lifetime"][users] == 0].tolist()))

    def erase(self, user: int) -> list[int]:
        """Returns the numbers of the events that now wait no more. The caller releases the user's number."""
        if self.protocol.forget_after is not None:
            drop_from_queue(self.state.idle, user)
        state, places = self.state, self._places_of(user)
        theirs, blanks = state.waiting[places], np.zeros(len(places), STEP)
        blanks["time"], blanks["item"] = theirs["time"], -1
        state.users[user], state.waiting[places], state.waiting_users[places] = 0, blanks, STRANGER
        state.blanks[0] += len(places)
        slots, free = theirs["sample"][theirs["sample"] > 0], state.counters["free_slots"].item()
        state.free_slots[free : free + len(slots)], state.counters["free_slots"] = slots, free + len(slots)
        return theirs["seq"].tolist()  # type: ignore[no-any-return]

    def drop_waiting(self) -> None:
        """For a model that is taken out of its stream."""
        self._keep_waiting(self._queue[:0], 0)
        self._renumber_new_items(self.items, NONE_LISTED)

    def held(self, field: str) -> Codes:
        """The items, or the sets of this kind, of the events that wait."""
        return self._without_blanks()[field]

    def renumber_items(self, items: Compaction) -> None:
        """Follow the vocabulary, which has just compacted them."""
        state, counters, seen = self.state, self.state.counters[0], self._seen_by_known_users()
        items.move_rows(state.items)
        state.items["forgotten"][items.blank] = True
        for numbers in (self._queue["item"], state.idle_items[: counters["idle_items"]], seen["item"]):
            numbers[:] = np.where(numbers < 0, numbers, items.new[numbers])
        for name in ("items", "watched_items"):
            counters[name] = items.below(counters[name])
        self._keep_seen(seen[seen["item"] != items.blank], 0)

    def renumber_sets(self, kind: str, sets: Compaction, values: Compaction) -> None:
        self._queue[kind] = sets.new[self._queue[kind]]
        if kind == "context":
            values.move_rows(self.state.context_known)

    def snapshot(self) -> Arrays:
        sizes, idle_items = self.vocabulary.sizes(), self.state.counters["idle_items"].item()
        return {
            "types": packed(None if self.types is None else sorted(filter(None, self.types))),
            "clock": self.state.clock,
            "counters": self.state.counters,
            "users": self.state.users[: sizes.users],
            "idle": self.state.idle[: sizes.users + 1],
            "items": self.state.items[: sizes.items],
            "idle_items": self.state.idle_items[:idle_items],
            "idle_since": self.state.idle_since[:idle_items],
            "context_known": self.state.context_known[: sizes.context_values],
            "seen": self._seen_by_known_users(),
            "waiting": self._without_blanks(),
        }

    def restore(self, arrays: Arrays) -> None:
        self.types = None if (types := unpacked(arrays["types"])) is None else set(types)
        self.state = self.state._replace(
            **{name: arrays[name].view(getattr(self.state, name).dtype) for name in arrays.keys() - {"types"}}
        )
        self._keep_waiting(self.state.waiting, 0)
        self._keep_seen(self.state.seen, 0)
        self._list_free_slots()

    def _renumber_new_items(self, first: int, front: Codes, named_as: Codes | None = None) -> None:
        """Of the items from `first` on, those in `front` come first, and those of the events that wait follow."""
        names, waiting = self.vocabulary.items.names, self._queue["item"]
        new = np.flatnonzero(waiting >= first)
        named_as = np.arange(first, len(names), dtype=np.int32) if named_as is None else named_as
        order, places = first_appearances(np.concatenate([front, waiting[new]]) - first, len(named_as))
        waiting[new] = first + places[len(front) :]
        if self.forgets_items:
            self.state = self.state._replace(items=with_room(self.state.items, first + len(named_as)))
            facts = self.state.items[first : first + len(named_as)]
            facts[: len(order)], facts[len(order) :] = facts[order], 0
        self.vocabulary.renumber_items(first, [names[item] for item in named_as[order].tolist()])

    def _places_of(self, user: int) -> NDArray[np.intp]:
        first, end = (self.state.counters[name].item() for name in ("first_waiting", "end_of_waiting"))
        return first + (self.state.waiting_users[first:end] == user).nonzero()[0]  # type: ignore[no-any-return]

    def _without_blanks(self) -> Steps:
        return self._queue[self._queue["acts"] != 0] if self.state.blanks[0] else self._queue

    def _number_ids(self, block: Block) -> tuple[Codes, Codes, Codes]:
        users, items = self.vocabulary.users, self.vocabulary.items
        if not (self.protocol.learn_on or self.protocol.score_on):
            acts = np.full(len(block), RANK | LEARN, np.int32)
            return (
                acts,
                block.user.spread(users.add(block.user.values)),
                block.item.spread(items.add(block.item.values)),
            )
        types = block.type or Column([None], np.zeros(len(block), np.int32))
        by_type = {name: self._acts(name) for name in set(types.values)}
        if self.types is not None:
            named = {*self.protocol.score_on, *self.protocol.learn_on}
            self.types.update(by_type if len(self.types) < MOST_TYPES_LISTED else named.intersection(by_type))
        acts = types.spread(np.fromiter(map(by_type.__getitem__, types.values), np.int32))
        self.filtered += len(acts) - int(np.count_nonzero(acts))
        # Only events that count make a user known, and only those that are learned make an item a candidate.
        names = block.user.values
        counted, numbers = np.zeros(len(names), np.bool_), np.zeros(len(names), np.int32)
        counted[block.user.spread(np.arange(len(names)))[acts != 0]] = True
        numbers[counted] = users.add(list(compress(names, counted.tolist())))
        item = block.item.spread(items.find(block.item.values))
        if (unknown := np.flatnonzero(item < 0)).size:
            names = list(block.item.take(unknown))
            items.add(list(compress(names, (acts[unknown] & LEARN).tolist())))
            item[unknown] = items.find(names)
        return acts, block.user.spread(numbers), item

    def _acts(self, type: str | None) -> int:
        score_on, learn_on = self.protocol.score_on, self.protocol.learn_on
        return RANK * (not score_on or type in score_on) | LEARN * (not learn_on or type in learn_on)

    def _number_sets(self, block: Block, kind: str) -> Codes:
        column = getattr(block, kind)
        if column is None or kind not in self.details:
            return np.zeros(len(block), np.int32)
        sets: Codes = column.spread(self.vocabulary.sets[kind].add(column.values))
        self.vocabulary.note_use(kind, sets, block.user, block.time)
        return sets

    def _number_types(self, block: Block) -> Codes:
        if block.type is None or "type" not in self._read:
            return np.zeros(len(block), np.int32)
        numbers = {name: self.vocabulary.type_number(name) for name in dict.fromkeys(block.type.values)}
        return block.type.spread(np.fromiter(map(numbers.__getitem__, block.type.values), np.int32))

    def _make_room(self, events: int) -> None:
        state, users = self.state, len(self.vocabulary.users.names)
        items = len(self.vocabulary.items.names) + events if self.forgets_items else 0
        if items > min(len(state.items), len(state.idle_items)):
            state = state._replace(**{name: with_room(getattr(state, name), items) for name in BY_ITEM})
        self.state = state._replace(
            users=with_room(state.users, users),
            idle=with_room(state.idle, users + 1) if self.protocol.forget_after else state.idle,
            context_known=with_room(state.context_known, len(self.vocabulary.sets["context"].values)),
        )
        seen, end = int(state.counters["seen"][0]), int(state.counters["end_of_waiting"][0])
        to_learn = events + self.waiting
        if self._rules.waits and end + events >= len(state.waiting):
            self._keep_waiting(self._without_blanks(), to_learn)
        if self.protocol.exclude_seen and 3 * (seen + to_learn) > 2 * len(state.seen):
            self._keep_seen(self._seen_by_known_users(), to_learn)
        to_forget = users + events if self.protocol.forget_after else 0
        if len(self._steps) <= (most := events + to_learn + to_forget + items):
            # The system gives no memory to the part that stays unused.
            self._steps = np.empty(2 * most + 1, STEP)

    def _keep_waiting(self, steps: Steps, room: int) -> None:
        waiting, users = (with_room(rows, len(steps) + room + 1) for rows in (steps, steps["user"]))
        self.state = self.state._replace(waiting=waiting, waiting_users=users)
        self.state.blanks[0] = 0
        self.state.counters["first_waiting"], self.state.counters["end_of_waiting"] = 0, len(steps)

    def _list_free_slots(self) -> None:
        free = np.setdiff1d(np.arange(1, self.state.counters["sample_slots"][0] + 1), self._queue["sample"])
        self.state.free_slots[: len(free)], self.state.counters["free_slots"] = free, len(free)

    def _seen_by_known_users(self) -> NDArray[Any]:
        rows = self.state.seen[self.state.seen["lifetime"] != 0]
        return rows[self.state.users["lifetime"][rows["user"]] == rows["lifetime"]]  # type: ignore[no-any-return]

    def _keep_seen(self, rows: NDArray[Any], room: int) -> None:
        self.state = self.state._replace(seen=np.zeros(1 << (2 * (len(rows) + room)).bit_length(), SEEN))
        self.state.counters["seen"] = len(rows)
        if len(rows):
            insert_seen(self.state.seen, rows)
