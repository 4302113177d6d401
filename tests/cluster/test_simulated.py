"""Whole commands on two nodes with two simulated GPUs each."""

import re
import shlex
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest

import danetune
from support.commands import (
    REPOSITORY,
    WITH_TOYS,
    as_parquet,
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
from support.simulated_cluster import simulated_cluster, with_path

pytestmark = [pytest.mark.ray, pytest.mark.slow]


@pytest.fixture(scope="module")
def cluster():
    with simulated_cluster() as cluster:
        cluster.nodes = {cluster.add(4, gpus=2, include_dashboard=True), cluster.add(4, gpus=2)}
        yield cluster


def on(cluster, *flags):
    return [*WITH_TOYS, *flags, "--address", cluster.address], cluster.environment


def submit(cluster, *command):
    """The job gets the package and the scripts as an upload."""
    with tempfile.TemporaryDirectory() as upload:
        for name in ("jobs", "platform", "search_spaces"):
            shutil.copytree(REPOSITORY / name, Path(upload, name))
        flags = ["--address", cluster.job_server, "--working-dir", upload, "--"]
        return run(["ray", "job", "submit", *flags, *command], cluster.environment).stdout


def test_four_quarters_share_a_gpu_and_each_is_told_its_own(cluster, tmp_path, line):
    out, diary = tmp_path / "run", tmp_path / "diary"
    flags = toy_flags(line, out, sleep=0.3, units=9000, diary=diary)
    with start(*on(cluster, *flags, "--trials", 8, "--gpus-per-trial", 0.25)) as process:
        wait_until(lambda: len(diary_of(diary, "start")) == 8, process)
        (tmp_path / "diary.enough").touch()
        finish(process)
    trials = rows_of(out / "trials.csv")
    assert {row["node"] for row in trials} == cluster.nodes
    assert {row["gpus"] for row in trials} == {"0.25"}
    # All eight had started before any was let go, so those on one GPU were on it at once.
    assert max(Counter((row["node"], row["device"]) for row in trials).values()) == 4
    told = {entry["seed"]: entry["CUDA_VISIBLE_DEVICES"] for entry in diary_of(diary, "start")}
    assert all(row["device"] == f"cuda:{told[int(row['seed'])]} (simulated)" for row in trials)


@pytest.mark.parametrize("fault", ["memory_if_small", "crash_if_small"])
def test_cpu_and_gpu_trials_run_side_by_side_and_memory_is_retried(fault, cluster, tmp_path, line):
    out, diary = tmp_path / "run", tmp_path / "diary"
    faults = {"toy.fault": fault, "cputoy.diary": diary}
    flags = toy_flags(line, out, "toy,cputoy", **faults, quality=0.6)
    run(*on(cluster, *flags, "--trials", 4, "--max-concurrent", 2))
    trials = rows_of(out / "trials.csv")
    assert [row["trial"] for row in trials] == ["0", "1", "2", "3"]
    assert {(row["family"], row["status"], row["gpus"], row["device"][:3]) for row in trials} == {
        ("toy", "complete", "0.5", "cud"),
        ("cputoy", "complete", "0.0", "cpu"),
    }
    assert {entry["CUDA_VISIBLE_DEVICES"] for entry in diary_of(diary, "start")} == {""}


def test_asha_stops_the_weak_and_failures_do_not_stop_the_search(cluster, tmp_path, line):
    out = tmp_path / "run"
    flags = toy_flags(as_parquet(line), out, fault="[none,raise,nan]")
    run(*on(cluster, *flags, "--trials", 30, "--max-concurrent", 1))
    trials = rows_of(out / "trials.csv")
    assert len(trials) == 30
    assert {(row["status"], row["cause"]) for row in trials} >= {
        ("complete", ""),
        ("stopped", "asha"),
        ("failed", "DivergedError: The fit's rmse is nan."),
    }
    best = min((row for row in trials if row["valid"]), key=lambda row: float(row["valid"]))
    assert rows_of(out / "leaderboard.csv")[0]["trial"] == best["trial"]
    assert len(list((out / "store").iterdir())) == 3


def test_a_run_whose_trials_all_fail_exits_1_with_the_cause(cluster, tmp_path, line):
    flags = toy_flags(line, tmp_path / "run", fault="raise", quality=0.6)
    printed = run(*on(cluster, *flags, "--max-concurrent", 1), status=1)
    assert printed.stderr.count("\n") == 1
    assert "ValueError: the toy broke" in printed.stderr
    assert status_of(tmp_path / "run") == "failed"
    assert "in misbehave" in (tmp_path / "run/ray.log").read_text()
    assert not list(tmp_path.glob("run/models/*"))


def test_the_start_names_a_node_that_differs_and_refuses_too_many_cpus(cluster, tmp_path, line):
    (older := tmp_path / "path/entmax-0.1.dist-info").mkdir(parents=True)
    (older / "METADATA").write_text("Name: entmax\nVersion: 0.1\n")
    command, environment = on(cluster, *toy_flags(line, tmp_path / "run"), "--cpus-per-trial", 5)
    printed = run(command, with_path(environment, older.parent), status=2)
    for node in cluster.nodes:
        assert f"Node {node} differs: entmax is" in printed.stdout
    assert "asks for 5 CPUs" in printed.stderr
    assert not (tmp_path / "run").exists()


def test_workers_need_none_of_the_drivers_files(cluster, tmp_path, line, toys):
    with tempfile.TemporaryDirectory(prefix="h", dir="/tmp") as hidden:
        command, environment = on(cluster, *toy_flags(f"{hidden}/line.csv", f"{hidden}/run"))
        tune = shlex.join(map(str, [*command, "--trials", 2]))
        steps = [f"cp {line} {hidden}", tune, f"cp -r {hidden}/run {tmp_path}"]
        on_a_private_disk(hidden, "50m", steps, environment | {"RAY_TMPDIR": hidden})
        assert not list(Path(hidden).iterdir())
    assert [row["status"] != "failed" for row in rows_of(tmp_path / "run/trials.csv")] == [True] * 2
    assert len(danetune.load(tmp_path / "run").predict(line)) == 200


def test_a_full_disk_is_named_and_the_run_goes_on_once_there_is_room(cluster, tmp_path, line):
    (disk := tmp_path / "disk").mkdir()
    flags = [*toy_flags(line, disk / "run", padding=300_000), "--trials", 6, "--max-concurrent", 1]
    commands = [on(cluster, *arguments)[0] for arguments in (flags, ["resume", disk / "run"])]
    tune, resume = (shlex.join(map(str, command)) for command in commands)
    steps = [
        f"! {tune}",
        f"mount -o remount,size=50m {disk}",
        resume,
        f"cp -r {disk}/run {tmp_path}",
    ]
    printed = on_a_private_disk(disk, "1m", steps, cluster.environment)
    assert printed.stderr.count("\n") == 1
    assert "No space left on device" in printed.stderr
    assert [row["trial"] for row in rows_of(tmp_path / "run/trials.csv")] == list("012345")


def test_a_submitted_sweep_gets_every_cell_from_both_nodes(cluster):
    grid = ["--depth", "2,4", "--width", "1,2", "--shortcut", "raw,none", "--seeds", "2"]
    table = ["sklearn:diabetes", "--target", "target", "--set", "danet.epochs=2", "--out", "cells"]
    printed = submit(cluster, "jobs/sweep.py", *table, *grid, "--cpus-per-trial", "4")
    # Ray deletes a job's working directory, so the run goes somewhere that lasts.
    out = Path(cluster.environment["HOME"]) / "danetune/cells"
    assert f"The run is in {out}" in printed
    assert "The cheapest cell within noise" in printed
    cells = rows_of(out / "sweep.csv")
    assert len({(c["depth"], c["width"], c["shortcut"], c["seed"]) for c in cells}) == 16
    assert {(cell["status"], cell["epochs"]) for cell in cells} == {("complete", "2")}
    assert all(cell["test"] and cell["best_epoch"] for cell in cells)
    # The most expensive start first.
    assert int(cells[0]["flops"]) > int(cells[-1]["flops"])
    assert [(c["depth"], c["width"], c["shortcut"]) for c in (cells[0], cells[-1])] == [
        ("4", "2", "raw"),
        ("2", "1", "none"),
    ]
    assert {row["node"] for row in rows_of(out / "trials.csv")} == cluster.nodes


def test_ray_job_stop_leaves_a_usable_run(cluster, tmp_path, line, toys):
    out, jobs = tmp_path / "run", ["--address", cluster.job_server]
    command = [*WITH_TOYS, *toy_flags(line, out, sleep=0.2, units=45), "--max-concurrent", 1]
    submitted = ["ray", "job", "submit", *jobs, "--no-wait", "--submission-id", "night", "--"]
    run([*submitted, *command], cluster.environment)
    wait_until((out / "models/best/manifest.json").exists)
    run(["ray", "job", "stop", *jobs, "night"], cluster.environment)
    assert status_of(out) == "stopped"
    assert rows_of(out / "leaderboard.csv")[0]["model"] == "toy"
    assert len(danetune.load(out).predict(line)) == 200


def test_check_cluster_fits_on_every_node(cluster):
    printed = submit(cluster, "jobs/check_cluster.py")
    for node in cluster.nodes:
        assert f"{node}: 4 CPUs, 2 GPUs" in printed
    assert printed.count("fitted on cuda:") == 2
    assert printed.count("torch 2.") == 2
    assert (
        len(re.findall(r"on one CPU at [1-9][\d,]+ rows a second, training path: ", printed)) == 2
    )
    assert printed.count("can read sklearn:digits") == printed.count("can write /") == 3
    assert "FAILED" not in printed
