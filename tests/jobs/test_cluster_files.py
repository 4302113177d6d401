"""The files that describe clusters, checked offline."""

import re
import tomllib

import yaml
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.runtime_env import RuntimeEnv

from danetune.cluster.monitor import promised_nodes
from danetune.scheduling.placement import Node
from support.commands import REPOSITORY


def read(name):
    return yaml.safe_load((REPOSITORY / name).read_text())


def pins():
    return dict(re.findall(r"(?m)^([\w-]+)==(.+)$", (REPOSITORY / "constraints.txt").read_text()))


def test_the_launchers_file_passes_rays_schema_with_its_defaults_overridden():
    config = prepare_config(read("cluster.yaml"))
    validate_config(config)
    setup = " ".join(config["head_setup_commands"] + config["worker_setup_commands"])
    assert "constraints.txt" in setup
    assert "ray-wheels" not in setup
    start = config["head_start_ray_commands"][-1]
    assert "--dashboard-host=127.0.0.1" in start
    assert start.startswith(f"cd {next(iter(config['file_mounts']))}")


def test_the_planner_learns_the_workers_from_the_launchers_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    head = [Node("head", 0)]
    assert promised_nodes(head) == ()
    (tmp_path / "ray_bootstrap_config.yaml").write_text(yaml.safe_dump(read("cluster.yaml")))
    assert promised_nodes(head) == (Node("gpu_worker", 48, 4),)
    assert promised_nodes(head + [Node("worker", 48, 4)] * 4) == ()


def test_every_dependency_is_pinned():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    assert {re.match(r"[\w-]+", line)[0] for line in project["dependencies"]} <= pins().keys()


def test_both_runtime_environments_bring_the_pins_to_the_pinned_ray():
    job = read("jobs/kuberay.yaml")["spec"]
    for keys in (read("jobs/runtime_env.yaml"), yaml.safe_load(job["runtimeEnvYAML"])):
        assert RuntimeEnv(**keys).pip_config()["packages"][0].endswith("/constraints.txt")
    images = re.findall(r"rayproject/ray:([\d.]+)", yaml.safe_dump(job))
    assert {job["rayClusterSpec"]["rayVersion"], *images} == {pins()["ray"]}
