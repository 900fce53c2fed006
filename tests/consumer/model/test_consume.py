"""The model consumer gives the ranks of `evaluate`, whatever happens to it on the way."""

import signal
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import hitstream
from hitstream import checkpoints
from hitstream.consumer.exporter.collect import collect, look
from hitstream.consumer.model import checkpointing as progress
from hitstream.consumer.model import consume as consuming
from hitstream.consumer.model import refits
from hitstream.consumer.model.consume import Checkpointing, consume
from hitstream.errors import HitstreamError
from hitstream.events import Block, Event, Notice, Query
from hitstream.logs.read import read_log
from hitstream.models.registry import MODELS
from hitstream.models.specs import parse_spec
from hitstream.producers.notices import notify
from hitstream.producers.replay import replay
from hitstream.protocol import Protocol
from hitstream.scoreboard.groups import user_groups
from hitstream.transport.ends import short_reader
from hitstream.transport.identity import Lost
from hitstream.transport.records import encode_notice
from hitstream.transport.writer import EventWriter
from tests.transport.support import (
    assert_as_offline,
    beside,
    delete_before,
    own_model,
    published,
    put,
    records,
    run_on,
    until,
    where,
)

DEFAULT = Protocol()


def work(run, spec, protocol=DEFAULT, **options):
    consume(run, parse_spec(spec), protocol, **options)


def append(run, log, start, stop):
    with EventWriter(run) as writer:
        for part in log.head(stop).stream(start=start):
            writer.write(part)
        if stop == len(log):
            writer.mark("end")
        writer.commit()


def results(run):
    return [record for record in records(run, run.results) if "kind" not in record]


def work_until(run, spec, seq, **options):
    """Stop a consumer, as SIGTERM does, once it has the result of the event before `seq`."""
    with beside(lambda run: work(run, spec, **options), run) as consumer:
        last = (parse_spec(spec).name, seq - 1)
        until(
            lambda: consumer.done() or last in ((result["model"], result["seq"]) for result in results(run))
        )
    consumer.result()


@pytest.mark.long
@pytest.mark.parametrize("name", [*MODELS, "own"])
def test_every_model_gives_the_ranks_of_evaluate(embedded_run, log, name, tmp_path):
    spec = own_model(tmp_path) if name == "own" else name
    events = [
        replace(event, served=["i1", "i2", "i3"]) for block in log.head(800).stream() for event in block
    ]
    log = read_log([*events[:400], Notice("unavailable", "i1"), Notice("erase", "u0"), *events[400:]])
    replay(log, embedded_run)
    work(embedded_run, spec)
    assert_as_offline(published(embedded_run), log, [spec])


def test_one_two_and_three_shards_give_the_same_ranks(kafka_run, log):
    replay(log, kafka_run)
    for shards in (1, 2, 3):
        for index in range(shards):
            work(kafka_run, f"raisgd,name=in{shards}", shard=(index, shards))
    assert len(results(kafka_run)) == 3 * len(log)
    assert_as_offline(published(kafka_run), log, [f"raisgd,name=in{shards}" for shards in (1, 2, 3)])


def test_top_adds_the_list_in_which_the_rank_is_the_position(embedded_run, log):
    replay(log, embedded_run)
    work(embedded_run, "ipitf", top=5)
    hits = 0
    for result, item in zip(results(embedded_run), log.frame["item"], strict=True):
        if result["scored"]:
            place = result["top"].index(item) + 1 if item in result["top"] else None
            assert place == (result["rank"] if 0 < result["rank"] <= 5 else None)
            hits += bool(place)
    assert hits > 50


@pytest.mark.long
def test_a_stopped_consumer_goes_on_from_its_default_folder_and_repeats_nothing(run, log):
    append(run, log, 0, 700)
    put(run, b"foreign")
    work_until(run, "raisgd", 700, checkpointing=Checkpointing())
    append(run, log, 700, len(log))
    for _ in range(2):
        work(run, "raisgd", checkpointing=Checkpointing())
    assert [result["seq"] for result in results(run)] == list(range(len(log)))
    assert collect(run).models["raisgd"].counts["rejected"] == 1
    assert_as_offline(published(run), log, ["raisgd"])


