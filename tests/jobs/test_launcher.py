"""`ray up cluster.yaml`, run by Ray's own launcher against a mock of AWS's API in this process."""

import json
import os
import shutil
import subprocess
import sys
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import boto3
import pytest
import yaml
from moto import mock_aws, settings
from ray.autoscaler._private import commands, providers
from ray.autoscaler._private.aws import config as aws_config
from ray.autoscaler._private.aws import node_provider
from ray.autoscaler._private.aws import utils as aws_utils
from ray.autoscaler.node_launch_exception import NodeLaunchException
from ray.autoscaler.tags import TAG_RAY_NODE_KIND
from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig

from danetune.cluster.monitor import promised_nodes
from danetune.scheduling.placement import Node
from support.commands import REPOSITORY
from support.manual import shell_lines

# Ray's launcher leaves its files for the garbage collector to close.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")

TEXT = (REPOSITORY / "cluster.yaml").read_text()
SHIPPED = yaml.safe_load(TEXT)
PLACEHOLDER = SHIPPED["available_node_types"]["head"]["node_config"]["ImageId"]
WITH_PROFILE = TEXT.replace("# IamInstanceProfile", "IamInstanceProfile")


@pytest.fixture(scope="module")
def patch(tmp_path_factory):
    """A laptop in the checkout, with made-up credentials and an AWS account of its own."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "RAY_AUTH"))]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_DEFAULT_REGION", SHIPPED["provider"]["region"])
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_AUTH_TOKEN", "0" * 64)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("laptop")))
        patch.chdir(REPOSITORY)
        patch.setattr(settings, "ENABLE_AMI_VALIDATION", True)
        # Ray waits 30 s for a new role to spread through AWS.
        patch.setattr(aws_config, "time", SimpleNamespace(sleep=lambda _: None))
        # The mock takes seconds to list the instance types.
        patch.setattr(node_provider, "list_ec2_instances", cache(node_provider.list_ec2_instances))
        with mock_aws(config={"iam": {"load_aws_managed_policies": True}}):
            yield patch
        providers._clear_provider_cache()
        aws_utils.client_cache.cache_clear()
        aws_utils.resource_cache.cache_clear()


@pytest.fixture(scope="module")
def ray_up(patch, tmp_path_factory):
    """Launches a file's text, and returns the head: its home folder and the commands sent to it."""

    def launch(text):
        head = SimpleNamespace(home=tmp_path_factory.mktemp("head"))

        def in_place_of_ssh(file_mounts, setup_commands, ray_start_commands, **_):
            for remote, local in file_mounts.items():
                path = head.home / remote.removeprefix("~/")
                path.parent.mkdir(parents=True, exist_ok=True)
                (shutil.copytree if Path(local).is_dir() else shutil.copy)(local, path)
            head.setup, head.start = setup_commands, ray_start_commands
            return SimpleNamespace(start=lambda: None, join=lambda: None, exitcode=0)

        patch.setattr(commands, "NodeUpdaterThread", in_place_of_ssh)
        (file := tmp_path_factory.mktemp("file") / "cluster.yaml").write_text(text)
        commands.create_or_update_cluster(
            str(file), None, None, False, False, yes=True, no_config_cache=True
        )
        return head

    return launch


@pytest.fixture(scope="module")
def image(patch):
    """One of the mock's images, in place of the id that the guide's command prints."""
    return boto3.client("ec2").describe_images()["Images"][0]["ImageId"]


@pytest.fixture(scope="module")
def head(ray_up, image):
    return ray_up(TEXT.replace(PLACEHOLDER, image))


def instances(cluster, kind):
    tags = {"ray-cluster-name": cluster, TAG_RAY_NODE_KIND: kind}
    filters = [{"Name": f"tag:{name}", "Values": [value]} for name, value in tags.items()]
    return list(boto3.resource("ec2").instances.filter(Filters=filters))


def allows(instance, action, resource="*"):
    """Whether a policy of the instance's role allows the action, with no condition."""
    if not instance.iam_instance_profile:
        return False
    name = instance.iam_instance_profile["Arn"].rpartition("/")[2]
    (role,) = boto3.resource("iam").InstanceProfile(name).roles
    documents = [policy.policy_document for policy in role.policies.all()]
    documents += [policy.default_version.document for policy in role.attached_policies.all()]

    def matches(value, patterns):
        listed = [patterns] if isinstance(patterns, str) else patterns
        return any(fnmatchcase(value, pattern) for pattern in listed)

    return any(
        (rule["Effect"], rule.get("Condition")) == ("Allow", None)
        and matches(action, rule["Action"])
        and matches(resource, rule["Resource"])
        for document in documents
        for rule in document["Statement"]
    )


