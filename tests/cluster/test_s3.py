"""A run whose table and folder are both in an object store."""

import csv
import signal
import sys

import pytest

from danetune.errors import RunError
from danetune.runs import locks
from danetune.runs.journal import Journal
from danetune.storage import Folder
from support.commands import (
    WITH_TOYS,
    as_parquet,
    finish,
    run,
    start,
    toy_flags,
    wait_until,
)
from support.s3_server import s3_server
from support.simulated_cluster import simulated_cluster


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with s3_server(tmp_path_factory.mktemp("s3")) as (variables, client):
            yield variables, Folder("s3://bucket", client, "bucket")


@pytest.mark.ray
@pytest.mark.slow
def test_a_run_on_s3_is_killed_resumed_and_used(s3, line, environment):
    variables, bucket = s3
    environment, out = environment | variables, bucket / "run"
    bucket.write("line.csv", line.read_bytes())
    bucket.write("line.parquet", as_parquet(line).read_bytes())
    command = [*WITH_TOYS, *toy_flags("s3://bucket/line.parquet", out.location, sleep=0.15)]
    with start([*command, "--trials", 1000], environment) as process:
        wait_until(lambda: sum("end" in name for name in (out / "records").names()) >= 3, process)
        refused = run([*WITH_TOYS, "resume", out.location], environment, status=2)
        assert "Another process is writing" in refused.stderr
        process.kill()
        finish(process, -signal.SIGKILL)
    before = Journal(out).fits
    assert not all(fit.ended for fit in before.values())

    run([*WITH_TOYS, "resume", out.location, "--trials", len(before) + 2], environment)
    after = Journal(out).fits
    assert all(after[number] == fit for number, fit in before.items() if fit.ended)
    trials = list(csv.DictReader(out.read("trials.csv").decode().splitlines()))
    assert [int(row["trial"]) for row in trials] == list(range(len(before) + 2))
    assert len((out / "store").names()) == 3
    assert not out.has(locks.LOCK)

    scores = ["--out", "s3://bucket/scores.csv"]
    run([*WITH_TOYS, "predict", out.location, "s3://bucket/line.csv", *scores], environment)
    assert bucket.read("scores.csv").count(b"\n") == 201


def test_a_writer_whose_lease_was_taken_stops_writing(s3, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.5)
    folder = s3[1] / "taken"

    def refused():
        folder.write(locks.LOCK, b"another holder")
        try:
            check()
        except RunError as error:
            return str(error)

    with locks.sole_writer(folder) as check:
        check()
        assert "has taken over" in wait_until(refused)
    assert folder.read(locks.LOCK) == b"another holder"


def test_wrong_credentials_get_one_message(s3, line, environment):
    wrong = environment | s3[0] | {"AWS_SECRET_ACCESS_KEY": "mistyped"}
    printed = run([*WITH_TOYS, *toy_flags(line, "s3://bucket/refused")], wrong, status=1)
    assert printed.stderr.startswith("Cannot list the files in s3://bucket/refused")
    assert printed.stderr.count("\n") == 1


SHARING = """
import sys
import ray
from danetune.cluster.object_store import share
from danetune.cluster.ray_init import LOG, connect
from danetune.cluster.scratch import scratch_folder
from danetune.settings import TableSettings
from danetune.tables import rows
from danetune.tables.prepare import prepare

rows.LAZY_BYTES, rows.SHARD_BYTES = 0, 400
dataset = prepare(TableSettings(table="s3://bucket/private.parquet", target="y"), seed=0)
assert dataset.lazy and len(dataset.shards) > 20
with scratch_folder() as scratch, connect(sys.argv[1], scratch):
    assert ray.get(list(share(dataset, None).shards)) == [shard() for shard in dataset.shards]
    print((scratch / LOG).read_text())
"""


@pytest.mark.ray
@pytest.mark.slow
def test_the_driver_reads_the_shards_that_a_node_is_refused(s3, line):
    variables, bucket = s3
    bucket.write("private.parquet", as_parquet(line).read_bytes())
    with simulated_cluster() as cluster:
        cluster.add(1, env_vars=variables)
        cluster.add(1, env_vars=variables | {"AWS_SECRET_ACCESS_KEY": "mistyped"})
        command = [sys.executable, "-c", SHARING, cluster.address]
        log = run(command, cluster.environment | variables).stdout
    assert log.count("A node could not read private, so the driver reads it") == 1
    assert "ACCESS_DENIED" in log
