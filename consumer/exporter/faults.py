"""What is wrong with a live run now, and what to do about it."""

from collections.abc import Iterator, Sequence
from typing import Final

from hitstream.consumer.exporter.health import ModelHealth
from hitstream.consumer.exporter.summary import Fault, LiveModel, RelaySummary
from hitstream.scoreboard.preference import Preference, clocks_disagree

STREAM_FAULTS: Final = ("nothing_scored", "nothing_learned")
"""Those that a consumer finds itself."""


def relay_faults(relay: RelaySummary) -> Iterator[Fault]:
    if relay["state"] in ("down", "stopped"):
        how = "was stopped, and has" if relay["state"] == "stopped" else "has"
        yield Fault(
            kind="relay_down",
            model=None,
            text=f"The relay {how} not reported for {relay['age']:,.0f} seconds.",
            advice="See its output, and start it again: it goes on from its position.",
        )
    elif relay["state"] == "waiting":
        yield Fault(
            kind="relay_waiting",
            model=None,
            text=f"The relay waits for {relay['waiting_for']}.",
            advice="Bring that back, and the relay goes on by itself.",
        )
    elif relay["state"] == "unreadable":
        reason = (relay["last_dead_letter"] or "not given").rstrip(".")
        yield Fault(
            kind="relay_unreadable",
            model=None,
            text=f"Most of the relay's latest records are unreadable. The last reason: {reason}.",
            advice="Compare its fields with the records in the dead-letter topic.",
        )


def model_faults(name: str, model: LiveModel, health: ModelHealth) -> Iterator[Fault]:
    if model["state"] == "stalled":
        shards = "".join(f" It waits for shard {n}." for n in model["missing_shards"])
        yield Fault(
            kind="stalled",
            model=name,
            text=f"{name} has stalled, {model['lag']:,} events behind.{shards}",
            advice="See its output, then start it again or retire it.",
        )
    if not (health.ended or health.retired):
        by_kind = {one.kind: one for status in health.shards.values() for one in status.complaints}
        for kind in STREAM_FAULTS:
            if complaint := by_kind.get(kind):
                yield Fault(kind=kind, model=name, text=f"{name} {complaint.text}", advice=complaint.advice)


def interleaving_faults(preferences: Sequence[Preference], silence: float | None) -> Iterator[Fault]:
    """`silence` is the judge's, in seconds, if it is too long."""
    if silence and any(found["open"] for found in preferences):
        yield Fault(
            kind="judge_down",
            model=None,
            text=f"The judge has not reported for {silence:,.0f} seconds, and interleaved lists wait.",
            advice="See its output, and start it again: it goes on from its checkpoint.",
        )
    for found in preferences:
        if not found["balanced"]:
            advice = (
                "Send `time` with each request, from the clock that stamps the events, and give the model a new name."
                if clocks_disagree(found)
                else "Check that only `serve` writes to the impressions topic, and that none are filtered out."
            )
            yield Fault(kind="draft_unbalanced", model=found["a"], text=found["statement"], advice=advice)
