"""Every private or undocumented name of Ray's that danetune uses, each with its reason.

tests/cluster/test_ray_compat.py checks each one, so run it first after upgrading Ray. Private
modules are imported where they are used: a change in one then breaks only its own feature, and
starting Ray does not wait for the import of Tune.
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil
import ray
from ray.exceptions import OutOfMemoryError

if TYPE_CHECKING:
    from ray.tune.experiment import Trial

# The cluster launcher copies its configuration to this file in the head node's home. Where the file
# is missing, Ray queries the cloud providers' metadata addresses, even with usage statistics off.
LAUNCHER_CONFIG = "ray_bootstrap_config.yaml"
# What Ray appends to its temporary folder, at most: /session_<date>_<pid>/sockets/plasma_store.
SOCKET_SUFFIX_BYTES = 65
# These keep an embedded Ray off the network.
OFFLINE_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # One report is sent even with usage statistics off.
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    # Despite its name, this means "listen on loopback only" on every system.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_enable_metrics_collection": "0",
}

# The `Node` methods that start the dashboard, the autoscaler and the log monitor. An embedded Ray
# uses none of the three, they take half of its start-up time, and `ray.init` cannot turn them off.
UNUSED_SERVICES = ("start_api_server", "start_monitor", "start_log_monitor")
# The scripts that the raylet runs as child processes, relative to Ray's package.
RAYLET_CHILDREN = (
    "dashboard/agent.py",
    "_private/runtime_env/agent/main.py",
    "_private/workers/default_worker.py",
)
# Part of the raylet's message when its memory monitor kills a worker.
LOW_MEMORY_MESSAGE = "running low on memory"
# Part of the error of an actor whose process ended while its node lived on.
CRASH_MESSAGE = "its worker process has died"
# With this set to 1, Ray hides a node's GPUs from the tasks that ask for none.
HIDE_GPUS = "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO"

_DIE_WITH_PARENT = Path(__file__).with_name("die_with_parent.py")
_RAYLET_START_SECONDS = 30.0


def is_client_connected() -> bool:
    """Whether this process uses Ray Client, which `ray.is_initialized` does not tell apart."""
    return bool(ray.util.client.ray.is_connected())


def is_kuberay() -> bool:
    """Whether this process runs in a pod that the KubeRay operator started."""
    return "KUBERNETES_SERVICE_HOST" in os.environ and "RAY_CLUSTER_NAME" in os.environ


def job_runtime_env() -> dict[str, Any] | None:
    """The runtime environment from `ray job submit`, or None if this is not a submitted job.

    The public API gives it only after `ray.init`, whose arguments depend on it.
    """
    if (config := os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR")) is None:
        return None
    return json.loads(config).get("runtime_env") or {}


def preload_environment(module: str, workers: int) -> dict[str, str]:
    """Variables that make Ray keep `workers` idle workers, each having imported `module`."""
    return {
        "RAY_preload_python_modules": module,
        # Otherwise Ray ends its idle workers as soon as Tune reserves the CPUs for them.
        "RAY_num_workers_soft_limit": str(workers),
    }


@contextmanager
def reloaded_auth_token() -> Iterator[None]:
    """Ray caches its token for the life of the process. Clear that cache on entry and on exit."""
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    loader = AuthenticationTokenLoader.instance()
    loader.reset_cache()
    try:
        yield
    finally:
        loader.reset_cache()


@contextmanager
def driver_on_loopback() -> Iterator[None]:
    """Apply RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 to this process, as Ray reads it only on import."""
    from ray._private import ray_constants

    with _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False):
        yield


@contextmanager
def no_signal_handlers() -> Iterator[None]:
    """Keep `ray.init` from replacing this process's SIGTERM handler, in Python and natively."""
    from ray._private import ray_constants, utils

    with (
        _replaced(utils, "set_sigterm_handler", lambda _: None),
        _replaced(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
    ):
        yield


def init_local(
    temp_dir: Path, child_environment: Mapping[str, str], check: Callable[[], None], **options: Any
) -> None:
    """`ray.init("local", **options)`, with six things that its public arguments do not offer.

    Ray's files go in `temp_dir`, `child_environment` is set in Ray's processes but not in this one,
    the unused services are not started, no process outlives a killed driver, on Linux no signal
    ends Ray before the driver has finished with it, and `check` can abandon the start by raising.
    """
    from ray._private import services
    from ray._private.node import Node

    start_process, get_node = services.start_ray_process, services.get_node
    started: list[subprocess.Popen[bytes]] = []

    def start(command: list[str], *args: Any, **kwargs: Any) -> Any:
        kwargs["env_updates"] = {**(kwargs.get("env_updates") or {}), **child_environment}
        info = start_process(_tie_children(command), *args, **kwargs)
        started.append(info.process)
        return info

    def wait_for_node(gcs_address: str, node_id: str) -> Any:
        _wait_for_raylet(gcs_address, started[-1], check)
        return get_node(gcs_address, node_id)  # type: ignore[no-untyped-call]

    with ExitStack() as stack:
        stack.enter_context(_replaced(services, "start_ray_process", start))
        stack.enter_context(_replaced(services, "get_node", wait_for_node))
        if sys.platform == "linux":
            stack.enter_context(_replaced(services, "ConsolePopen", _ShieldedProcess))
        for service in UNUSED_SERVICES:
            stack.enter_context(_replaced(Node, service, lambda *_, **__: None))
        try:
            # RAY_TMPDIR is public, but adds a level to socket paths that are near their limit.
            ray.init("local", _temp_dir=str(temp_dir), **options)
        except BaseException:
            # `ray.shutdown` does not know of a node that failed to start.
            for process in started:
                process.terminate()
                process.wait()
            raise


def _wait_for_raylet(
    gcs_address: str, raylet: subprocess.Popen[bytes], check: Callable[[], None]
) -> None:
    """This takes most of the start. Ray would wait in native code, where no signal is handled."""
    from ray._raylet import GcsClient  # type: ignore[attr-defined]

    client, until = GcsClient(address=gcs_address), time.monotonic() + _RAYLET_START_SECONDS
    while time.monotonic() < until and raylet.poll() is None:
        check()
        if client.get_all_node_info():
            return
        time.sleep(0.02)


class _ShieldedProcess(subprocess.Popen[bytes]):
    """A process that blocks SIGINT and SIGTERM, as do its descendants.

    A terminal, `timeout`, systemd and Slurm signal all of a command's processes. If that ended the
    GCS or the raylet, the driver would wait 60 s for them, or be ended by Ray.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        try:
            super().__init__(*args, **kwargs)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def terminate(self) -> None:
        """Kill it with its descendants. They hold nothing that outlasts the run."""
        if self.poll() is not None:
            return
        # Once stopped, it starts no further child.
        self.send_signal(signal.SIGSTOP)
        for child in psutil.Process(self.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self.kill()


def _tie_children(command: list[str]) -> list[str]:
    """Rewrite the raylet's command line so that Linux kills its children when it dies.

    Ray arranges that for the raylet and the GCS, which both die with the driver, but not for the
    raylet's children. Each agent then tries for 60 s to report the raylet's death to the dead GCS,
    and a worker that is still starting tries for about 25 s to connect to it. On macOS Ray kills
    the driver's process group instead, and on Windows its job object.
    """
    if sys.platform == "linux":
        # The children's command lines are flags of the raylet's, quoted by this function.
        quoted = subprocess.list2cmdline
        for script in (Path(ray.__file__).parent / name for name in RAYLET_CHILDREN):
            plain, tied = quoted([script]), quoted([_DIE_WITH_PARENT, script])
            command = [argument.replace(plain, tied) for argument in command]
    return command


@contextmanager
def no_actor_env_vars() -> Iterator[None]:
    """Stop Tune from putting environment variables in the runtime environment of its actors."""
    from ray.tune.execution import class_cache

    with (
        _replaced(class_cache, "DEFAULT_ENV_VARS", {}),
        _replaced(class_cache, "ENV_VARS_TO_PROPAGATE", set()),
    ):
        yield


@contextmanager
def killing_actors_at_the_end() -> Iterator[None]:
    """Make Tune kill its actors as it ends. It would wait 10 s for one that is still starting."""
    from ray.tune.execution.tune_controller import TuneController

    def clean_up(controller: Any) -> None:
        controller._actor_manager.cleanup()

    with _replaced(TuneController, "_cleanup_trials", clean_up):
        yield


def kill_trial_actor(trial: "Trial") -> None:
    """Kill the trial's actor, if it has one.

    Tune only asks an actor to stop, and one that is stuck in native code never handles the request.
    """
    if actor := trial.temporary_state.ray_actor:
        ray.kill(actor)


def trial_error(trial: "Trial") -> Exception | None:
    """Why the trial failed. Tune passes a scheduler only the trial, without the exception."""
    return trial.get_pickled_error() or trial.get_error()


def is_out_of_memory(error: Exception | None) -> bool:
    """Whether Ray's memory monitor killed the worker, judging by the error's type or its text."""
    return isinstance(error, OutOfMemoryError) or LOW_MEMORY_MESSAGE in str(error)


def is_crash(error: Exception | None) -> bool:
    """Whether the worker's own process died. The error's type is the same if its node did."""
    return CRASH_MESSAGE in str(error)


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
