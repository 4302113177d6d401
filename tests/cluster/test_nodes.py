"""Nodes whose GPUs or libraries do not work, and clusters whose workers are late."""

import os
import sys
import time
from types import SimpleNamespace

import pytest
import torch

from danetune.api.clock import MAX_PAUSE_SECONDS, Clock
from danetune.cluster import devices
from danetune.errors import InputError
from danetune.runs.journal import Journal
from danetune.settings import Settings, make_settings
from danetune.storage import Folder
from support.broken import NO_LIBGOMP, lightgbm_without_libgomp, write_package
from support.commands import (
    DANETUNE,
    REPOSITORY,
    WITH_TOYS,
    diary_of,
    finish,
    rows_of,
    run,
    start,
    toy_flags,
    wait_until,
)
from support.runs import mixed_frame, saved
from support.simulated_cluster import simulated_cluster, with_path

SHORT = ["danet.epochs=2", "tabm.epochs=2", "catboost.rounds=20", "xgboost.rounds=20"]
SHORT = [f"--set={assignment}" for assignment in SHORT]
no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")


def broken_node(cluster, folder):
    """The environment of a node that lacks libgomp, and whose GPUs are expected to be real."""
    path = with_path(cluster.environment, lightgbm_without_libgomp(folder / "path"))["PYTHONPATH"]
    return {devices.SIMULATED: "", "PYTHONPATH": path}


@pytest.fixture
def tune(tmp_path):
    table = saved(mixed_frame(), tmp_path / "table.csv")
    return [*DANETUNE, "tune", table, "--target", "label", "--out", tmp_path / "run"]


@pytest.mark.ray
@pytest.mark.slow
@no_gpu
def test_a_cluster_that_is_told_of_a_gpu_that_it_lacks_delivers_a_danet(tmp_path, tune, line):
    check = [sys.executable, REPOSITORY / "jobs/check_cluster.py", line, tmp_path / "none.csv"]
    with simulated_cluster() as cluster:
        node = cluster.add(2, gpus=1, env_vars=broken_node(cluster, tmp_path))
        joining, environment = ["--address", cluster.address], cluster.environment
        printed = run([*tune, *joining, "--trials", 1, "--no-refine", *SHORT], environment).stdout
        checked = run([*check, *joining, "--out", tmp_path / "new/run"], environment, 1).stdout
    assert printed.count(f"Node {node} trains on its CPUs, as its GPUs cannot be used") == 1
    trials = rows_of(tmp_path / "run/trials.csv")
    assert {(row["status"], row["device"]) for row in trials} == {("complete", "cpu")}
    assert (tmp_path / "run/models/danet/manifest.json").exists()

    assert "FAILED: its GPUs cannot be used" in checked
    assert "FAILED: lightgbm cannot be loaded" in checked
    assert f"FAILED: cannot read {tmp_path}/none.csv" in checked
    assert checked.count(f"can read {line}") == checked.count(f"can write {tmp_path}/new") == 2
    assert not (tmp_path / "new").exists()


@pytest.mark.ray
@pytest.mark.slow
def test_a_family_that_cannot_load_is_left_out_unless_it_is_named(tmp_path, tune, environment):
    environment = with_path(environment, lightgbm_without_libgomp(tmp_path / "path"))
    cause = f"lightgbm cannot be loaded: {NO_LIBGOMP}. Install OpenMP: `apt-get install libgomp1`"
    refused = run([*tune, "--families", "danet,lightgbm"], environment, status=2)
    assert cause in refused.stderr
    assert not (tmp_path / "run").exists()
    printed = run([*tune, "--trials", 4, "--no-refine", *SHORT], environment).stdout
    assert printed.count("lightgbm") == 2
    assert f"The run leaves out lightgbm, because {cause}" in printed
    trials = rows_of(tmp_path / "run/trials.csv")
    assert {row["status"] for row in trials} == {"complete"}
    assert {row["family"] for row in trials} >= {"danet", "catboost"}
    assert (tmp_path / "run/models/danet/manifest.json").exists()


@pytest.mark.ray
@pytest.mark.slow
@no_gpu
def test_fits_avoid_the_node_that_would_fail_them(tmp_path, line):
    flags = toy_flags(line, tmp_path / "run", "toy,lightgbm", **{"lightgbm.rounds": 5})
    with simulated_cluster() as cluster:
        bad = cluster.add(4, gpus=4, env_vars=broken_node(cluster, tmp_path))
        good = cluster.add(1, gpus=1)
        command = [*WITH_TOYS, *flags, "--trials", 4, "--address", cluster.address]
        printed = run(command, cluster.environment)
    trials = rows_of(tmp_path / "run/trials.csv")
    assert {(row["family"], row["node"], row["device"], row["status"]) for row in trials} == {
        ("toy", good, "cuda:0 (simulated)", "complete"),
        ("lightgbm", good, "cpu", "complete"),
    }
    assert printed.stdout.count(f"Node {bad} cannot load lightgbm") == 1


