"""The main job through a real job server, from a copy of the repository."""

import shutil
import subprocess

import pytest
import yaml

import danetune
from support.commands import REPOSITORY, rows_of, run, wait_until
from support.s3_server import free_ports
from support.simulated_cluster import owned


@pytest.mark.ray
@pytest.mark.slow
def test_the_main_job_is_submitted_exactly_as_documented(tmp_path, environment):
    for name in ("jobs", "platform", "search_spaces"):
        shutil.copytree(REPOSITORY / name, tmp_path / name)
    # The shipped tables, with a few trials in place of two minutes.
    job = tmp_path / "jobs/tune_all.yaml"
    keys = yaml.safe_load(job.read_text()) | {"budget": None, "trials": 2, "refine": False}
    job.write_text(yaml.safe_dump(keys | {"families": ["danet", "lightgbm"]}))

    port, dashboard, agent, client = free_ports(4)
    head = ["ray", "start", "--head", "--block", "--num-cpus=2", f"--port={port}"]
    head += [f"--dashboard-port={dashboard}", f"--dashboard-agent-listen-port={agent}"]
    head += [f"--ray-client-server-port={client}"]
    log = tmp_path / "head.log"
    with (
        log.open("w") as file,
        owned(head, cwd=tmp_path, env=environment, stdout=file, stderr=subprocess.STDOUT) as ray,
    ):
        wait_until(lambda: "--block" in log.read_text(), ray)
        environment |= {"RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{dashboard}"}
        printed = run(["ray", "job", "submit", "jobs/tune_all.py"], environment, cwd=tmp_path)

    assert "succeeded" in printed.stdout
    (out,) = (tmp_path / "runs").iterdir()
    tables = danetune.Run(out).tables
    metrics = set()
    for name in tables:
        board = {row["model"]: row for row in rows_of(out / name / "leaderboard.csv")}
        assert set(board) - {"ensemble"} == {"danet", "lightgbm", "constant"}
        metrics.add(metric := board["danet"]["metric"])
        gain = float(board["danet"]["test"]) - float(board["constant"]["test"])
        assert gain > 0 if metric == "auc" else gain < 0
        assert len(danetune.load(out / name / "models/danet").predict(f"sklearn:{name}")) > 400
    assert metrics == {"auc", "log_loss", "rmse"}
    assert {row["family"] for row in rows_of(out / "ranking.csv")} == {"danet", "lightgbm"}