def launch_worker(head, monkeypatch):
    """As the head's autoscaler does. The mock checks no permission, so this checks the head's."""
    monkeypatch.setenv("HOME", str(head.home))
    keys = json.loads((head.home / "ray_bootstrap_config.yaml").read_text())
    request = AutoscalingConfig(keys).get_cloud_node_config("gpu_worker")
    needed = [("ec2:RunInstances", "*"), ("ec2:CreateTags", "*")]
    if request["ImageId"].startswith("resolve:ssm:"):
        needed.append(("ssm:GetParameters", "*"))
    if profile := request.get("IamInstanceProfile"):
        (role,) = boto3.resource("iam").InstanceProfile(profile["Name"]).roles
        needed.append(("iam:PassRole", role.arn))
    (instance,) = instances(keys["cluster_name"], "head")
    assert [action for action, resource in needed if not allows(instance, action, resource)] == []
    provider = providers._get_node_provider(keys["provider"], keys["cluster_name"])
    provider.create_node(request, {TAG_RAY_NODE_KIND: "worker"}, 1)
    (worker,) = instances(keys["cluster_name"], "worker")
    return worker


def test_no_machine_starts_until_the_image_is_filled_in(ray_up):
    with pytest.raises(NodeLaunchException, match=r"Invalid id.*docs/guides/cluster\.md"):
        ray_up(TEXT.replace("cluster_name: danetune", "cluster_name: unfilled"))
    assert instances("unfilled", "head") == []


def test_the_head_may_launch_workers_and_only_it_may_use_s3(head, image, monkeypatch):
    worker, (instance,) = launch_worker(head, monkeypatch), instances("danetune", "head")
    assert worker.image_id == image
    assert worker.security_groups == instance.security_groups
    assert allows(instance, "s3:PutObject")
    assert not allows(worker, "s3:GetObject")
    # These are why the image is a literal id, and why the workers' profile takes a further policy.
    assert not allows(instance, "ssm:GetParameters")
    assert not allows(instance, "iam:PassRole")


def test_the_guides_commands_let_workers_read_the_bucket(ray_up, image, monkeypatch):
    text = WITH_PROFILE.replace(PLACEHOLDER, image).replace("name: danetune", "name: profiled")
    head = ray_up(text)
    for words in shell_lines("docs/guides/cluster.md"):
        if words[:2] == ["aws", "iam"]:
            names = (flag.title().replace("-", "") for flag in words[3::2])
            call = getattr(boto3.client("iam"), words[2].replace("-", "_"))
            call(**dict(zip(names, words[4::2], strict=True)))
    worker = launch_worker(head, monkeypatch)
    assert allows(worker, "s3:GetObject", "arn:aws:s3:::my-bucket/table.parquet")
    assert not allows(worker, "s3:PutObject", "arn:aws:s3:::my-bucket/run.json")


def test_the_head_installs_the_pins_and_keeps_its_job_server_private(head):
    installs = [command for command in head.setup if "pip install" in command]
    assert all("--constraint ~/danetune/constraints.txt" in command for command in installs)
    assert installs[-1].endswith("boto3")
    assert "--dashboard-host=127.0.0.1" in head.start[-1]
    assert "cd ~/danetune && " in head.start[-1]
    subprocess.run(["bash", "-n", "-c", "\n".join(head.setup + head.start)], check=True)


def test_the_nodes_get_enough_to_install_and_no_tables(head, tmp_path):
    checkout = head.home / "danetune"
    folders = {path.name for path in checkout.iterdir() if path.is_dir()}
    assert folders == {"jobs", "platform", "search_spaces"}
    assert (checkout / "constraints.txt").exists()
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=checkout, check=True, capture_output=True)


def test_the_planner_learns_the_workers_from_the_launcher(head, tmp_path, monkeypatch):
    nodes = [Node("head", 0)]
    monkeypatch.setenv("HOME", str(tmp_path))
    assert promised_nodes(nodes) == ()
    monkeypatch.setenv("HOME", str(head.home))
    assert promised_nodes(nodes) == (Node("gpu_worker", 48, 4),)
    assert promised_nodes(nodes + [Node("worker", 48, 4)] * 4) == ()
