"""The commands that feed a live run: `relay` and `notify`."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from hitstream.cli.options.kafka import DEFAULT_RUN, KafkaOptions, RunName
from hitstream.durations import parse_duration, parse_time
from hitstream.errors import HitstreamError, as_flags
from hitstream.logs.options import LogOptions
from hitstream.runs.channel import stop_on_signals

if TYPE_CHECKING:
    from hitstream.producers.relay.registry import Registry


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
    item: Annotated[
        list[str] | None, _field("The item; items[].id gives an event for each. Repeat it to fall back.")
    ] = None
    time: Annotated[str | None, _field("The time. Without one, or with none, Kafka's timestamp.")] = None
    time_format: Annotated[str | None, _field("Such as '%d/%m/%Y %H:%M', or s, ms, us, ns.", "FORMAT")] = None
    context: Annotated[
        list[str] | None, _field("Known before the choice; also hour or weekday. Repeats; or none.")
    ] = None
    item_attribute: Annotated[list[str] | None, _field("Describes the item. Repeats; or none.")] = None
    user_attribute: Annotated[
        list[str] | None, _field("Describes the user. Repeats; or none. Default: those of history.")
    ] = None
    type: Annotated[str | None, _field("The event's type, for --learn-on and --score-on; or none.")] = None
    served: Annotated[str | None, _field("The list that production served, for the model logged.")] = None
    preset: Annotated[
        str | None, _field("A tracker's e-commerce events: segment, ga4 or snowplow.", "NAME")
    ] = None
    missing: Annotated[
        list[str] | None,
        _field("This text is an empty field. Repeats. With none, every text is a value.", "TEXT"),
    ] = None
    items: Annotated[
        Path | None, _field("A table of the items' attributes. Default: that of history.", "FILE")
    ] = None
    users: Annotated[
        Path | None, _field("A table of the users' attributes. Default: that of history.", "FILE")
    ] = None
    sample_users: Annotated[
        str | None, _field("Keep this share of the users, such as 5%. Default: that of history.", "N%")
    ] = None
    sample_seed: Annotated[int, _field("The seed of --sample-users.", "N")] = 0

    @as_flags(LogOptions)
    def options(self) -> LogOptions:
        """With the tables' whole paths, since they are stored with the position."""
        whole = replace(
            self, items=self.items and self.items.resolve(), users=self.users and self.users.resolve()
        )
        return LogOptions(**asdict(whole))


def relay(
    topic: Annotated[str, typer.Argument(metavar="TOPIC", help="A topic of JSON, Avro or Protobuf records.")],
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
    schema_registry: Annotated[
        str | None, _source("--schema-registry", "URL", "For Avro, Protobuf and JSON Schema records.")
    ] = None,
    schema_registry_config: Annotated[
        Path | None,
        _source("--schema-registry-config", "FILE", "Its client's properties, such as basic.auth.user.info."),
    ] = None,
    change_fields: Annotated[
        bool, _source("--change-fields", None, "From here on, read the run's records by these options.")
    ] = False,
    dead_letter_topic: Annotated[str | None, _own_topic("dead-letters")] = None,
) -> None:
    """Turn a live topic into a run's one ordered stream, each event exactly once."""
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
        options=fields.options(),
        registry=_registry(schema_registry, schema_registry_config, cluster.stop),
        change_fields=change_fields,
        since=parse_time(since, "--from") if since else None,
        dead_letters=(dead_letter_topic or f"{target.events}.dead-letters").replace("{run}", run),
    ).serve()
    print(f"{counts}.")


def _registry(url: str | None, config: Path | None, stop: Event) -> Registry | None:
    from hitstream.transport.cluster import read_properties

    if not url:
        if config:
            raise HitstreamError("--schema-registry-config needs --schema-registry URL.")
        return None
    try:
        from hitstream.producers.relay.registry import Registry
    except ImportError as error:
        raise HitstreamError(
            f"--schema-registry needs an extra ({error}). Run: pip install 'hitstream[registry]'"
        ) from None
    return Registry(url, read_properties(config) if config else {}, stop)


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
    attribute: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="With available: announce the items, with this attribute. Repeats."
        ),
    ] = None,
    run: RunName = DEFAULT_RUN,
) -> None:
    """Tell a running comparison that items are unavailable or available again, or that users are erased."""
    from hitstream.consumer.folders import unattended_folders
    from hitstream.events import Announcement, Notice
    from hitstream.producers import notices

    try:
        given = [*(ids or ()), *filter(str.strip, file or ())]
        "".join([*given, *(attribute or ())]).encode()
    except UnicodeError:
        raise HitstreamError("The ids or attributes are not UTF-8 text. Nothing was sent.") from None
    if not given:
        raise HitstreamError("Give at least one id, or --file.")
    attributes: dict[str, list[str]] = {}
    for pair in attribute or ():
        name, _, value = map(str.strip, pair.partition("="))
        if not (name and value and kind == "available"):
            raise HitstreamError(
                "--attribute takes NAME=VALUE, and goes only with available. Nothing was sent."
            )
        attributes.setdefault(name, []).append(value)
    target = kafka.open(run)
    make = partial(Announcement, attributes=attributes) if attributes else Notice
    stream = notices.notify(target, [make(kind, id.strip()) for id in given])
    print(f"Sent {len(given):,} {kind} notice(s) to {target.events}.")
    for folder in unattended_folders(stream) if kind == "erase" and stream else ():
        print(
            f"The erasure reaches {folder} only when its part runs again. If it will not, delete that folder."
        )
