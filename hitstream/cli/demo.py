"""`demo`: `run` on a synthetic log, told in plain words."""

import os
import shutil
import sys
import tempfile
import threading
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final
from urllib.parse import urlencode

import typer

from hitstream.cli.options.kafka import KafkaOptions
from hitstream.cli.options.output import OutputOptions
from hitstream.cli.options.protocol import ProtocolOptions
from hitstream.cli.run import RunOptions, keep_serving, racing
from hitstream.cli.serve import SERVE_AT

if TYPE_CHECKING:
    from hitstream.evaluation.results import Results
    from hitstream.runs.supervisor import Supervisor

EVENTS: Final = 100_000
SECONDS: Final = 24
FOLDER: Final = "hitstream-demo"
NEXT: Final = """\
Next, try a log of your own: a CSV with user, item and timestamp columns. This runs blend, the strongest model.
  {program} evaluate events.csv --out results"""


def demo(
    ctx: typer.Context,
    options: RunOptions,
    output: OutputOptions,
    rules: ProtocolOptions,
    kafka: KafkaOptions,
    events: Annotated[int, typer.Option(metavar="N", min=1, help="The length of the log.")] = EVENTS,
) -> None:
    """Watch five models race on a synthetic log, over Kafka. It writes a report to hitstream-demo."""
    from hitstream.cli.terminal import race
    from hitstream.cli.terminal.display import Display
    from hitstream.logs.generate import generate
    from hitstream.logs.read import read_log

    display = Display()
    options = replace(options, models=options.models or list(race.RACERS))
    if options.rate is None and options.speed is None:
        options = replace(options, rate=max(events, EVENTS) / SECONDS)
    if not (output.out or output.json):
        place = Path() if os.access(".", os.W_OK) else Path(tempfile.mkdtemp())
        output = replace(output, out=place / FOLDER, overwrite=True)
    for line in race.introduction(events, rules.protocol(events).depth):
        display.say(line)
    # Tastes shift midway in a generated log. After an earlier shift, there is time for a verdict.
    with racing(
        ctx, lambda: read_log(generate(events * 3 // 2).tail(events)), options, output, rules, kafka, display
    ) as supervisor:
        race.follow(display, (supervisor.standings for _ in supervisor.summaries()), events)
        results = supervisor.results()
        output.finish(results, race.outcome)
        program = "hitstream" if shutil.which("hitstream") else Path(sys.executable).with_name("hitstream")
        print(NEXT.format(program=program), file=sys.stderr)
        if options.keep_serving:
            print(_serve_the_best(results, supervisor), file=sys.stderr)
            keep_serving(supervisor, display)


def _serve_the_best(results: Results, supervisor: Supervisor) -> str:
    """It is trained once more, in this process. Says how to ask it."""
    from hitstream.consumer.listening import listening
    from hitstream.consumer.server.loading import train_models
    from hitstream.consumer.server.server import Server

    plan, best = supervisor.plan, results.summary()["best"]
    specs = sorted(plan.specs, key=lambda spec: spec.name != best)[:1]
    models, (listener, url) = train_models(specs, plan.log, plan.protocol), listening(SERVE_AT, any_port=True)
    serve = Server(models, plan.run.name).serve
    threading.Thread(target=serve, args=(listener, plan.run.cluster.stop), daemon=True).start()
    user = urlencode({"user": plan.log.frame["user"][-1]})
    return f"Ask {specs[0].name} for a list:\n  curl '{url}/v1/recommend?{user}&n=5'"