def test_an_own_model_without_state_recovers_by_reading_again(embedded_run, log, tmp_path):
    spec, kept = own_model(tmp_path), Checkpointing(tmp_path / "state")
    append(embedded_run, log, 0, 700)
    work_until(embedded_run, spec, 700, checkpointing=kept)
    append(embedded_run, log, 700, len(log))
    work(embedded_run, spec, checkpointing=kept)
    assert collect(embedded_run).models["Latest"].repeated == 700
    assert_as_offline(published(embedded_run), log, [spec])


def test_a_checkpoint_of_anything_else_is_refused_and_left_untouched(embedded_run, log, tmp_path):
    kept, other = Checkpointing(tmp_path / "state"), run_on(embedded_run.cluster.broker, "other-stream")
    for run in (embedded_run, other):
        replay(log.head(50), run)
    work(embedded_run, "isgd", checkpointing=kept)
    before = {path: path.read_bytes() for path in kept.folder.glob("*.checkpoint")}
    for run, spec, options, said in [
        (other, "isgd", {}, "the stream is"),
        (embedded_run, "isgd,factors=8", {}, "factors is 64, not 8"),
        (embedded_run, "isgd", {"protocol": Protocol(score="all")}, "score is 'known-user', not 'all'"),
        (embedded_run, "isgd", {"shard": (0, 2)}, "shards"),
    ]:
        with pytest.raises(HitstreamError, match=said):
            work(run, spec, checkpointing=kept, **options)
    with checkpoints.CheckpointFolder(kept.folder), pytest.raises(HitstreamError, match="Another process"):
        work(embedded_run, "isgd", checkpointing=kept)
    assert before == {path: path.read_bytes() for path in kept.folder.glob("*.checkpoint")}


def test_the_checkpoint_of_an_own_model_is_refused_once_its_code_has_changed(embedded_run, log, tmp_path):
    spec, kept = parse_spec(own_model(tmp_path)), Checkpointing(tmp_path / "state")
    replay(log.head(50), embedded_run)
    work(embedded_run, spec, checkpointing=kept)
    with pytest.raises(HitstreamError, match="code has changed"):
        work(embedded_run, replace(spec, revision="version 2"), checkpointing=kept)


def test_a_challenger_takes_the_protocol_of_its_run_and_another_is_refused_with_the_difference(run):
    log = read_log([Event(f"u{n % 3}", f"i{n % 5}", n, type=["view", "buy"][n % 2]) for n in range(60)])
    protocol = Protocol(score_on=("buy",), learn_delay=5.0, ties="in-order")
    replay(log, run)
    work(run, "popular", protocol)
    with pytest.raises(HitstreamError, match=r"another protocol: --learn-delay is 5s, not 1m\. Leave out"):
        work(run, "repeat", Protocol(learn_delay=60.0), given=["learn_delay"])
    work(run, "repeat", given=())
    assert_as_offline(published(run), log, ["popular", "repeat"], protocol=protocol)


def test_a_consumer_that_was_told_the_protocol_settles_it_though_another_started_first(embedded_run, log):
    told, waiting = Protocol(learn_delay=60.0), threading.Semaphore(0)
    with beside(lambda run: work(run, "repeat", given=(), ready=waiting.release), embedded_run) as first:
        assert waiting.acquire(timeout=120)
        with beside(lambda run: work(run, "popular", told, ready=waiting.release), embedded_run) as second:
            assert waiting.acquire(timeout=120)
            replay(log.head(50), embedded_run)
            first.result(120), second.result(120)
    assert collect(embedded_run).result("repeat").protocol == told


