"""Checkpoints that pass between machines, in a folder and on a real S3-compatible store."""

import shutil
import signal
import socket
import threading
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import hitstream
from hitstream.checkpoints import (
    CheckpointFolder,
    Damaged,
    NotSaved,
    SharedCheckpoints,
    Superseded,
    load,
)
from hitstream.checkpoints.format import encoded
from hitstream.checkpoints.shared import check_place
from hitstream.checkpoints.stores import Folder, open_store
from hitstream.consumer.exporter.collect import collect
from hitstream.errors import HitstreamError, Unreachable
from hitstream.events import Notice, Query
from hitstream.logs.read import read_log
from hitstream.producers.notices import notify
from hitstream.transport.ends import read_tail
from tests.consumer.model.test_consume import append, results
from tests.s3 import client
from tests.support import ROOT
from tests.test_checkpoints import ARRAYS, META, assert_is_the_sample
from tests.transport.support import assert_as_offline, published, until, where


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.long)])
def place(request, tmp_path):
    if request.param == "s3":
        return f"s3://{request.getfixturevalue('bucket')}/some/prefix"
    (tmp_path / "shared").mkdir()
    return str(tmp_path / "shared")


def owner(place, *positions, **options):
    taken = SharedCheckpoints(open_store(place), **options)
    taken.latest()
    taken.take_over()
    for position in positions:
        taken.save({"position": position}, {})
    return taken


def saved(place):
    return sorted(name for name in open_store(place).names() if ".checkpoint" in name)


def traces(store, text):
    found = 0
    for name in store.names():
        with suppress(FileNotFoundError), store.open(name) as (file, size):
            found += text in file.read(size)
    return found


def test_what_one_machine_saves_another_loads_and_two_are_kept(place):
    first = owner(place, 1, 2, 3)
    first.save(META, ARRAYS)
    assert_is_the_sample(*load(place))
    assert len(saved(place)) == 2
    table = np.arange(5_000_000)  # several parts on S3
    owner(place).save({}, {"table": table})
    np.testing.assert_array_equal(load(place)[1]["table"], table)
    assert len(open_store(place).names()) == 4


def test_a_late_checkpoint_is_never_loaded_and_is_deleted_by_whoever_lives(place):
    late, store = owner(place, 1), open_store(place)
    (first,) = saved(place)
    owner(place)
    with pytest.raises(Superseded, match="has taken over"):
        late.save({"position": 2}, {})
    assert saved(place) == [first]

    for _ in range(2):  # it dies before it can look, and so may its successor
        store.write(first.replace("1.checkpoint", "9.checkpoint"), encoded({"position": 9}, {}))
        assert load(place)[0] == {"position": 1}
        last = owner(place)
        assert saved(place) == [first]
    store.write(first.replace("1.checkpoint", "9.checkpoint"), encoded({"position": 9}, {}))
    last.tidy()
    assert saved(place) == [first]


def test_a_damaged_checkpoint_falls_back_aloud_and_never_replaces_the_sound_one(place):
    said, store = [], open_store(place)
    owner(place, 1, 2)
    store.write(saved(place)[1], [b"damaged"])
    owner(place, 3, warn=said.append)
    assert "damaged" in said[0]
    assert [store.checkpoint(name)[0]["position"] for name in saved(place)] == [1, 3]
    for name in saved(place):
        store.write(name, [])
    with pytest.raises(Damaged, match="remove it to start again"):
        owner(place)


def test_a_run_moves_in_from_a_locked_folder_and_cannot_be_mistaken_for_one(tmp_path):
    with CheckpointFolder(tmp_path) as folder:
        folder.save({"position": 1}, {})
    (tmp_path / "notes.txt").write_text("not ours")
    moved = owner(tmp_path)
    assert load(tmp_path)[0] == {"position": 1}
    moved.save({"position": 2}, {}, keep_previous=False)
    assert len(saved(tmp_path)) == 1 and (tmp_path / "notes.txt").exists()
    with pytest.raises(HitstreamError, match="--checkpoints"):
        CheckpointFolder(tmp_path)


def test_a_shared_place_of_version_1_opens(tmp_path):
    """Its second term has only inherited, and the first has left a late checkpoint."""
    shutil.copytree(ROOT / "tests/stored/shared-checkpoints-1", tmp_path / "place")
    assert load(tmp_path / "place")[0] == {"position": 2}


class InTurns(Folder):
    """Each call waits for its turn, so that a test decides how processes interleave."""

    def __init__(self, path):
        super().__init__(path)
        self.go, self.waits, self.is_over = threading.Semaphore(0), threading.Semaphore(0), False

    def __getattribute__(self, name):
        if name in ("names", "open", "write", "delete"):
            self.waits.release()
            self.go.acquire()
        return super().__getattribute__(name)

    def _sync(self):
        pass

    def step(self):
        if not self.is_over:
            self.go.release()
            self.waits.acquire()


