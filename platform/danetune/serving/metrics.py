"""Prometheus metrics. No label's value comes from a request, so the series are bounded."""

import time
from collections.abc import Collection
from http import HTTPStatus

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from danetune.bundles.scorer import PredictionWarnings

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# In a process that starts with this variable, prometheus_client keeps its values in that folder.
FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    """With the `folder` that several workers share, each of them reports the sums over all."""

    def __init__(self, sha256: str, folder: str | None) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = own = CollectorRegistry()
        self._requests = Counter(
            "danetune_requests", "Requests answered.", ["route", "status"], registry=own
        )
        self._seconds = Histogram(
            "danetune_request_duration_seconds",
            "From a request's headers to those of its answer.",
            ["route"],
            registry=own,
            buckets=_SECONDS,
        )
        self._rows = Counter("danetune_rows", "Rows predicted.", registry=own)
        self._noticed = Counter(
            "danetune_noticed_cells", "Cells in notices.", ["kind", "column"], registry=own
        )
        model = Gauge(
            "danetune_model_info", "The model.", ["sha256"], registry=own, multiprocess_mode="max"
        )
        model.labels(sha256).set(1)
        if folder:
            self._registry = CollectorRegistry()
            MultiProcessCollector(self._registry, folder)  # type: ignore[no-untyped-call]

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, int(status)).inc()
        self._seconds.labels(route).observe(seconds)

    def count_rows(self, rows: int, input_warnings: PredictionWarnings) -> None:
        self._rows.inc(rows)
        cells = input_warnings.cells
        for kind, by_column in (
            ("unreadable", cells.unreadable),
            ("out_of_range", cells.out_of_range),
            ("rescaled", cells.rescaled),
            ("unseen_level", input_warnings.unseen),
        ):
            for column, count in by_column.items():
                self._noticed.labels(kind, column).inc(count)

    def text(self) -> bytes:
        return generate_latest(self._registry)


class MetricsMiddleware:
    """Counts and times each request. A path that is none of `routes` is counted as `other`."""

    def __init__(self, app: ASGIApp, metrics: Metrics, routes: Collection[str]) -> None:
        self._app, self._metrics, self._routes = app, metrics, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = scope["path"] if scope.get("path") in self._routes else "other"
        began, counted = time.perf_counter(), False

        async def counting(message: Message) -> None:
            nonlocal counted
            # Before it is sent, so that a client that has its answer finds it counted.
            if message["type"] == "http.response.start":
                counted = True
                self._metrics.count_request(route, message["status"], time.perf_counter() - began)
            await send(message)

        try:
            await self._app(scope, receive, counting)
        except Exception:
            if not counted:
                status = HTTPStatus.INTERNAL_SERVER_ERROR
                self._metrics.count_request(route, status, time.perf_counter() - began)
            raise