@pytest.mark.long
def test_consumers_of_a_run_with_mixed_protocols_go_on_from_their_checkpoints(embedded_run, log, monkeypatch):
    protocols = {"popular": Protocol(), "repeat": Protocol(score="all")}
    append(embedded_run, log, 0, 700)
    with monkeypatch.context() as as_in_the_first_release:
        as_in_the_first_release.setattr(consuming, "settle_protocol", lambda run, asked, given: asked)
        for name, protocol in protocols.items():
            work_until(embedded_run, name, 700, protocol=protocol, checkpointing=Checkpointing())
    append(embedded_run, log, 700, len(log))
    work(embedded_run, "markov", given=())
    work(embedded_run, "popular", checkpointing=Checkpointing())
    work(embedded_run, "repeat", given=(), checkpointing=Checkpointing())
    for name, protocol in (protocols | {"markov": Protocol()}).items():
        assert_as_offline(published(embedded_run), log, [name], protocol=protocol)


def test_a_consumer_says_what_it_will_do_or_that_its_results_would_be_refused(embedded_run, log, caplog):
    caplog.set_level("INFO")
    replay(log.head(50), embedded_run)
    work(embedded_run, "popular", Protocol(exclude_seen=True))
    assert f"popular reads {embedded_run.events} from event 0 under --exclude-seen, writes" in caplog.text
    with pytest.raises(HitstreamError, match=r"another popular.*half_life"):
        work(embedded_run, "popular,half_life=7", given=())
    assert not collect(embedded_run).problems()


def test_results_carry_their_users_groups_and_no_user(embedded_run, log):
    replay(log, embedded_run)
    for shard in range(2):
        work(embedded_run, "popular", shard=(shard, 2))
    users = log.frame["user"].to_list()
    np.testing.assert_array_equal(collect(embedded_run).result("popular").groups, user_groups(users))
    assert set(users).isdisjoint(value for result in results(embedded_run) for value in result.values())


def test_waiting_events_are_told_and_are_learned_at_the_end(embedded_run, log, tmp_path):
    options = {"protocol": Protocol(learn_delay=1e9), "checkpointing": Checkpointing(tmp_path / "state")}
    append(embedded_run, log, 0, 700)
    work_until(embedded_run, "popular", 700, **options)
    assert look(embedded_run)["models"]["popular"]["waiting"] == 700
    append(embedded_run, log, 700, len(log))
    work(embedded_run, "popular", **options)
    assert look(embedded_run)["models"]["popular"]["waiting"] == 0
    assert hitstream.load(tmp_path / "state").recommend(Query("u0"), 1)


def test_a_replay_without_the_scored_type_ends_in_an_error_that_lists_the_types(embedded_run):
    replay(read_log([Event("ann", "tea", 1, type="view"), Event("ann", "jam", 2, type="cart")]), embedded_run)
    with pytest.raises(HitstreamError, match=r"--score-on buy matches no.*cart, view"):
        work(embedded_run, "popular", Protocol(score_on=("buy",)))


def test_an_erased_user_soon_leaves_every_checkpoint_however_long_the_interval(
    embedded_run, tmp_path, monkeypatch
):
    monkeypatch.setattr(progress, "ERASURE_SECONDS", 0)
    kept = Checkpointing(tmp_path / "state", every=86400)

    def traces():
        return sum(b"to-be-erased" in path.read_bytes() for path in kept.folder.glob("*.checkpoint"))

    with EventWriter(embedded_run) as writer:
        for seq in (1, 2):
            writer.write(Block.of([Event("to-be-erased", "tea")]))
            writer.commit()
            work_until(embedded_run, "isgd", seq, checkpointing=kept)
    assert traces() == 2
    put(embedded_run, encode_notice(Notice("erase", "to-be-erased")))
    with beside(lambda run: work(run, "isgd", checkpointing=kept), embedded_run):
        until(lambda: [path.name for path in kept.folder.glob("*.checkpoint*")] == ["latest.checkpoint"])
        assert traces() == 0


