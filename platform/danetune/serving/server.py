"""The server's socket, its worker processes and its shutdown."""

import errno
import gc
import multiprocessing
import os
import signal
import socket
import tempfile
from collections.abc import Callable
from functools import partial

import pyarrow as pa
import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from danetune.errors import InputError, RunError
from danetune.serving.app import create_app
from danetune.serving.logs import LOG_CONFIG
from danetune.serving.metrics import FOLDER_VARIABLE
from danetune.serving.options import ServeOptions
from danetune.serving.service import Deployment, Service
from danetune.threads import DaemonCall

_BACKLOG = 2048
# Longer than the 60 s for which proxies commonly keep an idle connection, so that they close it.
_KEEP_ALIVE_SECONDS = 75
_SHUTDOWN_SECONDS = 60
# How long a worker may take to load the model, or to answer the supervisor.
_WORKER_SECONDS = 300

Announce = Callable[[str, int], None]


def serve(deployment: Deployment, announce: Announce) -> None:
    """Serve until SIGTERM or SIGINT. `announce` gets the host and the port once all is ready."""
    options = deployment.options
    # With several workers too, so that a model that cannot be loaded gives one message.
    service = Service(deployment)
    with _listen(options) as listener:
        ready = partial(announce, *listener.getsockname()[:2])
        if options.workers == 1:
            _run_here(service, listener, ready)
        else:
            del service
            _run_workers(deployment, listener, ready)


def _listen(options: ServeOptions) -> socket.socket:
    host, port = options.host.strip("[]") or options.host, options.port
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        flag = "--port" if number in (errno.EADDRINUSE, errno.EACCES) else "--host"
        reason = os.strerror(number) if number > 0 else "No such host"
        raise InputError(
            f"Cannot listen on port {port} of {host}: {reason}. Give another {flag}."
        ) from error
    # Connections inherit this. Without it, the end of each answer waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _config(factory: Callable[[], FastAPI], workers: int) -> uvicorn.Config:
    return uvicorn.Config(
        factory,
        factory=True,
        workers=workers,
        backlog=_BACKLOG,
        ws="none",
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        # It would have each request's path and query string, where a client may put cells.
        access_log=False,
        log_config=LOG_CONFIG,
        log_level="warning",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        timeout_worker_healthcheck=_WORKER_SECONDS,
    )


def _app(service: Service, metrics_folder: str | None = None) -> FastAPI:
    app = create_app(service, metrics_folder)
    # A full collection would otherwise visit every module's objects, while requests wait.
    gc.freeze()
    return app


def _run_here(service: Service, listener: socket.socket, ready: Callable[[], None]) -> None:
    server = uvicorn.Server(_config(partial(_app, service), 1))
    server.config.load()
    # Once it has shut down, uvicorn raises the signal again for the handlers that it found.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)
    ready()
    server.run([listener])


def _run_workers(
    deployment: Deployment, listener: socket.socket, ready: Callable[[], None]
) -> None:
    """Each worker, and any that replaces one, is sent the bundle that this process has read."""
    with tempfile.TemporaryDirectory(prefix="danetune-metrics-") as folder:
        os.environ[FOLDER_VARIABLE] = folder
        config = _config(partial(_worker_app, deployment, folder), deployment.options.workers)
        _Supervisor(config, listener, ready).run()


def _worker_app(deployment: Deployment, metrics_folder: str) -> FastAPI:
    DaemonCall(_stop_with_parent)
    threads = max(1, pa.cpu_count() // deployment.options.workers)
    return _app(Service(deployment, threads), metrics_folder)


def _stop_with_parent() -> None:
    """The workers of a supervisor that was killed would keep its port, and serve its model."""
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.raise_signal(signal.SIGTERM)


class _Supervisor(Multiprocess):
    def __init__(
        self, config: uvicorn.Config, listener: socket.socket, ready: Callable[[], None]
    ) -> None:
        super().__init__(config, [listener])
        self._ready = ready

    def init_processes(self) -> None:
        super().init_processes()
        if all(process.wait_until_ready(_WORKER_SECONDS) for process in self.processes):
            self._ready()
        elif not self.signal_queue:
            self.terminate_all()
            self.join_all()
            raise RunError("A worker did not start. If memory is short, give fewer --workers.")
        else:
            self.should_exit.set()

    def terminate_all(self) -> None:
        # While this copy of the socket is open, new clients connect and then get no answer.
        for listener in self.sockets:
            listener.close()
        super().terminate_all()
