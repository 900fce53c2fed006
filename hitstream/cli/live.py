"""The commands that feed a live run: `relay` and `notify`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from hitstream.cli.options.kafka import DEFAULT_RUN, KafkaOptions, RunName
from hitstream.cli.options.protocol import parse_duration, parse_time
from hitstream.errors import HitstreamError
from hitstream.runs.channel import stop_on_signals


def _field(help: str, metavar: str = "PATH") -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Fields of the records (such as user.id)")


def _source(name: str, metavar: str | None, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel="The source")


def _own_topic(ending: str) -> Any:
    help = f"In place of the events topic's name with .{ending} added."
    return typer.Option(metavar="NAME", help=help, rich_help_panel="Kafka")


@dataclass(frozen=True)
class FieldOptions:
    user: Annotated[list[str] | None, _field("The user. Repeat it to fall back on, say, the session.")] = None
    item: Annotated[str | None, _field("The item.")] = None
    time: Annotated[str | None, _field("The time. Without one, or with none, Kafka's timestamp.")] = None
    time_format: Annotated[str | None, _field("Such as '%d/%m/%Y %H:%M', or s, ms, us, ns.", "FORMAT")] = None
    context: Annotated[
        list[str] | None, _field("Known before the choice; also hour or weekday. Repeats.")
    ] = None
    item_attribute: Annotated[list[str] | None, _field("Describes the item. Repeats.")] = None
    user_attribute: Annotated[list[str] | None, _field("Describes the user. Repeats.")] = None
    type: Annotated[str | None, _field("The event's type, for --learn-on and --score-on.")] = None
    served: Annotated[str | None, _field("The list that production served, for the model logged.")] = None


def relay(
    topic: Annotated[str, typer.Argument(metavar="TOPIC", help="A topic of JSON records.")],
    fields: FieldOptions,
    kafka: KafkaOptions,
    run: RunName = DEFAULT_RUN,
    since: Annotated[
        str | None,
        _source("--from", "TIME", "Take events from this ISO 8601 time on. Default: where history ends."),
    ] = None,
    max_wait: Annotated[
        str,
        _source("--max-wait", "DURATION", "How long an event waits for earlier ones in other partitions."),
    ] = "500ms",
    source_broker: Annotated[
        str | None, _source("--source-broker", "HOST:PORT", "If the topic is on another cluster.")
    ] = None,
    source_config: Annotated[
        Path | None, _source("--source-config", "FILE", "librdkafka properties for reading the topic.")
    ] = None,
    read_uncommitted: Annotated[
        bool, _source("--read-uncommitted", None, "Also take records of open and aborted transactions.")
    ] = False,
    dead_letter_topic: Annotated[str | None, _own_topic("dead-letters")] = None,
) -> None:
    """Turn a live topic into a run's one ordered stream, each event exactly once."""
    from hitstream.logs.options import LogOptions
    from hitstream.producers.relay.relay import Relay
    from hitstream.producers.relay.source import LiveTopic
    from hitstream.transport.cluster import Cluster, read_properties

    target = kafka.open(run)
    cluster = target.cluster
    if source_broker or source_config:
        # The run's own properties stay behind: another cluster must not get this one's password.
        properties = read_properties(source_config) if source_config else {}
        broker = source_broker or properties.get("bootstrap.servers") or cluster.broker
        cluster = Cluster(broker, properties, cluster.stop)
    wait = parse_duration(max_wait, "--max-wait")
    stop_on_signals(cluster.stop)
    counts = Relay(
        source=LiveTopic(
            cluster=cluster,
            topic=topic,
            group=target.group("relay"),
            max_wait=wait,
            read_uncommitted=read_uncommitted,
        ),
        run=target,
        options=LogOptions(**asdict(fields)),
        since=parse_time(since, "--from") if since else None,
        dead_letters=(dead_letter_topic or f"{target.events}.dead-letters").replace("{run}", run),
    ).serve()
    print(f"{counts}.")


def notify(
    kind: Annotated[
        Literal["unavailable", "available", "erase"],
        typer.Argument(metavar="KIND", help="unavailable or available for items; erase for users."),
    ],
    kafka: KafkaOptions,
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID…", help="The items, or the users.")] = None,
    file: Annotated[
        typer.FileText | None,
        typer.Option(encoding="utf-8-sig", help="More ids, one on each line; - is standard input."),
    ] = None,
    run: RunName = DEFAULT_RUN,
) -> None:
    """Tell a running comparison that items are unavailable or available again, or that users are erased."""
    from hitstream.events import Notice
    from hitstream.producers import notices

    try:
        given = [*(ids or ()), *filter(str.strip, file or ())]
        "".join(given).encode()
    except UnicodeError:
        raise HitstreamError("The ids are not UTF-8 text. Nothing was sent.") from None
    if not given:
        raise HitstreamError("Give at least one id, or --file.")
    target = kafka.open(run)
    notices.notify(target, [Notice(kind, id.strip()) for id in given])
    print(f"Sent {len(given):,} {kind} notice(s) to {target.events}.")
