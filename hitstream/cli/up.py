"""`init` and `up`: a run from one file."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hitstream.cli.options.config import FILE, KEYS, given, schema, use_run_file
from hitstream.cli.options.kafka import DEFAULT_RUN, KafkaOptions, RunName
from hitstream.cli.options.log import LogPath, ReadOptions
from hitstream.cli.options.protocol import ProtocolOptions
from hitstream.cli.parts import Rate
from hitstream.cli.serve import SERVE_AT
from hitstream.durations import parse_duration
from hitstream.errors import HitstreamError
from hitstream.runs.channel import stop_on_signals
from hitstream.runs.run_file import TOP, RunFile

if TYPE_CHECKING:
    from hitstream.consumer.exporter.summary import LiveSummary
    from hitstream.models.specs import Spec
    from hitstream.runs.parts import Layout
    from hitstream.runs.up import Up
    from hitstream.runs.workers.alone import Alone
    from hitstream.runs.workers.worker import Worker
    from hitstream.transport.topics import Run

Say = Callable[[str], None]


def init(
    ctx: typer.Context,
    log: LogPath,
    kafka: KafkaOptions,
    reading: ReadOptions,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The run file to write.")] = Path(
        "hitstream.toml"
    ),
    topic: Annotated[str | None, typer.Option(metavar="NAME", help="A live topic to follow the log.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="The run's name. Default: the log's.")
    ] = None,
) -> None:
    """Write a commented run file for a log, with the fields that are found in it."""
    from hitstream.runs.starter import starter

    if out.exists() and not overwrite:
        raise HitstreamError(f"{out} exists. Choose another with --out, or replace it with --overwrite.")
    top = given(ctx, asdict(kafka)) | ({"run": run} if run else {})
    out.write_text(starter(reading.read(log), log, out.parent, top, schema(ctx)["fields"], topic), "utf-8")
    print(f"Wrote {out}. Look it over, then: hitstream up {out}")


def up(
    ctx: typer.Context,
    run_file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A run file.", is_eager=True, callback=use_run_file)
    ],
    kafka: KafkaOptions,
    reading: ReadOptions,
    run: RunName = DEFAULT_RUN,
    log: Annotated[
        Path | None, typer.Option("--history", metavar="LOG", help="In place of the file's.")
    ] = None,
    rate: Rate = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Default: 127.0.0.1:9108, or a free port.")
    ] = None,
    export: Annotated[
        bool, typer.Option("--export", help="Among workers: this is the one that runs the exporter.")
    ] = False,
) -> None:
    """Keep a run going: history once, then the live topic, the models and the exporter. It resumes after a stop.

    If the file has `checkpoints`, start it on any number of machines, and they share the work.
    """
    from filelock import FileLock, Timeout

    from hitstream.cli.terminal.display import Display
    from hitstream.models.specs import parse_specs
    from hitstream.runs.roster import NAME, Roster, folder_of
    from hitstream.runs.up import Up
    from hitstream.transport.brokers import embedded_broker

    typed = given(ctx, asdict(reading) | {"log": log, "rate": rate}, typed=True)
    file: RunFile = ctx.meta[FILE].with_history({KEYS.get(name, name): v for name, v in typed.items()})
    display, top = Display(), file.values(TOP)
    kafka = replace(kafka, kafka_config=kafka.kafka_config and kafka.kafka_config.resolve())
    file.check_paths()
    os.chdir(file.path.parent)  # an own model's place is part of its identity, so it stays as it is written
    specs = parse_specs(top.get("models"))
    with ExitStack() as stack:
        (folder := folder_of(file.path)).mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            stack.enter_context(FileLock(folder / "lock", timeout=0))
        except Timeout:
            raise HitstreamError(
                f"{run_file} is up already. See: hitstream status --config {run_file}"
            ) from None
        stack.callback((folder / NAME).unlink, missing_ok=True)
        scratch = None if kafka.given else folder / "scratch"
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)
            stack.callback(shutil.rmtree, scratch, ignore_errors=True)
            kafka = kafka.on_own_broker(stack.enter_context(embedded_broker()))
        place = kafka.open(run)
        layout = _checked(file, place, kafka, listen, scratch, display.say)
        if layout.checkpoints and not export:
            layout = replace(layout, exporter=None)
            display.say("This worker does not run the exporter. Give --export to one of them.")
        state = layout.exporter_options.get("state") if layout.exporter else None
        roster = Roster(run=run, broker=place.cluster.broker, exporter_state=state and str(state))
        stop_on_signals(place.cluster.stop, hang_up=True)
        hang_timeout = parse_duration(top.get("hang_timeout", "60s"), "hang_timeout")
        member = _join(layout, specs, display.say)
        if member:
            stack.callback(member.close)
        running = stack.enter_context(closing(Up(place, roster, folder, hang_timeout, display.say, member)))
        running.add(layout.parts(specs))
        display.watch(
            _with_new_models(ctx, running, layout, display.say),
            lambda: [part.model for part in running.given_up],
        )
    if running.given_up:
        raise HitstreamError(f"It had given up on {', '.join(part.name for part in running.given_up)}.")


def _join(layout: Layout, specs: list[Spec], say: Say) -> Worker | Alone | None:
    from hitstream.prequential.preparing import prepare
    from hitstream.runs.workers.alone import Alone
    from hitstream.runs.workers.worker import Worker

    if layout.checkpoints:
        prepare(specs, say)  # or a model would stand still for that long after it has moved here
        return Worker(layout.run, layout.parts(specs), layout.checkpoints, say)
    return Alone(layout.run) if layout.run.cluster.kind.has_transactions else None


def _checked(
    file: RunFile, run: Run, kafka: KafkaOptions, listen: str | None, scratch: Path | None, say: Say
) -> Layout:
    """Refuse whatever can be refused before any part starts."""
    from hitstream.checkpoints.shared import check_place
    from hitstream.consumer.listening import listening
    from hitstream.consumer.model.terms import described, settle_protocol
    from hitstream.evaluation.evaluate import check_log
    from hitstream.logs.live import check
    from hitstream.logs.options import LogOptions
    from hitstream.producers.replay import Pace, check_replay
    from hitstream.runs.parts import Layout, check_live_topic, lacks_history
    from hitstream.runs.roster import find_roster
    from hitstream.scoreboard.board import checked_window

    if "history" not in file and "live" not in file:
        raise HitstreamError(f"{file.path} has neither [history] nor [live], so no event would come.")
    if parse_duration(file.values(TOP).get("hang_timeout", "1"), "hang_timeout") < 1:
        raise HitstreamError(f"{file.path}: hang_timeout must be at least 1s.")
    if other := find_roster(run.cluster.broker, run.name):
        raise HitstreamError(
            f"The run {run.name!r} is up already, from another file, in process {other.pid}."
        )
    if shared := file.values(TOP).get("checkpoints"):
        if not run.cluster.kind.has_transactions:
            raise HitstreamError(
                f"{file.path}: checkpoints is for workers, which need a Kafka cluster. Name a broker."
            )
        check_place(shared)
    checked_window(file.values("export").get("window", 1000))
    any_port = listen is None or file.values("export").get("any_port", False)
    if listen:
        listening(listen, any_port)[0].close()
    if "serve" in file:
        _check_serving(file, say)
    check_live_topic(file, run)
    check(_group(LogOptions, file.values("fields", "live")))
    rules, events = file.values("protocol"), None
    is_share = rules.get("score_from", "").strip().endswith("%")
    if replays := lacks_history(file, run):
        history = file.values("fields", "history")
        log = _group(ReadOptions, history).read(history["path"])
        events = len(log) if is_share or "live" not in file else None
        if "live" not in file:  # otherwise what is scored may be yet to come
            check_log(log, ProtocolOptions(**rules).protocol(events))
        check_replay(
            log,
            run,
            Pace(history.get("rate"), history.get("speed")),
            "live" in file or history.get("leave_open", False),
        )
    elif is_share and "history" in file:
        del rules["score_from"]  # the run has it as a count
    asked = ProtocolOptions(**rules).protocol(events)
    if replays and is_share:
        rules["score_from"] = asked.score_from
    protocol = settle_protocol(run, asked, rules.keys())
    say(f"Run {run.name}, on {run.cluster.kind.name} at {run.cluster.broker}, under {described(protocol)}.")
    if scratch:
        say("That broker keeps nothing, so the run will begin anew after a stop. Name a broker to keep it.")
    if "history" in file and not replays:
        say("The run has its history already, so [history] is not read again.")
    exporter = {"listen": listen, "any_port": any_port}
    return Layout(
        file=file,
        run=run,
        connection=asdict(kafka),
        rules=rules,
        exporter=exporter,
        replays=replays,
        scratch=scratch,
    )


def _check_serving(file: RunFile, say: Say) -> None:
    from hitstream.consumer.listening import listening
    from hitstream.consumer.server.access import checked_token
    from hitstream.consumer.server.served import named_in_run, servable

    options = file.values("serve")
    checked_token(listen := options.get("listen", SERVE_AT), options.get("token_file"))
    listening(listen, options.get("any_port", False))[0].close()
    servable(named_in_run(options.get("models", ()), file.values(TOP).get("models", ())))
    if not ("live" in file or file.values("history").get("leave_open")):
        say(
            "The run ends with its history, so no notice can reach the server. For that, set leave_open in [history]."
        )


def _group(group: Any, values: dict[str, Any]) -> Any:
    return group(**{field.name: values[field.name] for field in fields(group) if field.name in values})


def _with_new_models(
    ctx: typer.Context, running: Up, layout: Layout, say: Say
) -> Iterator[LiveSummary | None]:
    """A model that is added to the file joins. A slip in the file must not end the run."""
    from hitstream.models.specs import parse_specs

    file, seen = ctx.meta[FILE], None
    for summary in running.keep():
        yield summary
        try:
            if seen == (seen := file.path.exists() and file.path.read_bytes()) or not seen:
                continue
            before, file = file, RunFile.read(file.path, schema(ctx))
            if before == file:
                continue
            parts = list(layout.models(parse_specs(file.values(TOP).get("models"))))
            added = running.add(parts)
        except (HitstreamError, OSError) as error:
            say(f"The run goes on as it was. {error}")
            continue
        for part in added:
            say(f"{part.name} joins.")
        if _but_models(file) != _but_models(before) or not running.runs_just(parts):
            say(
                "Only added models and interleave_share take effect at once. "
                f"For the other changes to {file.path.name}, start up again."
            )


def _but_models(file: RunFile) -> dict[str, Any]:
    """And but the share of interleaved lists, which the server follows."""
    serving = {"serve": file.values("serve") | {"interleave_share": None}} if "serve" in file else {}
    return {**file.sections, TOP: file.values(TOP) | {"models": None}, **serving}
