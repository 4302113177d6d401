"""Whole commands on a Ray that danetune starts itself."""

import ipaddress
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import danetune
from danetune.runs.journal import Journal
from danetune.storage import Folder
from support.commands import (
    DANETUNE,
    WITH_TOYS,
    diary_of,
    finish,
    on_a_private_disk,
    rows_of,
    run,
    start,
    status_of,
    toy_flags,
    wait_until,
)
from support.tracker_logs import IGNORE_MLFLOW_WARNING, in_mlflow, in_tensorboard

pytestmark = pytest.mark.ray


def addresses(processes):
    ips = set()
    for process in processes:
        with suppress(psutil.Error):
            for connection in process.net_connections():
                ips |= {end.ip for end in (connection.laddr, connection.raddr) if end}
    return {ipaddress.ip_address(ip.removeprefix("::ffff:")) for ip in ips}


@IGNORE_MLFLOW_WARNING
def test_embedded_ray_stays_on_loopback_and_leaves_nothing(tmp_path, line, environment):
    home, temporary, here = tmp_path / "home", tmp_path / ("long" * 30), tmp_path / "here"
    for folder in (home, temporary, here):
        folder.mkdir()
    # Drop the variables with which the tests keep Ray offline: the product must set them itself.
    bare = {k: v for k, v in environment.items() if not k.startswith("RAY_")}
    bare |= {"HOME": str(home), "TMPDIR": str(temporary)}
    diary, one_core = tmp_path / "diary", {min(os.sched_getaffinity(0))}
    flags = toy_flags(line, tmp_path / "run", sleep=0.1, diary=diary)
    command = [*WITH_TOYS, *flags, "--trials", 3, "--log-to", "tensorboard,mlflow"]
    with start(command, bare, cwd=here, preexec_fn=lambda: os.sched_setaffinity(0, one_core)) as p:
        wait_until(lambda: diary_of(diary), p)
        children = psutil.Process(p.pid).children(recursive=True)
        used = addresses([psutil.Process(p.pid), *children])
        server = next(child for child in children if child.name() == "gcs_server").environ()
        quiet_home = (Path(server["HOME"]) / "ray_bootstrap_config.yaml").exists()
        printed = finish(p)

    assert used
    assert all(address.is_loopback for address in used)
    assert quiet_home
    assert server["RAY_USAGE_STATS_REPORT_URL"] == "disabled"
    assert not [c for c in psutil.wait_procs(children, 5)[1] if c.status() != psutil.STATUS_ZOMBIE]
    assert not Path(server["HOME"]).exists()
    assert [list(folder.iterdir()) for folder in (home, temporary, here)] == [[], [], []]

    assert "with 1 CPU and 0 GPUs" in printed.stdout
    assert printed.stderr == ""
    assert "Started a local Ray" in (tmp_path / "run/ray.log").read_text()
    starts = diary_of(diary, "start")
    assert len(starts) == 3
    assert len({entry["pid"] for entry in starts}) == 1, "the actor was not reused"
    assert {(e["threads"], e["OMP_NUM_THREADS"], e["copied"]) for e in starts} == {(1, "1", False)}

    _, logged = in_mlflow(tmp_path / "run/mlflow.db")
    trials = danetune.Run(tmp_path / "run").trials
    assert len(trials) == len(logged) == 3
    for trial in trials.itertuples():
        name = f"line-toy-{trial.trial}"
        params, scalars = in_tensorboard(tmp_path / "run/tensorboard" / name)
        assert params["status"] == logged[name].data.params["status"] == trial.status
        assert logged[name].data.metrics["valid"] == trial.valid
        assert scalars["valid"][0][1] == pytest.approx(trial.valid)


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def a_worker_is_starting(driver):
    """A worker has this command line from when Python loads its script until it has connected."""
    scripts = set()
    for process in driver.children(recursive=True):
        with suppress(psutil.Error):
            scripts |= {Path(argument).name for argument in process.cmdline()[1:2]}
    return "default_worker.py" in scripts and "die_with_parent.py" not in scripts


@pytest.mark.parametrize("moment", ["a worker starts", "a fit runs"])
def test_no_process_outlives_a_killed_driver(moment, tmp_path, line, environment):
    diary = tmp_path / "diary"
    flags = toy_flags(line, tmp_path / "run", fault="stuck", sleep=0, diary=diary)
    with start([*WITH_TOYS, *flags, "--trials", 1], environment) as process:
        driver = psutil.Process(process.pid)
        if moment == "a fit runs":
            wait_until(lambda: diary_of(diary, "start"), process)
        else:
            wait_until(lambda: a_worker_is_starting(driver), process)
        descendants = driver.children(recursive=True)
        process.kill()
        deadline = time.monotonic() + 2
        while any(map(is_running, descendants)) and time.monotonic() < deadline:
            time.sleep(0.05)
        survivors = [str(child) for child in descendants if is_running(child)]
        for child in descendants:
            with suppress(psutil.NoSuchProcess):
                child.kill()
    assert len(descendants) >= 5, "expected the GCS, the raylet, two agents and a worker"
    assert survivors == []


