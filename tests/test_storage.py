"""Folders on Windows and in object stores, as far as they can be tested without either."""

import socket
import threading
import time
from pathlib import PureWindowsPath
from types import SimpleNamespace

import pyarrow as pa
import pytest
from pyarrow import fs

from danetune import storage
from danetune.bundles import prediction_writer
from danetune.bundles.writing import require_room
from danetune.cluster import scratch
from danetune.errors import InputError, RunError
from danetune.runs import locks
from danetune.storage import Folder
from support.runs import command


class WindowsPath(PureWindowsPath):
    def expanduser(self):
        return self

    def absolute(self):
        return WindowsPath(r"C:\Users\me") / self


def test_a_folder_on_windows_has_a_parent(monkeypatch):
    monkeypatch.setattr(storage, "Path", WindowsPath)
    bundle = Folder.at(r"runs\churn\models\danet")
    assert bundle.parent.parent.path == "C:/Users/me/runs/churn"


def test_predictions_from_windows_get_the_key_that_was_named(tmp_path, monkeypatch):
    (tmp_path / "bucket/scores").mkdir(parents=True)
    store = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    monkeypatch.setattr(storage, "open_uri", lambda uri: (store, uri.removeprefix("s3://")))
    monkeypatch.setattr(prediction_writer, "Path", WindowsPath)
    tables = iter([pa.table({"prediction": [1]})])
    prediction_writer.write_predictions(tables, "s3://bucket/scores/a.csv", source="s3://bucket/a")
    assert (tmp_path / "bucket/scores/a.csv").read_text().split() == ['"prediction"', "1"]


def test_the_scratch_folder_on_windows_stays_in_a_long_temporary_folder(tmp_path, monkeypatch):
    (long := tmp_path / ("long" * 30)).mkdir()
    monkeypatch.setenv("RAY_TMPDIR", str(long))
    monkeypatch.setattr(scratch, "sys", SimpleNamespace(platform="win32"))
    with scratch.scratch_folder() as folder:
        assert folder.parent == long


def test_a_store_without_atomic_writes_is_refused_before_it_is_contacted(line, capfd):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        uri = f"abfs://account@127.0.0.1:{port}/box/run?credential_kind=anonymous&enable_tls=false"
        printed = command(capfd, "tune", line, "--target", "y", "--out", uri)
        assert printed.status == 2
        assert "empty files on abfs://. Write to a disk or to s3://" in printed.err
        for write in (require_room, lambda folder: folder.write("run.json", b"{}")):
            with pytest.raises(InputError, match="empty files on abfs://"):
                write(Folder.at(uri))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1.0)
    (tmp_path / "run").mkdir()
    return Folder("s3://run", fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()), "run")


def test_a_claim_on_a_slow_link_leaves_one_writer(bucket, monkeypatch):
    """The slow one finds the lease free. Before its write lands, the other takes the lease."""
    fast, slow = locks._Lease(bucket), locks._Lease(bucket)
    write = slow._write

    def late_write():
        fast.acquire()
        fast.renew()
        write()

    monkeypatch.setattr(slow, "_write", late_write)
    slow.acquire()
    with pytest.raises(RunError, match="has taken over"):
        fast.check()


def test_a_slow_renewal_does_not_undo_a_loss_that_another_thread_has_seen(bucket, monkeypatch):
    lease = locks._Lease(bucket)
    lease.acquire()
    read, checker = lease._read, threading.Thread(target=lease.renew)

    def slow_read():
        monkeypatch.setattr(lease, "_read", read)
        own = read()
        bucket.write(locks.LOCK, b"another holder")
        checker.start()
        checker.join(0.3)
        seen.append(lease.lost)
        return own

    seen = []
    monkeypatch.setattr(lease, "_read", slow_read)
    lease.renew()
    checker.join()
    assert (seen[0], lease.lost) != (True, False)


def test_of_two_prompt_claims_the_later_wins(bucket, monkeypatch):
    first, second = locks._Lease(bucket), locks._Lease(bucket)
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: second._write())
    monkeypatch.setattr(locks, "time", clock)
    with pytest.raises(locks.BusyError):
        first.acquire()
    second.check()