@pytest.mark.parametrize(
    ("variable", "visible", "device"),
    [
        ("CUDA_VISIBLE_DEVICES", "3", "cuda:0"),
        ("HIP_VISIBLE_DEVICES", "3", "cuda:0"),
        ("CUDA_VISIBLE_DEVICES", "2,3", "cuda:1"),
        ("UNSET", "", "cuda:3"),
    ],
)
def test_a_fit_finds_its_gpu_among_the_visible(monkeypatch, variable, visible, device):
    monkeypatch.setattr(os, "environ", {variable: visible})
    monkeypatch.setattr(devices.ray, "get_gpu_ids", lambda: [3])
    assert devices.claim_device(checked=True) == (device, "cuda:3")


@no_gpu
def test_a_fit_that_was_queued_for_a_new_node_uses_its_cpu_if_the_gpu_fails(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(devices.ray, "get_gpu_ids", lambda: [0])
    assert devices.claim_device(checked=False) == ("cpu", "cpu")
    assert os.environ["CUDA_VISIBLE_DEVICES"] == os.environ["HIP_VISIBLE_DEVICES"] == ""


@pytest.mark.parametrize("share", [2, {"danet": 2}])
def test_two_gpus_a_trial_are_refused_but_a_run_that_recorded_them_opens(share):
    keys = {"table": "t", "target": "y"}
    with pytest.raises(InputError, match="a trial trains on one GPU"):
        make_settings(keys | {"gpus_per_trial": share})
    recorded = Settings.model_validate({"tables": [keys], "gpus_per_trial": share})
    assert recorded.gpus_per_trial in (1, {"danet": 1})


def test_a_pause_is_not_counted_until_it_is_very_long(monkeypatch):
    now = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr("danetune.api.clock.time", SimpleNamespace(monotonic=lambda: now.seconds))
    clock, left = Clock(0.0, 100), []
    for paused, seconds in [(0, 10), (1, 50), (1, 50), (0, 5), (1, MAX_PAUSE_SECONDS + 20)]:
        clock.set_paused(bool(paused))
        now.seconds += seconds
        left.append(clock.left())
    assert left == [90, 90, 90, 85, 65]


@pytest.mark.ray
@pytest.mark.slow
def test_the_budget_waits_for_the_first_worker_and_for_a_lost_ones_successor(tmp_path, line):
    out, diary = tmp_path / "run", tmp_path / "diary"
    flags = toy_flags(line, out, sleep=0.1, units=9000, diary=diary)

    def clock_stands_still():
        counted = (out / ".seconds").read_text()
        time.sleep(1.2)
        return counted == (out / ".seconds").read_text()

    with simulated_cluster() as cluster:
        cluster.add(0)
        command = [*WITH_TOYS, *flags, "--budget", "10m", "--trials", 1]
        with start([*command, "--address", cluster.address], cluster.environment) as process:
            wait_until((out / ".seconds").exists, process)
            wait_until(clock_stands_still, process)
            first = cluster.add(1)
            wait_until(lambda: diary_of(diary, "start"), process)
            assert not clock_stands_still()
            cluster.kill(first)
            wait_until(clock_stands_still, process)
            (tmp_path / "diary.enough").touch()
            second = cluster.add(1)
            assert "The budget does not count this time" in finish(process).stdout
    assert [(row["status"], row["node"]) for row in rows_of(out / "trials.csv")] == [
        ("complete", second)
    ]


# Every process that imports danetune acts as on a Mac, and notes each of the two that it imports.
AS_ON_A_MAC = """
import os, sys

class Finder:
    def find_spec(self, name, path, target=None):
        if name in ("torch", "lightgbm"):
            with open({log!r}, "a") as log:
                print(os.getpid(), name, file=log)
        if hasattr(module := sys.modules.get("danetune.cluster.openmp"), "sys"):
            module.sys = type("sys", (), dict(platform="darwin"))

sys.meta_path.insert(0, Finder())
"""


@pytest.mark.ray
@pytest.mark.slow
def test_on_a_mac_no_process_has_both_torch_and_lightgbm(tmp_path, tune, environment):
    source = AS_ON_A_MAC.format(log=str(log := tmp_path / "imports"))
    environment = with_path(environment, write_package(tmp_path / "path", "sitecustomize", source))
    flags = ["--families", "danet,lightgbm", "--trials", 2, "--folds", 1, "--max-concurrent", 1]
    run([*tune, *flags, "--set=danet.epochs=2", "--set=lightgbm.rounds=30"], environment)
    fits = Journal(Folder.at(tmp_path / "run")).fits
    assert {fit.status for fit in fits.values()} == {"complete"}
    teachers = {fits[own.fits[0]].family for fit in fits.values() for own in fit.teachers}
    assert "lightgbm" in teachers
    imports = {tuple(entry.split()) for entry in log.read_text().splitlines()}
    assert {name for _, name in imports} == {"torch", "lightgbm"}
    assert len({pid for pid, _ in imports}) == len(imports)
