"""Freeing the rows of forgotten items, and of values that are out of use.

A sweep renumbers, so it runs between blocks. It also changes later ranks, so the stream alone says when: before an
event whose number is a multiple of STRIDE, if enough has gathered. Blocks are cut there when one might be due.
"""

from collections.abc import Iterator
from itertools import pairwise
from math import inf
from typing import Final

from hitstream.events import Block
from hitstream.models.tables.ids import most_added_by
from hitstream.models.tables.vocabulary import SET_KINDS
from hitstream.prequential.planner import Planner
from hitstream.prequential.runners.base import Runner

STRIDE: Final = 4096


def pieces(block: Block, planner: Planner) -> Iterator[Block]:
    cuts = range(STRIDE - block.first % STRIDE, len(block), STRIDE)
    if cuts and (planner.forgets_items or any(_may_overflow(block, planner, kind) for kind in SET_KINDS)):
        return (block.slice(start, stop) for start, stop in pairwise([0, *cuts, len(block)]))
    return iter([block])


def sweep_before(block: Block, planner: Planner, runner: Runner) -> None:
    if block.first % STRIDE or not len(block):
        return
    vocabulary, protocol = planner.vocabulary, planner.protocol
    # A sweep goes through every user's rows, so the more users there are, the rarer those that can wait.
    in_turn = block.first % (STRIDE << (len(vocabulary.users.numbers) // (4 * STRIDE)).bit_length()) == 0
    eager, idle_before = in_turn and planner.forgets_items, -inf
    if protocol.forget_items_after is not None:
        idle = max(protocol.forget_items_after, protocol.forget_after or 0)
        idle_before = planner.state.clock["time"].item() - idle
    if in_turn and vocabulary.has_many_forgotten:
        items = vocabulary.compact_items(planner.held("item"))
        planner.renumber_items(items)
        runner.renumber_items(items)
    for kind in SET_KINDS:
        if vocabulary.room_for_sets(kind, eager) < 0 and (
            moved := vocabulary.compact_sets(kind, planner.held(kind), idle_before)
        ):
            planner.renumber_sets(kind, *moved)
            runner.renumber_sets(kind, *moved)


def _may_overflow(block: Block, planner: Planner, kind: str) -> bool:
    column = getattr(block, kind) if kind in planner.details else None
    return planner.vocabulary.room_for_sets(kind) < (most_added_by(column.values) if column else 0)
