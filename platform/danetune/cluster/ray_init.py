"""Join a Ray cluster, or start a private one that stays on loopback and leaves nothing behind."""

import logging
import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import joblib
import ray
from ray.exceptions import AuthenticationError

from danetune.cluster import ray_compat
from danetune.errors import InputError

LOG = "ray.log"
_REAL_HOME = "DANETUNE_HOME"
_PACKAGE = Path(__file__).parents[1]
# Ray starts one worker per CPU. With more CPUs than this, many workers may never run a fit, so
# preloading libraries in all of them would be wasted.
_MAX_PRELOADED_WORKERS = 8


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for the duration of the block."""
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
def connect(
    address: str | None,
    scratch: Path,
    check: Callable[[], None] = lambda: None,
    *,
    preload: bool = True,
) -> Iterator[bool]:
    """Yield whether Ray is embedded. If the caller has started Ray, use it and leave it running.

    `check` may raise, to abandon the start of an embedded Ray. With `preload`, its workers import
    the libraries of a search as they start.
    """
    if ray_compat.is_client_connected():
        raise InputError(
            "This process is connected through Ray Client, and a search must be driven from inside "
            "its cluster. Call ray.shutdown() first, or use `ray job submit`."
        )
    with ExitStack() as stack:
        stack.enter_context(_logging_to(scratch / LOG))
        embedded = False
        if not ray.is_initialized():
            stack.enter_context(ray_compat.no_signal_handlers())
            is_job = ray_compat.job_runtime_env() is not None
            if embedded := address == "local" or not (address or is_job):
                _start_embedded(scratch, stack, check, preload=preload)
            else:
                stack.callback(ray.shutdown)
                _join(address or "auto")
        yield embedded


def _start_embedded(
    scratch: Path, stack: ExitStack, check: Callable[[], None], *, preload: bool
) -> None:
    # With this file in their home, Ray's processes do not query the cloud metadata addresses. The
    # driver keeps the real home, because it may be reading a table with the user's credentials.
    (scratch / ray_compat.LAUNCHER_CONFIG).write_text("{}")
    homes = {"HOME": str(scratch), _REAL_HOME: str(Path.home())}
    # The token is passed in the environment: Ray would look for a token file in the home, which
    # differs between these processes. It is valid for this cluster only.
    token = {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    stack.enter_context(environment(ray_compat.OFFLINE_ENVIRONMENT | token))
    stack.enter_context(ray_compat.reloaded_auth_token())
    stack.enter_context(ray_compat.driver_on_loopback())
    stack.callback(ray.shutdown, wait_for_processes=True)
    # Ray's own count respects a container's quota, but not an affinity mask.
    cpus = joblib.cpu_count()
    if preload and cpus <= _MAX_PRELOADED_WORKERS:
        variables = ray_compat.preload_environment("danetune.cluster.preload", workers=cpus)
        stack.enter_context(environment(variables))
    ray_compat.init_local(
        scratch, homes, check, num_cpus=cpus, include_dashboard=False, log_to_driver=False
    )


def restore_home() -> None:
    """In a worker of an embedded Ray, restore HOME, for the user's credentials and caches."""
    if home := os.environ.get(_REAL_HOME):
        os.environ["HOME"] = home


def _join(address: str) -> None:
    if "://" in address:
        raise InputError(
            f"--address takes 'auto', 'local' or the head's HOST:PORT, not {address}. "
            "From outside the cluster, use `ray job submit`."
        )
    # Ray rejects a runtime environment field that both the job and its driver set.
    job = ray_compat.job_runtime_env() or {}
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
