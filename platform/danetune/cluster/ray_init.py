"""Join a Ray cluster, or start a private one that stays on loopback and leaves nothing behind."""

import json
import logging
import os
import secrets
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import joblib
import ray
from ray._private import ray_constants, services
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.exceptions import AuthenticationError

from danetune.errors import InputError

LOG = "ray.log"
_JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"
_REAL_HOME = "DANETUNE_HOME"
_PACKAGE = Path(__file__).parents[1]
# Ray starts a worker for each core. On more cores than these, many may never get a fit.
_MOST_WARMED = 8

_EMBEDDED = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # One report is sent even with statistics off.
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    # Ray's name for "listen on loopback only", on every system.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_enable_metrics_collection": "0",
}
# With no dashboard, no autoscaler and no logs sent to the driver, these three processes do nothing
# but take half of Ray's start, and `ray.init` has no switch for them.
_UNUSED_SERVICES = ("start_api_server", "start_monitor", "start_log_monitor")


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def connect(address: str | None, scratch: Path) -> Iterator[bool]:
    """Gives whether Ray is embedded. One that the caller has started is used, and left running."""
    if ray.util.client.ray.is_connected():
        raise InputError(
            "This process is connected through Ray Client, and a search must be driven from inside "
            "its cluster. Call ray.shutdown() first, or use `ray job submit`."
        )
    with ExitStack() as stack:
        stack.enter_context(_logging_to(scratch / LOG))
        embedded = False
        if not ray.is_initialized():
            if threading.current_thread() is threading.main_thread():
                # ray.init installs a handler of its own, and never takes it away.
                stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
            if embedded := address == "local" or not (address or _JOB_CONFIG in os.environ):
                _embed(scratch, stack)
            else:
                stack.callback(ray.shutdown)
                _join(address or "auto")
        yield embedded


def _embed(scratch: Path, stack: ExitStack) -> None:
    # Ray asks the clouds' metadata addresses where it runs, unless its home holds this file.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    # A token in the environment, because the workers get the real home back and Ray would look
    # for it there. Ray caches it, and this one must not outlive its cluster.
    stack.enter_context(environment(_EMBEDDED | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}))
    tokens = AuthenticationTokenLoader.instance()
    tokens.reset_cache()
    stack.callback(tokens.reset_cache)
    # Ray read the variable above when it was imported.
    stack.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
    ray_constants.ENABLE_RAY_CLUSTER = False
    stack.callback(ray.shutdown, wait_for_processes=True)
    for service in _UNUSED_SERVICES:
        stack.enter_context(patch.object(Node, service))
    cpus = joblib.cpu_count()
    if cpus <= _MOST_WARMED:
        warm = {
            "RAY_preload_python_modules": "danetune.cluster.preload",
            # Else Ray ends its idle workers the moment that Tune reserves the cores for them.
            "RAY_num_workers_soft_limit": str(cpus),
        }
        stack.enter_context(environment(warm))
    housed = partial(_housed, services.start_ray_process, scratch)
    with patch.object(services, "start_ray_process", housed):
        ray.init(
            "local",
            # Ray would see a container's quota, but not an affinity mask.
            num_cpus=cpus,
            include_dashboard=False,
            log_to_driver=False,
            _temp_dir=str(scratch),
        )


def _housed(start: Callable[..., Any], home: Path, *arguments: Any, **options: Any) -> Any:
    """Only Ray's processes get that home. This one may be reading with the user's credentials."""
    homes = {"HOME": str(home), _REAL_HOME: str(Path.home())}
    return start(
        *arguments, **options | {"env_updates": (options.get("env_updates") or {}) | homes}
    )


def restore_home() -> None:
    """In a worker of an embedded Ray, bring back the user's credentials and caches."""
    if home := os.environ.get(_REAL_HOME):
        os.environ["HOME"] = home


def _join(address: str) -> None:
    if "://" in address:
        raise InputError(
            f"--address takes 'auto', 'local' or the head's HOST:PORT, not {address}. "
            "From outside the cluster, use `ray job submit`."
        )
    # Ray refuses a field that both the job and its driver set.
    job = json.loads(os.environ.get(_JOB_CONFIG, "{}")).get("runtime_env") or {}
    package = {} if "py_modules" in job else {"py_modules": [str(_PACKAGE)]}
    try:
        ray.init(address, runtime_env=package, log_to_driver=False)
    except (ConnectionError, ValueError, AuthenticationError) as error:
        raise InputError(f"Cannot join Ray at {address}: {' '.join(str(error).split())}") from error


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    file = logging.FileHandler(path)
    file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s %(message)s"))
    loggers = [logging.getLogger(name) for name in ("ray", "ray.tune", "ray.train", "ray.air")]
    before = [(logger.handlers, logger.propagate) for logger in loggers]
    for logger in loggers:
        logger.handlers, logger.propagate = [file], False
    try:
        yield
    finally:
        for logger, (handlers, propagate) in zip(loggers, before, strict=True):
            logger.handlers, logger.propagate = handlers, propagate
        file.close()
