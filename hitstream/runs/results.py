"""Results from a run's topics: the models' ranks, joined to as many of their events as Kafka still has."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import polars as pl

from hitstream.errors import HitstreamError
from hitstream.evaluation.leaks import find_leaks
from hitstream.evaluation.results import ModelResult, Provenance, Results
from hitstream.logs.breakdown import Breakdown
from hitstream.logs.companions import AttributeTable, attribute_tables
from hitstream.logs.describe import describe
from hitstream.logs.fields.cells import BETWEEN, coded_type
from hitstream.logs.fields.names import short
from hitstream.logs.log import Log
from hitstream.logs.options import LogOptions
from hitstream.protocol import Protocol
from hitstream.transport.blocks.events import decode, events_in
from hitstream.transport.ends import short_reader
from hitstream.transport.records import EventRecord
from hitstream.transport.topics import Run, partitions_of


def results_of_run(
    run: Run,
    stream: str,
    models: Mapping[str, ModelResult],
    problems: Sequence[str],
    window: int,
    options: LogOptions,
) -> Results:
    """`models` each state their protocol. `options` name the value, the segments and tables that may have them."""
    if not models:
        raise HitstreamError(f"{run.results} has no results of the stream {stream!r} yet.")
    # The shortest lists set the cutoff at which all can be compared.
    compared = [model for model in models.values() if not model.retired] or models.values()
    protocol = min((model.protocol or Protocol() for model in compared), key=lambda p: p.depth)
    first = min(model.first for model in models.values())
    end = max(model.first + len(model.ranks) for model in models.values())

    schema = pl.Schema({"seq": pl.Int64(), "time": pl.Float64(), "user": coded_type(), "item": coded_type()})
    batches = [batch.cast(schema) for batch in _batches(run, stream, end)]
    kept = pl.concat([pl.DataFrame(schema=schema), *batches], how="diagonal")
    kept = kept.filter(pl.col("seq").is_between(first, end - 1), pl.col("seq").is_first_distinct()).sort(
        "seq"
    )
    log = Log(kept.drop("seq").with_columns(pl.col(pl.String).cast(coded_type())))
    tables = attribute_tables(options)
    events, remarks = _with_breakdown(kept, options, tables)
    products = next((table.products({}) for table in tables if table.part == "item"), None)
    if lost := end - first - len(log):
        problems = [
            *problems,
            f"Kafka no longer has {lost:,} of the {end - first:,} events. The hit rates and verdicts cover all; "
            "the log's description, the leak check and the figures by user, value and segment cover the rest, "
            "and an item that a user had only in a deleted event counts as a discovery.",
        ]
    every = pl.DataFrame({"seq": pl.int_range(first, end, eager=True)})
    return Results(
        models={
            name: replace(m, protocol=None) if m.protocol == protocol else m for name, m in models.items()
        },
        events=every.join(events, "seq", "left", maintain_order="left").drop("seq"),
        first=first,
        protocol=protocol,
        window=window,
        problems=problems,
        source=Provenance(
            reading={"source": run.events, "remarks": remarks},
            fingerprint=f"stream {stream}",
            leaks=find_leaks(log),
            description=describe(log) if len(log) else {},
            titles=replace(log, products=products).labels,
        ),
    )


def _with_breakdown(
    events: pl.DataFrame, options: LogOptions, tables: Sequence[AttributeTable]
) -> tuple[pl.DataFrame, list[str]]:
    # Events carry a table's prices in bands, so the table itself goes first.
    listed = {
        f"{table.part}_attributes.{short(name)}" for table in tables for name in table.frame.columns[1:]
    }
    own = [name for name in events.columns if name not in ("seq", "time", *listed)]
    breakdown = Breakdown(options, own, tables, users=["user"], timed=True)
    return breakdown.completed(events.select("seq", "time", "user", "item", **breakdown.own))


def _batches(run: Run, stream: str, end_seq: int) -> Iterator[pl.DataFrame]:
    if not partitions_of(run.cluster, run.events):
        return
    with closing(short_reader(run, run.events)) as receiver:
        for messages in receiver.read_to({0: receiver.span()[1]}):
            records = [decode(message.value()) for message in messages if message.partition() == 0]
            rows = [
                _row(event) for record in records for event in events_in(record) if event.stream == stream
            ]
            if rows:
                yield pl.DataFrame(rows, infer_schema_length=None)
                if rows[-1]["seq"] + 1 == end_seq:
                    return


def _row(record: EventRecord) -> dict[str, Any]:
    """In the columns of a `Log`."""
    row = {"seq": record.seq, "time": record.time, "user": record.user, "item": record.item}
    row |= {f"context.{name}": value for name, value in (record.context or {}).items()}
    if record.type:
        row["type"] = record.type
    return row | {
        f"{detail}.{name}": BETWEEN.join(values)
        for detail in ("item_attributes", "user_attributes")
        for name, values in (getattr(record, detail) or {}).items()
    }
