"""`status`, `retire` and `tail`."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from hitstream.cli.options.config import FILE
from hitstream.cli.options.kafka import DEFAULT_RUN, KafkaOptions, RunName
from hitstream.errors import HitstreamError

if TYPE_CHECKING:
    from hitstream.runs.status import RunStatus
    from hitstream.transport.topics import Run

State = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The exporter's --state, if it was given one.")
]


def status(
    ctx: typer.Context,
    kafka: KafkaOptions,
    run: RunName = DEFAULT_RUN,
    state: State = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")] = False,
) -> None:
    """Say what runs, what lags, who leads and what is wrong. The exit status is 1 if anything is."""
    import msgspec

    from hitstream.cli.terminal.tables import plain
    from hitstream.runs.status import status_of

    try:
        found = status_of(_open(ctx, kafka, run), state)
    except HitstreamError as error:
        if as_json:
            print(msgspec.json.encode({"run": run, "healthy": False, "error": str(error)}).decode())
        raise
    healthy = not found.summary["faults"]
    if as_json:
        whole = {
            "run": run,
            "healthy": healthy,
            **found.summary,
            "parts": found.parts,
            "workers": found.workers,
        }
        print(msgspec.json.format(msgspec.json.encode(whole)).decode())
    else:
        print(*map(plain, _lines(run, found)), sep="\n")
    raise typer.Exit(0 if healthy else 1)


def retire(
    ctx: typer.Context,
    model: Annotated[str, typer.Argument(metavar="MODEL", help="Its name, as `status` shows it.")],
    kafka: KafkaOptions,
    run: RunName = DEFAULT_RUN,
    state: State = None,
) -> None:
    """Take a model out of the verdicts and the alerts for good. Its results are kept."""
    from hitstream.runs import status as runs

    if runs.retire(_open(ctx, kafka, run), model, state):
        print(
            f"Retired {model}, and kept its results. `up` stops its consumer; stop any that you started yourself."
        )
    else:
        print(f"{model} is retired already.")


def tail(
    ctx: typer.Context,
    kafka: KafkaOptions,
    which: Annotated[
        Literal["events", "results"], typer.Argument(metavar="TOPIC", help="events or results.")
    ] = "events",
    run: RunName = DEFAULT_RUN,
    last: Annotated[int, typer.Option("--last", "-n", metavar="N", min=0, help="How many lines.")] = 10,
    everything: Annotated[bool, typer.Option("--all", help="All that Kafka still has.")] = False,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Then print what comes, until Ctrl-C.")
    ] = False,
) -> None:
    """Print a run's latest records as JSON lines. A block gives a line for each of its events or results."""
    from hitstream.transport.blocks import lines

    place = _open(ctx, kafka, run)
    if follow:
        place.cluster.longest_wait = float("inf")
    for batch in filter(None, lines.tail(place, which, None if everything else last, follow)):
        sys.stdout.buffer.write(b"\n".join(batch) + b"\n")
        if follow:
            sys.stdout.buffer.flush()
    sys.stdout.buffer.flush()


def _open(ctx: typer.Context, kafka: KafkaOptions, name: str) -> Run:
    if not kafka.given and (file := ctx.meta.get(FILE)):
        raise HitstreamError(
            f"The run is not up, and its file names no broker. Start it: hitstream up {file.path}"
        )
    run = kafka.open(name)
    run.cluster.longest_wait = 30  # a health check must end
    return run


def _lines(run: str, found: RunStatus) -> Iterator[str]:
    summary = found.summary
    yield f"Run {run}: {summary['events'] or 0:,} events."
    if found.parts:
        states = Counter(part.state for part in found.parts.values())
        restarts = ", ".join(f"{name} {part.restarts}" for name, part in found.parts.items() if part.restarts)
        parts = ", ".join(f"{count} {state}" for state, count in states.items())
        yield f"Parts under up: {parts}." + f" Restarts: {restarts}." * bool(restarts)
    for worker in found.workers:
        yield f"Worker {worker.name} at {worker.host}: {', '.join(worker.jobs) or 'no job'}."
    rows: list[tuple[str, str, str]] = []
    if relay := summary["relay"]:
        more = "" if relay["lag"] is None else f", {relay['lag']:,} records behind"
        old = relay["skipped"].get("before_cut_over")
        more += f", {old:,} left out as history" if old else ""
        rows.append(
            (
                "relay",
                relay["state"],
                f"{relay['events']:,} events, {relay['dead_letters']:,} unreadable{more}",
            )
        )
    for name, model in summary["models"].items():
        cutoff, rate = list(model["hit_rate"].items())[-1]
        score = "nothing scored" if rate is None else f"HR@{cutoff} {rate:.4f} on {model['scored']:,} scored"
        rows.append((name, model["state"], f"{model['lag'] or 0:,} events behind, {score}"))
    width = max((len(name) for name, _, _ in rows), default=0)
    yield from (f"  {name:{width}}  {state:10}  {figures}" for name, state, figures in rows)
    yield summary["conclusion"]
    yield from (found["statement"] for found in summary["interleaving"] if found["balanced"])
    if rejected := max((m["counts"].get("rejected", 0) for m in summary["models"].values()), default=0):
        yield f"Note: {rejected:,} record(s) of the events topic could not be read, and were left out."
    faults = summary["faults"]
    yield from (f"Note: {text}" for text in summary["problems"] if not any(f["text"] in text for f in faults))
    yield from (f"Wrong: {fault['text']} {fault['advice']}" for fault in faults)
    if not faults:
        yield "Nothing is wrong."
