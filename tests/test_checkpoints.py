import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from hitstream.checkpoints import LATEST, PREVIOUS, CheckpointFolder, Damaged, NotSaved, load, save
from hitstream.errors import HitstreamError
from tests.support import ROOT

META = {"position": 7, "clock": float("-inf"), "generator": 2**100, "name": "zoë"}
FIELDS = [("item", "<i4"), ("flag", "u1"), ("weights", "<f8", (2, 3)), ("last", "<i2")]
ARRAYS = {
    "factors": np.arange(12, dtype="<f4").reshape(3, 4),
    "strided": np.arange(12, dtype="<i8").reshape(3, 4).T[::2],
    "empty": np.zeros((0, 5), "<i4"),
    "scalar": np.array(3.5),
    "text": np.array(["a", "zoë"]),
    "packed": np.ones(3, FIELDS),
    "aligned": np.ones(3, np.dtype(FIELDS, align=True)),
}


def assert_is_the_sample(meta, arrays):
    assert meta == META
    assert list(arrays) == list(ARRAYS)
    for name, expected in ARRAYS.items():
        np.testing.assert_array_equal(arrays[name], expected, strict=True)
        assert arrays[name].dtype.isalignedstruct == expected.dtype.isalignedstruct
        assert arrays[name].flags.writeable and arrays[name].flags.owndata


def filled(path, *positions, **options):
    folder = CheckpointFolder(path, **options)
    for position in positions:
        folder.save({"position": position}, {"table": np.full(100, position)})
    return folder


def test_what_is_saved_comes_back_writable(tmp_path):
    save(tmp_path / "state", META, ARRAYS)
    assert_is_the_sample(*load(tmp_path / "state"))


def test_version_1_still_opens():
    assert_is_the_sample(*load(ROOT / "tests/stored/format-1.checkpoint"))


def test_every_changed_byte_and_every_truncation_is_noticed(tmp_path):
    path = tmp_path / "state"
    save(path, META, {"factors": ARRAYS["factors"]})
    whole = path.read_bytes()
    for at in range(len(whole)):
        for broken in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :]):
            path.write_bytes(broken)
            with pytest.raises(Damaged):
                load(path)


def test_neither_saving_nor_loading_copies_an_array(tmp_path):
    table = np.arange(4_000_000)
    tracemalloc.start()
    save(tmp_path / "state", {}, {"table": table})
    saving = tracemalloc.get_traced_memory()[1]
    _, arrays = load(tmp_path / "state")
    loading = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert saving < 0.1 * table.nbytes and loading < 1.1 * table.nbytes
    assert np.array_equal(arrays["table"], table)


def test_python_objects_are_refused(tmp_path):
    with pytest.raises(HitstreamError, match="'ids' holds Python objects"):
        save(tmp_path / "state", {}, {"ids": np.array([{}])})
    assert not list(tmp_path.iterdir())


def test_a_later_format_is_refused_not_passed_over(tmp_path, monkeypatch):
    with filled(tmp_path, 1) as folder:
        with monkeypatch.context() as later:
            later.setattr("hitstream.checkpoints.format.VERSION", 2)
            folder.save({}, {})
        with pytest.raises(HitstreamError, match="Upgrade"):
            folder.latest()


def test_a_damaged_checkpoint_falls_back_aloud_and_never_replaces_the_sound_one(tmp_path):
    said = []
    with filled(tmp_path, 1, 2, 3, warn=said.append) as folder:
        assert folder.latest()[0] == {"position": 3} and not said
        (tmp_path / LATEST).write_bytes((tmp_path / LATEST).read_bytes()[:-20])
        assert folder.latest()[0] == {"position": 2}
        assert "damaged" in said[0] and PREVIOUS in said[0]
        folder.save({"position": 4}, {})
        assert [load(tmp_path / name)[0]["position"] for name in (PREVIOUS, LATEST)] == [2, 4]


def test_a_folder_of_damaged_checkpoints_is_not_taken_for_a_new_one(tmp_path):
    with filled(tmp_path) as folder:
        assert folder.latest() is None
        (tmp_path / LATEST).write_bytes(b"")
        with pytest.raises(Damaged, match="remove it to start again"):
            folder.latest()


def test_a_folder_has_one_writer_and_any_number_of_readers(tmp_path):
    script = "import sys, hitstream.checkpoints as c; c.CheckpointFolder(sys.argv[1])"
    command = [sys.executable, "-c", script, tmp_path]
    with filled(tmp_path, 1):
        assert "Another process is using" in subprocess.run(command, capture_output=True, text=True).stderr
        assert load(tmp_path)[0] == {"position": 1}
    subprocess.run(command, check=True)


def test_a_write_that_the_disk_refuses_loses_nothing(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with filled(tmp_path, 1, 2) as folder:
        before = {path: path.read_bytes() for path in tmp_path.iterdir()}
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
        try:
            with pytest.raises(NotSaved, match="intact"):
                folder.save({}, {"table": np.zeros(10_000)}, keep_previous=False)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_after_an_erasure_no_file_holds_the_user(tmp_path):
    with CheckpointFolder(tmp_path) as folder:
        for _ in range(2):
            folder.save({"users": ["ann", "erased-user"]}, {})
        folder.save({"users": ["ann"]}, {}, keep_previous=False)
        assert folder.latest()[0] == {"users": ["ann"]}
    assert not any(b"erased-user" in path.read_bytes() for path in tmp_path.iterdir())