def test_a_late_challenger_starts_from_the_oldest_event_and_says_where(kafka_run, log, caplog):
    replay(log, kafka_run)
    work(kafka_run, "popular")
    delete_before(kafka_run, 500)
    work(kafka_run, "isgd")
    assert "isgd starts from event 500" in caplog.text
    run_state = collect(kafka_run)
    first, ranks = run_state.board.ranks("isgd")
    late = hitstream.evaluate(log.with_frame(log.frame[500:]), ["isgd"], progress=False)
    assert first == 500 and run_state.summary()["pairs"][0]["differs"] == ["start"]
    np.testing.assert_array_equal(ranks, late.ranks_of("isgd"))


@pytest.mark.long
def test_after_retention_a_consumer_goes_on_and_a_late_one_knows_what_is_unavailable(kafka_run, log):
    favourite, kept = log.frame["item"].mode()[0], Checkpointing(every=0)
    replay(log.head(700), kafka_run, leave_open=True)
    notify(kafka_run, [Notice("unavailable", favourite)])
    with closing(short_reader(kafka_run, kafka_run.events)) as reader:
        until(lambda: sum(record.get("id") == favourite for record in records(kafka_run, kafka_run.events)))
        end, offsets = reader.span()[1], []
    with beside(lambda run: work(run, "popular", checkpointing=kept, saved=offsets.append), kafka_run):
        until(lambda: end in offsets)
    delete_before(kafka_run, end)
    append(kafka_run, log, 700, len(log))
    work(kafka_run, "popular", checkpointing=kept, top=20)
    work(kafka_run, "popular,name=late", top=20)
    lists = [result for result in results(kafka_run) if result.get("top")]
    assert {result["model"] for result in lists} == {"popular", "late"}
    assert not any(favourite in result["top"] for result in lists)


def test_a_consumer_never_skips_events_that_kafka_has_deleted(kafka_run, log):
    append(kafka_run, log, 0, 100)
    work_until(kafka_run, "popular", 100, checkpointing=Checkpointing())
    append(kafka_run, log, 100, len(log))
    delete_before(kafka_run, 500)
    with pytest.raises(Lost, match="has deleted records"):
        work(kafka_run, "popular", checkpointing=Checkpointing())
    assert len(results(kafka_run)) == 100


def test_sigterm_saves_a_checkpoint_that_loads_in_python(embedded_run, log, processes, tmp_path):
    append(embedded_run, log, 0, 700)
    consumer = processes.start("consume", "popular", "--state", tmp_path / "state", *where(embedded_run))
    until(lambda: len(results(embedded_run)) == 700)
    consumer.send_signal(signal.SIGTERM)
    assert consumer.wait(60) == 0, consumer.said()
    favourite = log.frame["item"].head(700).mode()[0]
    assert hitstream.load(tmp_path / "state").recommend(Query("u0"), 1) == [favourite]


def test_a_consumer_says_that_it_refits_and_resumes_with_the_ranks_and_lists_of_evaluate(
    embedded_run, log, tmp_path, monkeypatch
):
    monkeypatch.setattr(refits, "REPORT_SECONDS", 0.05)
    run, kept = embedded_run, Checkpointing(tmp_path / "state")

    def fit(history):
        until(lambda: any(record.get("kind") == "refit" for record in records(run, run.results)))
        return lambda items: history.matrix.T @ history.matrix[:, items[-1]]

    span = log.frame["time"][-1] - log.frame["time"][0]
    model = parse_spec(hitstream.Retrained(fit, every=span / 2))
    append(run, log, 0, 1000)
    work_until(run, model, 1000, checkpointing=kept)
    append(run, log, 1000, len(log))
    work(run, model, checkpointing=kept)
    online, offline = collect(run).result("fit"), hitstream.evaluate(log, model).models["fit"]
    assert (online.ranks.tolist(), online.lists) == (offline.ranks.tolist(), offline.lists)


@pytest.mark.parametrize("spec", ["blend", "blend,networks=4"])
def test_a_shard_of_blend_names_the_setting_that_divides_the_work(embedded_run, log, caplog, spec):
    replay(log, embedded_run)
    work(embedded_run, spec, shard=(0, 4))
    assert ("as blend,networks=4 to divide it" in caplog.text) == (spec == "blend")
