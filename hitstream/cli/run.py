"""`run` and `demo`: a whole comparison over Kafka, on one machine."""

import secrets
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Annotated, Final
from urllib.parse import urlencode

import typer

from hitstream.cli.options.config import given
from hitstream.cli.options.kafka import DEFAULT_RUN, KafkaOptions
from hitstream.cli.options.log import BreakdownReadOptions, LogPath
from hitstream.cli.options.output import OutputOptions
from hitstream.cli.options.protocol import Models, ProtocolOptions
from hitstream.cli.parts import Rate, Speed
from hitstream.cli.serve import SERVE_AT
from hitstream.durations import parse_duration
from hitstream.errors import HitstreamError

if TYPE_CHECKING:
    from hitstream.logs.log import Log
    from hitstream.models.specs import Spec
    from hitstream.runs.supervisor import Supervisor

DEMO_EVENTS: Final = 100_000
DEMO_SECONDS: Final = 15


@dataclass(frozen=True)
class RunOptions:
    models: Models = None
    rate: Rate = None
    speed: Speed = None
    shards: Annotated[
        int, typer.Option(metavar="N", min=1, max=64, help="Split each model's ranking over N processes.")
    ] = 1
    hang_timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="An own model fails if one call to it takes longer.")
    ] = "60s"
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to serve metrics. If the port is taken, another.")
    ] = "127.0.0.1:9108"
    keep_serving: Annotated[
        bool, typer.Option("--keep-serving", help="Leave the metrics up after the summary, until Ctrl-C.")
    ] = False
    run: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            envvar="HITSTREAM_RUN",
            help="The comparison's name. With --broker, a new one is made up.",
            rich_help_panel="Kafka",
        ),
    ] = None


def run(
    ctx: typer.Context,
    log: LogPath,
    options: RunOptions,
    output: OutputOptions,
    rules: ProtocolOptions,
    kafka: KafkaOptions,
    reading: BreakdownReadOptions,
) -> None:
    """Compare models on a log over Kafka, live. It brings its own broker unless --broker is given."""
    _compare(ctx, lambda: reading.read(log), options, output, rules, kafka)


def demo(
    ctx: typer.Context,
    options: RunOptions,
    output: OutputOptions,
    rules: ProtocolOptions,
    kafka: KafkaOptions,
    events: Annotated[int, typer.Option(metavar="N", min=1, help="The length of the log.")] = DEMO_EVENTS,
) -> None:
    """`run` on a synthetic log in which tastes shift midway, at a pace that can be watched."""
    from hitstream.logs.generate import generate
    from hitstream.logs.read import read_log

    if options.rate is None and options.speed is None:
        options = replace(options, rate=max(events, DEMO_EVENTS) / DEMO_SECONDS)
    print(
        f"This data is synthetic, so it says nothing of real users. After event {events // 2:,} the occasion\n"
        "matters more than who is choosing: watch models that read context overtake those that do not.",
        file=sys.stderr,
    )
    _compare(ctx, lambda: read_log(generate(events)), options, output, rules, kafka, serves_lists=True)


def _compare(
    ctx: typer.Context,
    read: "Callable[[], Log]",
    options: RunOptions,
    output: OutputOptions,
    rules: ProtocolOptions,
    kafka: KafkaOptions,
    serves_lists: bool = False,
) -> None:
    from hitstream.cli.terminal.display import Display
    from hitstream.evaluation.evaluate import check_log, clock_problems
    from hitstream.evaluation.results import Results
    from hitstream.models.specs import parse_specs
    from hitstream.prequential.preparing import prepare
    from hitstream.producers.replay import Pace
    from hitstream.runs.supervisor import Plan, supervise
    from hitstream.transport.brokers import embedded_broker

    display, pace = Display(), Pace(options.rate, options.speed)
    if (hang_timeout := parse_duration(options.hang_timeout, "--hang-timeout")) < 1:
        raise HitstreamError(f"--hang-timeout must be at least 1s, not {options.hang_timeout}.")
    output.check()
    if kafka.given:  # a wrong address should not wait for a long read
        kafka.cluster().connect()
    with redirect_stdout(sys.stderr):  # what an own model prints is no part of the summary
        specs, log = parse_specs(options.models), read()
    check_log(log, rules.protocol(len(log)))
    prepare(specs, display.say)
    began = time.perf_counter()
    with ExitStack() as stack:
        name = options.run or DEFAULT_RUN
        if kafka.given:
            name = options.run or f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        else:
            kafka = kafka.on_own_broker(stack.enter_context(embedded_broker()))
        place = kafka.open(name)
        plan = Plan(
            log=log,
            specs=specs,
            protocol=rules.protocol(len(log)),
            rules=given(ctx, asdict(rules)),
            run=place,
            connection=asdict(kafka),
            pace=pace,
            shards=options.shards,
            listen=options.listen,
            window=output.window,
            hang_timeout=hang_timeout,
        )
        supervisor = stack.enter_context(supervise(plan, display.say))
        broker = f"{place.cluster.kind.name} at {place.cluster.broker}"
        display.say(f"Run {place.name}: {len(log):,} events, through {broker}")
        address = supervisor.start()
        display.say(f"Metrics: {address}")
        display.follow(supervisor.summaries(), len(log), supervisor.failed)
        models, problems = supervisor.results()
        problems += clock_problems(log, supervisor.protocol)
        more = {"failed": supervisor.failed, "problems": problems, "window": output.window}
        try:
            output.finish(
                Results.of_log(log, supervisor.protocol, models, seconds=time.perf_counter() - began, **more)
            )
        finally:
            if options.keep_serving and models:
                sys.stdout.flush()
                if serves_lists:
                    best = max(models, key=lambda name: models[name].hit_rate(supervisor.protocol.depth) or 0)
                    _serve([spec for spec in specs if spec.name == best], log, supervisor, display.say)
                display.say(f"Still serving {address} until Ctrl-C.")
                supervisor.serve()


def _serve(specs: "list[Spec]", log: "Log", supervisor: "Supervisor", say: Callable[[str], None]) -> None:
    """Train the best model once more, and answer requests beside the exporter."""
    from hitstream.consumer.listening import listening
    from hitstream.consumer.server.loading import train_models
    from hitstream.consumer.server.server import Server

    models, (listener, url) = (
        train_models(specs, log, supervisor.protocol),
        listening(SERVE_AT, any_port=True),
    )
    serve = Server(models, supervisor.run.name).serve
    threading.Thread(target=serve, args=(listener, supervisor.run.cluster.stop), daemon=True).start()
    user = urlencode({"user": log.frame["user"][-1]})
    say(f"Ask {models[0].name} for a list:\n  curl '{url}/v1/recommend?{user}&n=5&explain=true'")
