"""`jobs/predict.py` on two simulated nodes of one CPU, and on a private Ray."""

import shlex
import signal
import sys
import tempfile
from contextlib import ExitStack, suppress

import psutil
import pyarrow as pa
import pytest
from pyarrow import parquet

from support.batches import as_text, assert_same, dated_frame, dated_run, predicted
from support.commands import REPOSITORY, finish, on_a_private_disk, run, start, wait_until
from support.s3_server import s3_server
from support.simulated_cluster import simulated_cluster

pytestmark = [pytest.mark.ray, pytest.mark.slow]

JOB = [sys.executable, REPOSITORY / "jobs/predict.py"]
# A node's process that has died refuses each check at once.
QUICK_CHECKS = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return dated_run(tmp_path_factory.mktemp("dated"), "danet", positive="churned")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Only the head may use the S3 server. `s3` is None if there is none."""
    with ExitStack() as stack:
        cluster, variables = stack.enter_context(simulated_cluster()), {}
        cluster.s3 = None
        with suppress(pytest.skip.Exception):
            variables, cluster.s3 = stack.enter_context(s3_server(tmp_path_factory.mktemp("s3")))
        cluster.add(1, include_dashboard=True, env_vars=variables, _system_config=QUICK_CHECKS)
        cluster.worker = cluster.add(1, env_vars=variables | {"AWS_SECRET_ACCESS_KEY": "mistyped"})
        yield cluster


def parts_in(folder):
    return list(folder.glob("part-*.parquet"))


def caught_scoring(node=""):
    """Suspend a worker of the node while it scores a block. The job cannot end without that."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if is_scoring(process) and f"--node_id={node}" in " ".join(process.parent().cmdline()):
                process.suspend()
                wait_until(lambda p=process: p.status() == psutil.STATUS_STOPPED)
                if is_scoring(process):
                    return process
                process.resume()
    return None


def is_scoring(process):
    """Ray puts a worker's current task in the title of its process."""
    return "ray::MapBatches(_score)" in " ".join(process.cmdline())


def test_a_submitted_job_reads_and_writes_s3_that_one_node_may_not(cluster, model, capfd, tmp_path):
    if cluster.s3 is None:
        pytest.skip("needs SeaweedFS's `weed` on PATH")
    table = pa.table(dated_frame(900, 1).replace({"s3": "new"}))
    parquet.write_to_dataset(table, tmp_path / "rows", ["shop"])
    parquet.write_to_dataset(table, "bucket/rows", ["shop"], filesystem=cluster.s3)
    flags = ["--id", "id", "--threshold", 0.3]
    wanted, (notice,) = predicted(capfd, tmp_path, model, tmp_path / "rows", *flags)
    job = [*JOB, model, "s3://bucket/rows", "--out", "s3://bucket/out", "--part-rows", 100, *flags]
    submit = ["ray", "job", "submit", "--address", cluster.job_server, "--"]
    printed = run([*submit, *job], cluster.environment).stdout
    assert_same(parquet.read_table("bucket/out", filesystem=cluster.s3), wanted)
    assert cluster.s3.get_file_info("bucket/out/_SUCCESS").is_file
    assert printed.count(notice) == 1


def test_a_table_that_no_worker_can_see_gets_one_message(cluster, model, tmp_path):
    dated_frame(50).to_parquet(tmp_path / "new.parquet")
    with tempfile.TemporaryDirectory(prefix="h", dir="/tmp") as hidden:
        job = [*JOB, model, f"{hidden}/new.parquet", "--out", f"{hidden}/out"]
        job = shlex.join(map(str, [*job, "--address", cluster.address]))
        steps = [f"cp {tmp_path}/new.parquet {hidden}", f"! {job}"]
        printed = on_a_private_disk(hidden, "20m", steps, cluster.environment)
    assert printed.stderr.count("\n") == 2, printed.stderr
    assert "\nNo worker can read new.parquet." in printed.stderr


def test_no_row_is_lost_with_the_driver_a_worker_or_a_node(cluster, model, capfd, tmp_path):
    """It ends the second node, so it is the cluster's last test."""
    table, out = tmp_path / "new.parquet", tmp_path / "out"
    as_text(dated_frame(4000, 1)).to_parquet(table)
    flags = ["--id", "id", "--explain", 2]
    job = [*JOB, model, table, "--out", out, "--part-rows", 100, "--address", cluster.address]

    with start([*job, *flags], cluster.environment) as process:
        wait_until(lambda: parts_in(out), process)
        worker = wait_until(caught_scoring, process)
        process.kill()
        finish(process, -signal.SIGKILL)
        worker.kill()
    kept = {part: part.stat().st_mtime_ns for part in parts_in(out)}

    with start([*job, *flags], cluster.environment) as process:
        wait_until(lambda: len(parts_in(out)) > len(kept), process)
        worker = wait_until(caught_scoring, process)
        assert len(parts_in(out)) < 40
        worker.kill()
        wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
        wait_until(lambda: caught_scoring(cluster.worker.partition("/")[2]), process)
        assert not (out / "_SUCCESS").exists()
        cluster.kill(cluster.worker)
        printed = finish(process)

    assert f"An earlier job wrote {len(kept)} of them." in printed.stderr
    assert {part: part.stat().st_mtime_ns for part in kept} == kept
    assert (out / "_SUCCESS").exists()
    assert_same(parquet.read_table(out), predicted(capfd, tmp_path, model, table, *flags)[0])


def test_a_private_ray_scores_a_table_whose_notation_shows_late(
    model, environment, capfd, tmp_path
):
    frame, table = as_text(dated_frame(400, 1)), tmp_path / "new.parquet"
    frame.loc[:150, "price"] = None
    frame.to_parquet(table)
    job = [*JOB, model, table, "--out", "out", "--part-rows", 100, "--workers", 1]
    printed = run(job, environment, cwd=tmp_path)
    assert_same(parquet.read_table(tmp_path / "out"), predicted(capfd, tmp_path, model, table)[0])
    said = [line for line in printed.stderr.splitlines() if "parts are scored" not in line]
    assert said == ["Scoring new.parquet: 400 rows in 4 parts.", "The predictions are in out"]
