"""`run`: a whole comparison over Kafka, on one machine."""

import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from hitstream.cli.options.config import given
from hitstream.cli.options.kafka import DEFAULT_RUN, KafkaOptions
from hitstream.cli.options.log import BreakdownReadOptions, LogPath
from hitstream.cli.options.output import OutputOptions
from hitstream.cli.options.protocol import Models, ProtocolOptions
from hitstream.cli.parts import Rate, Speed
from hitstream.durations import parse_duration
from hitstream.errors import HitstreamError

if TYPE_CHECKING:
    from hitstream.cli.terminal.display import Display
    from hitstream.logs.log import Log
    from hitstream.runs.supervisor import Supervisor


@dataclass(frozen=True)
class RunOptions:
    models: Models = None
    rate: Rate = None
    speed: Speed = None
    shards: Annotated[
        int,
        typer.Option(
            metavar="N",
            min=1,
            max=64,
            help="Split each model's ranking over N processes. Give blend networks=N too.",
        ),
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
    from hitstream.runs.processes.spares import fork_spares

    fork_spares(options.models, options.shards)

    from hitstream.cli.terminal.display import Display

    display = Display()
    with racing(ctx, lambda: reading.read(log), options, output, rules, kafka, display) as supervisor:
        display.follow(supervisor.summaries(), len(supervisor.plan.log), supervisor.failed)
        results = supervisor.results()
        try:
            output.finish(results)
        finally:
            if options.keep_serving and results.models:
                keep_serving(supervisor, display)


def keep_serving(supervisor: Supervisor, display: Display) -> None:
    sys.stdout.flush()
    display.say(f"Still serving {supervisor.address} until Ctrl-C.")
    supervisor.serve()


@contextmanager
def racing(
    ctx: typer.Context,
    read: Callable[[], Log],
    options: RunOptions,
    output: OutputOptions,
    rules: ProtocolOptions,
    kafka: KafkaOptions,
    display: Display,
) -> Iterator[Supervisor]:
    """Once all parts are in place and the replay has begun."""
    from hitstream.evaluation.evaluate import check_log
    from hitstream.models.specs import parse_specs
    from hitstream.prequential.preparing import prepare
    from hitstream.producers.replay import Pace
    from hitstream.runs.supervisor import Plan, supervise
    from hitstream.transport.brokers import embedded_broker

    pace = Pace(options.rate, options.speed)
    if (hang_timeout := parse_duration(options.hang_timeout, "--hang-timeout")) < 1:
        raise HitstreamError(f"--hang-timeout must be at least 1s, not {options.hang_timeout}.")
    output.check()
    if kafka.given:  # a wrong address should not wait for a long read
        kafka.cluster().connect()
    with redirect_stdout(sys.stderr):  # what an own model prints is no part of the summary
        specs, log = parse_specs(options.models), read()
    check_log(log, rules.protocol(len(log)))
    prepare(specs, display.say)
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
        supervisor.start()
        display.say(f"Metrics: {supervisor.address}")
        yield supervisor