def test_embedded_ray_respects_a_containers_limits(tmp_path, environment):
    (script := tmp_path / "capacity.py").write_text("""
from danetune.cluster.monitor import ClusterMonitor
from danetune.cluster.scratch import scratch_folder
from danetune.cluster.ray_init import connect
with scratch_folder() as scratch, connect(None, scratch) as embedded:
    (node,) = ClusterMonitor(embedded).capacity().nodes
    print(node.cpus, node.memory)
""")
    limits = {
        "cpu.max": "100000 100000",
        "memory.max": 2**31,
        "memory.current": 0,
        "memory.stat": "inactive_file 0\nactive_file 0\n",
    }
    steps = [f"printf '{value}' > /sys/fs/cgroup/{name}" for name, value in limits.items()]
    steps.append(f"{sys.executable} {script}")
    cpus, memory = on_a_private_disk("/sys/fs/cgroup", "1m", steps, environment).stdout.split()
    assert float(cpus) == 1
    assert 0 < float(memory) <= 2**31


@pytest.mark.slow
def test_real_families_tune_twice_from_python_and_repeat_exactly(tmp_path, environment):
    script = """
import danetune, ray, sklearn.datasets
frame = sklearn.datasets.load_wine(as_frame=True).frame
frame["cellar"] = ["north", None, "south"] * 59 + ["east"]
settings = dict(target="target", trials=6, folds=2, max_concurrent=1, seed=3, quiet=True)
settings["set"] = {"danet.epochs": 2, "tabm.epochs": 4, "catboost.rounds": 30, "kernel.batches": 5}
first = danetune.tune(frame, out="first", **settings)
assert not ray.is_initialized()
ray.init(include_dashboard=False, log_to_driver=False)
danetune.tune(frame, out="second", **settings)
assert ray.get(ray.remote(lambda: "still up").remote()) == "still up"
assert (first.load("xgboost").predict(frame) == frame["target"]).mean() > 0.9

import pandas, sklearn.metrics
valid = frame.iloc[pandas.read_parquet("first/scored.parquet").query("split == 'valid'").row]
for trial in pandas.read_csv("first/trials.csv").itertuples():
    again = first.refit(trial.trial, table=frame).predict_proba(valid)
    assert abs(sklearn.metrics.log_loss(valid["target"], again) - trial.valid) < 1e-5
"""
    assert run([sys.executable, "-c", script], environment, cwd=tmp_path).stdout == ""
    first, second = (
        [row | {"seconds": "", "node": ""} for row in rows_of(tmp_path / name / "trials.csv")]
        for name in ("first", "second")
    )
    assert first == second
    families = {"danet", "xgboost", "catboost", "lightgbm", "tabm", "kernel"}
    assert {row["family"] for row in first} == families
    runs = [Journal(Folder.at(tmp_path / name)).fits.values() for name in ("first", "second")]
    all_fits = [[(fit.kind, fit.status, fit.valid) for fit in fits] for fits in runs]
    assert all_fits[0] == all_fits[1]
    assert {kind for kind, _, _ in all_fits[0]} == {"search", "fold", "student", "refit"}
    assert {status for _, status, _ in all_fits[0]} == {"complete"}
    assert {row["status"] for row in first} == {"complete"}
    listed = [row["model"] for row in rows_of(tmp_path / "first/leaderboard.csv")]
    assert set(listed) - {"ensemble", "constant"} == families
    shipped = {path.name for path in (tmp_path / "first/models").iterdir()}
    assert shipped == {"best", *families} - {"kernel"}
    refused = run([*DANETUNE, "resume", tmp_path / "first"], environment, status=2)
    assert "only Python can resume it" in refused.stderr


@pytest.mark.slow
def test_the_budget_ends_a_fit_that_is_stuck_and_its_last_model_counts(
    tmp_path, line, environment, toys
):
    # Left alone, the fit would sleep for ten minutes, which is more than a test waits.
    flags = toy_flags(line, tmp_path / "run", fault="stuck", sleep=0.1)
    run([*WITH_TOYS, *flags, "--budget", "30s", "--trials", 1], environment)
    (trial,) = rows_of(tmp_path / "run/trials.csv")
    assert (trial["status"], trial["cause"]) == ("stopped", "budget")
    assert status_of(tmp_path / "run") == "finished"
    assert danetune.load(tmp_path / "run").predict(line).std() > 0


def test_ctrl_c_leaves_a_usable_run(tmp_path, line, environment, toys):
    out = tmp_path / "run"
    flags = toy_flags(line, out, sleep=0.2, units=45)
    with start([*WITH_TOYS, *flags, "--trials", 50], environment, process_group=0) as process:
        wait_until(lambda: (out / "models/best/manifest.json").exists(), process)
        # A terminal sends Ctrl-C to the whole group.
        os.killpg(process.pid, signal.SIGINT)
        printed = finish(process)
    assert f"danetune resume {out}" in printed.stdout
    assert status_of(out) == "stopped"
    assert rows_of(out / "leaderboard.csv")[0]["model"] == "toy"
    assert "failed" not in {row["status"] for row in rows_of(out / "trials.csv")}
    assert len(danetune.load(out / "models/best").predict(line)) == 200