@pytest.mark.long
@example([(0, 9), (1, 6), (0, 30), (1, 4)])  # one is held up in taking over while the other replaces all
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 9)), max_size=25))
def test_however_three_processes_interleave_progress_is_never_lost_and_one_remains(tmp_path_factory, turns):
    path, endings, confirmed = tmp_path_factory.mktemp("turns"), [], {0}
    owner(path, 0)

    def work(store):
        try:
            own = SharedCheckpoints(store)
            position = own.latest()[0]["position"]
            own.take_over()
            for step in range(1, 4):
                own.save({"position": position + step}, {}, keep_previous=step == 1)
                confirmed.add(position + step)
            endings.append(None)
        except Exception as error:
            endings.append(type(error))
        store.is_over = True
        store.waits.release()

    stores = [InTurns(path) for _ in range(3)]
    for store in stores:
        threading.Thread(target=work, args=[store], daemon=True).start()
        store.waits.acquire()
    for who, steps in turns:
        for _ in range(steps):
            stores[who].step()
            assert load(path)  # any of them may die here
    while not all(store.is_over for store in stores):
        for store in stores:
            store.step()
    assert None in endings and set(endings) <= {None, Superseded}
    assert load(path)[0]["position"] in confirmed - {0}


@pytest.mark.long
def test_an_erasure_reaches_old_versions_and_unfinished_uploads(bucket):
    place, s3 = f"s3://{bucket}/model", client()
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    first = owner(place, "erased-user", "erased-user", "erased-user")
    unfinished = {"Bucket": bucket, "Key": f"model/{saved(place)[-1].replace('3.check', '4.check')}"}
    upload = s3.create_multipart_upload(**unfinished)["UploadId"]
    s3.upload_part(**unfinished, UploadId=upload, PartNumber=1, Body=b"erased-user")
    assert len(saved(place)) == 3
    first.save({}, {}, keep_previous=False)
    versions = s3.list_object_versions(Bucket=bucket)["Versions"]
    bodies = [
        s3.get_object(Bucket=bucket, Key=v["Key"], VersionId=v["VersionId"])["Body"].read() for v in versions
    ]
    assert len(bodies) == 3 and not any(b"erased-user" in body for body in bodies)
    assert not s3.list_multipart_uploads(Bucket=bucket).get("Uploads")


@pytest.mark.long
def test_a_wrong_bucket_or_secret_is_refused_and_an_outage_loses_nothing(bucket, monkeypatch):
    place = f"s3://{bucket}"
    own = owner(place, 1)
    with pytest.raises(HitstreamError, match="NoSuchBucket"):
        check_place(f"{place}-not")
    with monkeypatch.context() as wrong, pytest.raises(HitstreamError, match="Signature") as refused:
        wrong.setenv("AWS_SECRET_ACCESS_KEY", "another-made-up-secret")
        check_place(place)
    assert "made-up-secret" not in str(refused.value) and refused.type is not Unreachable
    with socket.socket() as deaf, monkeypatch.context() as away:
        deaf.bind(("127.0.0.1", 0))
        away.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        away.setattr(own, "_store", open_store(place))
        with pytest.raises(Unreachable):
            check_place(place)
        with pytest.raises(NotSaved, match="intact"):
            own.save({"position": 2}, {}, keep_previous=False)
    assert load(place)[0] == {"position": 1}


def test_a_folder_that_is_not_there_or_another_scheme_is_refused(tmp_path):
    for wrong, said in {str(tmp_path / "unmounted"): "Mount it", "gs://bucket": "AWS_ENDPOINT_URL"}.items():
        with pytest.raises(HitstreamError, match=said):
            check_place(wrong)


@pytest.mark.long
def test_a_consumer_takes_over_from_a_suspended_one_whose_late_work_undoes_no_erasure(
    place, kafka_run, log, processes
):
    run, command = kafka_run, ["consume", "raisgd", "--checkpoints", place, "--checkpoint-every=0.2"]
    events = [event for block in log.stream() for event in block]
    events[5] = hitstream.Event("to-be-erased", "i1", events[5].time)
    log = read_log(events)
    append(run, log, 0, 700)
    stream = until(lambda: read_tail(run)).stream  # Kafka confirms a commit before readers can see it
    store = open_store(place, stream, "consume", "raisgd", "1-of-1")
    first = processes.start(*command, *where(run))
    until(lambda: traces(store, b"to-be-erased") and len(results(run)) == 700, 300)
    other = processes.start("consume", "raisgd,factors=8", *command[2:], *where(run))
    assert other.wait(120) == 1 and "left untouched" in other.said()
    append(run, log, 700, 800)
    until(lambda: load(store.path)[0]["position"]["next_seq"] == 800)

    first.send_signal(signal.SIGSTOP)
    append(run, log, 800, 900)
    notify(run, [Notice("erase", "to-be-erased")])
    second = processes.start(*command, *where(run))
    until(lambda: "resumes at event 800" in second.said() and not traces(store, b"to-be-erased"))
    first.send_signal(signal.SIGCONT)
    assert first.wait(120) == 1 and "has taken over" in first.said()
    append(run, log, 900, len(log))
    assert second.wait(120) == 0, second.said()
    assert not traces(store, b"to-be-erased") and not collect(run).problems()
    whole = read_log([*events[:900], Notice("erase", "to-be-erased"), *events[900:]])
    assert_as_offline(published(run), whole, ["raisgd"])
    assert hitstream.load(store.path).recommend(Query("u0"), 1)
