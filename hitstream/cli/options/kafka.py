"""The options that say where a run lives, and what every command on Kafka does about signals and messages."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from hitstream.errors import HitstreamError
from hitstream.runs.channel import has_lease, is_quiet

if TYPE_CHECKING:
    from hitstream.transport.cluster import Cluster
    from hitstream.transport.topics import Run

DEFAULT_RUN = "default"


def _option(name: str, metavar: str, help: str) -> Any:
    variable = f"HITSTREAM_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", metavar=metavar, help=help, envvar=variable, rich_help_panel="Kafka")


RunName = Annotated[str, _option("run", "NAME", "The comparison's name, which is part of its topics' names.")]


@dataclass(frozen=True)
class KafkaOptions:
    """A command takes this group and `run: RunName = DEFAULT_RUN`."""

    broker: Annotated[str | None, _option("broker", "HOST:PORT", "The cluster's address.")] = None
    kafka_config: Annotated[
        Path | None, _option("kafka-config", "FILE", "librdkafka properties, such as those of TLS and SASL.")
    ] = None
    events_topic: Annotated[
        str | None, _option("events-topic", "NAME", "In place of hitstream.{run}.events.")
    ] = None
    results_topic: Annotated[
        str | None, _option("results-topic", "NAME", "In place of hitstream.{run}.results.")
    ] = None
    position_topic: Annotated[
        str | None, _option("position-topic", "NAME", "In place of the events topic's name and .position.")
    ] = None
    group_prefix: Annotated[
        str | None, _option("group-prefix", "NAME", "How consumer groups begin, in place of hitstream.{run}.")
    ] = None
    transactional_id: Annotated[
        str | None, _option("transactional-id", "NAME", "In place of hitstream.{run}.writer.")
    ] = None

    records: Annotated[
        Literal["single", "blocks"] | None,
        _option("records", "FORM", "Write single JSON records, or blocks, which are much faster."),
    ] = None

    @property
    def given(self) -> bool:
        return bool(self.broker or self.kafka_config)

    def cluster(self) -> Cluster:
        from hitstream.transport.cluster import Cluster, read_properties

        properties = read_properties(self.kafka_config) if self.kafka_config else {}
        broker = self.broker or properties.get("bootstrap.servers")
        if not broker:
            raise HitstreamError("Give --broker HOST:PORT. `hitstream broker` starts one to try things on.")
        show_messages()
        return Cluster(broker, properties)

    def open(self, run: str, cluster: Cluster | None = None) -> Run:
        from hitstream.transport.topics import Run

        names = (self.events_topic, self.results_topic, self.group_prefix, self.transactional_id)
        named = Run.named(cluster or self.cluster(), run, *names, positions=self.position_topic)
        return replace(named, blocks=self.records == "blocks", is_ours=has_lease)

    def on_own_broker(self, address: str) -> KafkaOptions:
        """Nobody else reads a command's own broker, so its records are blocks unless the user says otherwise."""
        return replace(self, broker=address, records=self.records or "blocks")


def show_messages() -> None:
    """Send what the library logs to standard error."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("hitstream").setLevel(logging.WARNING if is_quiet() else logging.INFO)
