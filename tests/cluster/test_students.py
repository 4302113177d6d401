"""Students on a simulated cluster of two nodes, on a large classification."""

import json
from itertools import product

import pytest

from danetune.runs.journal import Journal
from danetune.storage import Folder
from support.commands import WITH_TOYS, rows_of, start, wait_until
from support.runs import mixed_frame
from support.simulated_cluster import simulated_cluster

pytestmark = [pytest.mark.ray, pytest.mark.slow]

# The students start after the first trials, and the second of them waits for the first one's rows.
# The test ends the run once it has seen them, so the budget only has to be ample.
POLICY = {
    "min_search_share": 0,
    "student_share": 1,
    "round_shares": (0.6, 0.2, 0.2),
    "search_round_waves": 16,
    "min_ranked_time": 0,
    "min_student_cost_factor": 0,
    "min_student_time": 0.1,
    "students_before_pool": 1,
    "student_gain": 1e6,
    "labelling_share": 0,
    "checkpoint_seconds": 2,
}
QUICK = ["danet.epochs=1", "lightgbm.rounds=30", "xgboost.rounds=30", "catboost.rounds=30"]


def pooled_pairs(out):
    """Students that ran at once on different nodes, the second on rows from the pool."""
    fits = Journal(Folder.at(out)).fits.values() if (out / "run.json").exists() else ()
    students = [fit for fit in fits if fit.kind == "student" and fit.curve]
    return [
        (first, second)
        for first, second in product(students, students)
        if first.node != second.node and first.pool_bytes and second.pool_rows
        if first.started < second.started < first.started + first.seconds
    ]


def test_students_share_a_pool_across_nodes_and_both_baselines_are_listed(tmp_path):
    table, out = tmp_path / "large.parquet", tmp_path / "run"
    mixed_frame(90_000).drop(columns="id").to_parquet(table)
    with simulated_cluster() as cluster:
        nodes = {cluster.add(1), cluster.add(1)}
        command = [*WITH_TOYS, "tune", table, "--target", "label", "--budget", "10m", "--out", out]
        command += ["--address", cluster.address, *(f"--set={value}" for value in QUICK)]
        with start(command, cluster.environment | {"POLICY": json.dumps(POLICY)}) as process:
            (pair, *_) = wait_until(lambda: pooled_pairs(out), process)
            process.terminate()
            process.communicate()
    assert {fit.node for fit in pair} == nodes
    assert Journal(Folder.at(out)).table.train_rows > 50_000
    assert {"xgboost", "catboost"} <= {row["model"] for row in rows_of(out / "leaderboard.csv")}
    assert "student" not in (out / "trials.csv").read_text()


def test_the_last_student_gets_a_whole_simulated_gpu_that_trials_were_using(tmp_path):
    table, out = tmp_path / "rows.parquet", tmp_path / "run"
    mixed_frame(6000).drop(columns="id").to_parquet(table)
    # The first student is of the last round, and starts while trials fill the GPU.
    policy = {"min_search_share": 0, "student_share": 1, "min_student_cost_factor": 1e9}
    policy |= {"min_refit_rows": 1, "gpu_shares": (0.5, 1.0), "early_student_gain": 1e9}

    def students():
        fits = Journal(Folder.at(out)).fits.values() if (out / "run.json").exists() else ()
        return [fit for fit in fits if fit.kind == "student" and fit.started]

    with simulated_cluster() as cluster:
        cluster.add(3, gpus=1)
        command = [*WITH_TOYS, "tune", table, "--target", "label", "--budget", "10m", "--out", out]
        command += ["--address", cluster.address, "--families", "danet,lightgbm"]
        command += ["--set=danet.epochs=2", "--set=lightgbm.rounds=30"]
        with start(command, cluster.environment | {"POLICY": json.dumps(policy)}) as process:
            (student,) = wait_until(students, process)
            process.terminate()
            process.communicate()
    assert (student.gpus, student.device) == (1, "cuda:0 (simulated)")
    assert 0.5 in {fit.gpus for fit in Journal(Folder.at(out)).trials}
