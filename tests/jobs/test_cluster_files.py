"""The pins, and the files that bring them to a cluster. test_launcher.py has cluster.yaml."""

import json
import re
import shutil
import subprocess
import tomllib

import yaml
from packaging.requirements import Requirement
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)
from ray.runtime_env import RuntimeEnv

from support.commands import REPOSITORY

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
RAY_JOB = yaml.safe_load((REPOSITORY / "jobs/kuberay.yaml").read_text())


def requirements(lines):
    parsed = (Requirement(line) for line in lines if not line.startswith("#"))
    return {requirement.name.lower(): requirement for requirement in parsed}


def pins(name="constraints.txt"):
    found = requirements((REPOSITORY / name).read_text().splitlines())
    return {name: str(pin.specifier).removeprefix("==") for name, pin in found.items()}


def test_every_dependency_is_pinned_within_its_bounds():
    extras = PROJECT["optional-dependencies"]
    for lines, pinned in (
        (PROJECT["dependencies"] + extras["aws"], pins()),
        (
            [line for extra in extras.values() for line in extra],
            pins() | pins("constraints-dev.txt"),
        ),
    ):
        for name, requirement in requirements(lines).items():
            assert name == "danetune" or pinned[name] in requirement.specifier


def test_xgboosts_nccl_cannot_replace_torchs_with_an_older_one():
    assert pins()["nvidia-nccl-cu12"] == pins()["nvidia-nccl-cu13"]


def test_the_mlflow_extra_excludes_versions_that_misread_the_stores_path():
    extra = requirements(PROJECT["optional-dependencies"]["mlflow"])
    assert "2.0.59" not in extra["sqlalchemy"].specifier
    assert "3.17.0" not in extra["mlflow-skinny"].specifier


def test_an_edited_pin_gives_a_new_runtime_environment(tmp_path, monkeypatch):
    keys = yaml.safe_load((REPOSITORY / "jobs/runtime_env.yaml").read_text())
    shutil.copy(REPOSITORY / "constraints.txt", copy := tmp_path / "constraints.txt")
    monkeypatch.chdir(tmp_path)
    before = RuntimeEnv(**keys)
    assert f"torch=={pins()['torch']}" in before.pip_config()["packages"]
    copy.write_text(copy.read_text().replace("\ntorch==", "\ntorch>="))
    assert RuntimeEnv(**keys).pip_uri() != before.pip_uri()


def test_rays_autoscaler_reads_the_kubernetes_cluster():
    spec = RAY_JOB["spec"]["rayClusterSpec"]
    cluster = {"metadata": RAY_JOB["metadata"] | {"namespace": "default"}, "spec": spec}
    kinds = _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"]
    head, workers = kinds.values()
    assert head["resources"]["CPU"] == 0
    assert (workers["min_workers"], workers["resources"]["GPU"]) == (1, 2)
    images = re.findall(r"rayproject/ray:([\d.]+)", yaml.safe_dump(spec))
    assert {spec["rayVersion"], *images} == {pins()["ray"]}


def as_the_operator_submits(spec):
    """The job that reaches Ray. Outside HTTPMode, its JSON is a double-quoted word of bash's."""
    text = json.dumps(yaml.safe_load(spec["runtimeEnvYAML"]))
    if spec.get("submissionMode") != "HTTPMode":
        text = subprocess.check_output(["bash", "-c", f"printf %s {json.dumps(text)}"], text=True)
    return {"entrypoint": spec["entrypoint"], "runtime_env": json.loads(text)}


def test_the_kubernetes_job_keeps_the_path_of_its_pins():
    def packages(spec):
        return RuntimeEnv(**as_the_operator_submits(spec)["runtime_env"]).pip_config()["packages"]

    spec = RAY_JOB["spec"]
    assert packages(spec) == ["-r ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}/constraints.txt"]
    assert packages(spec | {"submissionMode": "K8sJobMode"}) == ["-r /constraints.txt"]
