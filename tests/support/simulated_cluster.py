"""Several Ray nodes on this machine's loopback, with simulated GPUs: logical resources only.

A separate process owns the nodes. It is this file, run as a script.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil


@contextmanager
def quiet_environment():
    """An environment in which Ray stays on loopback and contacts no outside address."""
    with tempfile.TemporaryDirectory(prefix="dt", dir="/tmp", ignore_cleanup_errors=True) as home:
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        yield {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "OMP_"))} | {
            "HOME": home,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "RAY_TMPDIR": home,
            "RAY_AUTH_TOKEN": os.urandom(32).hex(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            # By default Ray's workers have a lower priority than the tests that run beside them.
            "RAY_worker_niceness": "0",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


def with_path(environment, folder):
    """With `folder` first on Python's path."""
    path = [str(folder), *filter(None, [environment.get("PYTHONPATH")])]
    return environment | {"PYTHONPATH": os.pathsep.join(path)}


@contextmanager
def owned(command, **options):
    """Start a process, and kill it and its descendants on leaving the block."""
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                kill_tree(process.pid)


def kill_tree(pid):
    parent = psutil.Process(pid)
    for process in [*parent.children(recursive=True), parent]:
        try:
            process.kill()
        except psutil.NoSuchProcess:
            continue


class SimulatedCluster:
    """The first node added is the head, and has the job server."""

    def __init__(self, process, environment):
        self._process, self.environment = process, environment
        self.address = self.job_server = None

    def _request(self, *request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def add(self, cpus, gpus=0, **options):
        """Returns the node's name as `trials.csv` has it."""
        name, self.address, self.job_server = self._request("add", cpus, gpus, options)
        return name

    def kill(self, name):
        self._request("kill", name)


@contextmanager
def simulated_cluster():
    with quiet_environment() as environment:
        environment |= {
            "DANETUNE_SIMULATED_GPUS": "1",
            # By default, every simulated CPU gets a worker process at once.
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with owned([sys.executable, __file__], env=environment, **pipes) as process:
            yield SimulatedCluster(process, environment)


def serve():
    replies, sys.stdout = os.fdopen(os.dup(1), "w"), sys.stderr
    os.dup2(2, 1)
    from ray.cluster_utils import Cluster

    cluster, nodes = Cluster(), {}
    for line in sys.stdin:
        match json.loads(line):
            case ["add", cpus, gpus, options]:
                # The job agent's default port is an ephemeral one, which another socket may hold.
                ports = {"dashboard_port": 0, "dashboard_agent_listen_port": 0}
                # Each node unpacks a job's upload afresh. In the head's folder, it would delete the
                # files that the job's driver is importing.
                worker_options = {"runtime_env_dir_name": f"uploads_{len(nodes)}"}
                role = worker_options if nodes else {"include_dashboard": False, **ports}
                node = cluster.add_node(num_cpus=cpus, num_gpus=gpus, **role | options)
                nodes[name := f"{node.node_ip_address}/{node.node_id[:8]}"] = node
                reply = [name, cluster.address, f"http://{cluster.webui_url}"]
            case ["kill", name]:
                kill_tree(nodes[name].all_processes["raylet"][0].process.pid)
                reply = None
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve()
