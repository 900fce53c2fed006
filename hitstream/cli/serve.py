"""`serve` and `judge`: lists over HTTP, and what visitors made of the interleaved ones."""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Final

import typer

from hitstream.cli.options.config import FILE, given, schema
from hitstream.cli.options.kafka import DEFAULT_RUN, KafkaOptions, RunName, show_messages
from hitstream.cli.options.protocol import ProtocolOptions
from hitstream.cli.parts import SharedPlace, shared_place
from hitstream.durations import parse_duration
from hitstream.errors import HitstreamError
from hitstream.runs.channel import Impaired, Ready, Saved, is_supervised, stop_on_signals, tell_parent
from hitstream.runs.run_file import RunFile
from hitstream.shares import parse_share

if TYPE_CHECKING:
    from hitstream.models.specs import Spec

SERVE_AT: Final = "127.0.0.1:8080"
SWITCH_SECONDS: Final = 0.0005
"""Python's own 5 ms is how long a request would wait for a thread that reads a backlog."""
log = logging.getLogger(__name__)


def serve(
    ctx: typer.Context,
    kafka: KafkaOptions,
    models: Annotated[
        list[str] | None,
        typer.Argument(metavar="SPEC...", help="The models. The first answers a request that names none."),
    ] = None,
    run: RunName = DEFAULT_RUN,
    load: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH", help="Serve this saved model, or a folder of them, without Kafka. Repeat it."
        ),
    ] = None,
    listen: Annotated[
        str,
        typer.Option(metavar="HOST:PORT", help="Port 0 takes a free one. Beyond loopback it needs a token."),
    ] = SERVE_AT,
    any_port: Annotated[bool, typer.Option("--any-port", help="If the port is taken, pick another.")] = False,
    token_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Holds the token, or is made with one. Default: $HITSTREAM_TOKEN."),
    ] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For checkpoints. Default: a folder for this stream.")
    ] = None,
    start_from: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DIR", help="A consumer's --state, for a first start. Default: its default folder."
        ),
    ] = None,
    checkpoints: Annotated[
        str | None, typer.Option(metavar="PLACE", help="The consumers' --checkpoints, to look for theirs in.")
    ] = None,
    checkpoint_every: Annotated[
        str, typer.Option(metavar="SECONDS", help="The time between checkpoints.")
    ] = "300",
    interleave_share: Annotated[
        str, typer.Option(metavar="SHARE", help="The users who get interleaved lists, such as 5%.")
    ] = "0%",
    interleave_window: Annotated[
        str,
        typer.Option(metavar="DURATION", help="How long after an interleaved list an event can credit it."),
    ] = "30m",
    watch: Annotated[Path | None, typer.Option(hidden=True, help="`up` names its run file here.")] = None,
) -> None:
    """Serve lists over HTTP, from models that learn every event. The first line of output is the address."""
    import threading

    from hitstream.consumer.listening import listening
    from hitstream.consumer.server.access import checked_token
    from hitstream.consumer.server.follower import Keeping
    from hitstream.consumer.server.loading import load_models
    from hitstream.consumer.server.served import ServedModel, serving
    from hitstream.consumer.server.server import Server, checked_window
    from hitstream.prequential.engine import Prequential
    from hitstream.prequential.preparing import prepare

    show_messages()
    share = parse_share(interleave_share, "--interleave-share")
    window = checked_window(parse_duration(interleave_window, "--interleave-window"))
    every = parse_duration(checkpoint_every, "--checkpoint-every")
    typed = given(ctx, dict.fromkeys(["models", "interleave_share", "broker"]), typed=True)
    if load and typed.keys() & {"broker", "interleave_share"}:
        raise HitstreamError(
            "--load serves without Kafka, so it learns nothing and cannot interleave. "
            "To follow a run from a consumer's checkpoint, give its SPEC and --start-from."
        )
    token = checked_token(listen, token_file)
    file: RunFile | None = ctx.meta.get(FILE)
    with redirect_stdout(sys.stderr):  # what an own model prints must not come before the address
        specs = [] if load else _specs(models, "models" in typed, file)
        listener, url = listening(listen, any_port)
        if load:
            served, stop = load_models(load, models or (), "models" in typed), threading.Event()
        else:
            (place := kafka.open(run)).cluster.connect()
            prepare(specs, partial(print, file=sys.stderr))
            rules: dict[str, Any] = (file.values("protocol") if file else {}) | {"score_from": None}
            protocol, stop = serving(ProtocolOptions(**rules).protocol()), place.cluster.stop
            served = [ServedModel(Prequential(spec, protocol)) for spec in specs]
    stop_on_signals(stop)
    sys.setswitchinterval(SWITCH_SECONDS)
    server = Server(served, "" if load else run, token, window, lambda why: tell_parent(Impaired(why)))
    if not load:
        keeping = Keeping(
            state=state, start_from=start_from or (), shared=checkpoints, every=every, saved=_tell_saved
        )
        server.follow(place, keeping)
    if is_supervised():
        tell_parent(Ready(url))
    else:
        print(url, flush=True)
    watch = watch or (file.path if file and "interleave_share" not in typed else None)
    server.serve(
        listener, stop, _share_in(ctx, watch, share) if watch and not load else lambda: share * (not load)
    )
    if any(model.engine.spec.interpreted for model in served):  # the exit would wait for one that hangs
        sys.stdout.flush()
        os._exit(0)


def judge(
    ctx: typer.Context,
    kafka: KafkaOptions,
    run: RunName = DEFAULT_RUN,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For checkpoints. Default: a folder for this stream.")
    ] = None,
    checkpoints: SharedPlace = None,
) -> None:
    """Give each interleaved list a win, a loss or a tie by its user's next events, and publish the verdict."""
    from hitstream.consumer.interleaving.judge import judge as judge_run

    shared = shared_place(ctx, checkpoints, "--state" if state else None)
    (place := kafka.open(run)).cluster.connect()
    stop_on_signals(place.cluster.stop)
    tell_parent(Ready())
    judge_run(place, state, shared)


def _specs(texts: list[str] | None, typed: bool, file: RunFile | None) -> list[Spec]:
    from hitstream.consumer.server.served import named_in_run, servable

    if not texts:
        raise HitstreamError("Name a model, as in `hitstream serve blend`, or a saved one with --load.")
    return servable(named_in_run(texts, file.models_from_here() if file else ()), strict=typed)


def _tell_saved(offset: int) -> None:
    tell_parent(Saved(offset))


def _share_in(ctx: typer.Context, path: Path, share: float) -> Callable[[], float]:
    """An edit of the run file widens or stops the experiment. A slip in the file leaves it as it is."""
    seen = None

    def latest() -> float:
        nonlocal seen, share
        try:
            if seen != (seen := path.exists() and path.read_bytes()) and seen:
                text = RunFile.read(path, schema(ctx)).values("serve").get("interleave_share", "0%")
                if share != (share := parse_share(text, "interleave_share")):
                    log.warning(f"{text} of the users now get interleaved lists.")
        except (HitstreamError, OSError) as error:
            log.warning(f"The share of interleaved lists stays as it is. {error}")
        return share

    return latest
