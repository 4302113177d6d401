"""Load `danetune serve`, check every answer, and time it beside a bare FastAPI route.

    python benchmarks/serving.py MODEL TABLE [--requests N] [--clients N] [--workers N] [--rounds N]

Each client keeps one connection, and sends its next request when it has an answer. A good request
has one row of TABLE. Bad and oversized ones are mixed in, and are extra. The bare route is sent
the same good requests: it parses the JSON and returns a constant.
"""

import argparse
import asyncio
import json
import random
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pyarrow import parquet

from danetune.serving.options import ServeOptions
from danetune.settings import ReadOptions
from danetune.tables.readers import open_table

DANETUNE = [sys.executable, "-m", "danetune"]
LIMITS = ServeOptions()
# Requests of each sort, for every 1,000 good ones.
BAD, OVERSIZED = 50, 2
PATIENCE, WARM_UP = 60, 200


@dataclass(frozen=True)
class Case:
    """A request, with the status and the `expected` keys of the right answer."""

    wire: bytes
    status: int
    expected: dict


def post(body: object, content_type: str = "application/json", chunked: bool = False) -> bytes:
    data = body if isinstance(body, bytes) else json.dumps(body, default=str).encode()
    framing = "Transfer-Encoding: chunked" if chunked else f"Content-Length: {len(data)}"
    head = f"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Type: {content_type}\r\n{framing}\r\n\r\n"
    return head.encode() + (b"%x\r\n%b\r\n0\r\n\r\n" % (len(data), data) if chunked else data)


def get(path: str) -> bytes:
    return f"GET {path} HTTP/1.1\r\nHost: x\r\n\r\n".encode()


def bad_cases(row: dict, column: str) -> list[Case]:
    named = {"row": 1, "column": column}
    without = {name: cell for name, cell in row.items() if name != column}
    cells = [1, 2], {"a": 1}, float("nan"), "\ud800", 10**500
    return [
        *(Case(post({"rows": [row, row | {column: cell}]}), 422, named) for cell in cells),
        Case(post({"rows": [row, without]}), 422, named),
        Case(post({"rows": []}), 422, {}),
        Case(post(b'{"rows": [{'), 400, {}),
        Case(post(b"[" * 5000), 400, {}),
        Case(post({"rows": [row]}, "text/plain"), 415, {}),
    ]


def oversized_cases() -> list[Case]:
    large = b" " * (LIMITS.max_request_size + 1)
    many = {"rows": [{}] * (LIMITS.max_request_rows + 1)}
    return [Case(wire, 413, {}) for wire in (post(large), post(large, chunked=True), post(many))]


class Client:
    def __init__(self, port: int) -> None:
        self._port, self._streams = port, None

    async def send(self, wire: bytes) -> tuple[int, bytes, float]:
        """The status, the body and the seconds. A request that is lost has status 0."""
        began = time.perf_counter()
        try:
            async with asyncio.timeout(PATIENCE):
                self._streams = self._streams or await asyncio.open_connection(
                    "127.0.0.1", self._port
                )
                reader, writer = self._streams
                writer.write(wire)
                await writer.drain()
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        except (OSError, EOFError):
            head, body = b"HTTP/1.1 0 connection: close", b"{}"
        if b"connection: close" in head:
            self.close()
        return int(head.split()[1]), body, time.perf_counter() - began

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
        self._streams = None


async def load(port: int, wires: list[bytes], clients: int) -> tuple[list, float]:
    replies, queue = [None] * len(wires), enumerate(wires)

    async def work(client: Client) -> None:
        for index, wire in queue:
            replies[index] = await client.send(wire)
        client.close()

    began = time.perf_counter()
    await asyncio.gather(*(work(Client(port)) for _ in range(clients)))
    return replies, time.perf_counter() - began


def timing(port: int, cases: list[Case], clients: int, faults: Counter) -> list[float]:
    """Good requests a second, and their median, 95th and 99th percentile latencies in ms."""
    replies, seconds = asyncio.run(load(port, [case.wire for case in cases], clients))
    latencies = []
    for case, (status, body, latency) in zip(cases, replies, strict=True):
        faults["requests"] += 1
        if not status:
            faults["lost"] += 1
        elif status != case.status or not agrees(json.loads(body), case.expected):
            faults["wrong"] += 1
        if case.status == 200:
            latencies.append(1000 * latency)
    return [len(latencies) / seconds, *np.percentile(latencies, [50, 95, 99])]


def agrees(answer: dict, expected: dict) -> bool:
    """To the last bit."""
    return all(answer.get(key) == value for key, value in expected.items())


async def beside_a_large_request(port: int, large: bytes, probes: list[bytes]) -> None:
    async def probe(wire: bytes) -> float:
        client, longest = Client(port), 0.0
        while not request.done():
            status, _, seconds = await client.send(wire)
            longest = max(longest, seconds if status == 200 else np.inf)
            await asyncio.sleep(0.01)
        client.close()
        return 1000 * longest

    request = asyncio.create_task(load(port, [large], 1))
    health, small = await asyncio.gather(*map(probe, probes))
    [(status, _, seconds)], _ = await request
    print(
        f"{LIMITS.max_request_rows:,} rows in one request: status {status} in {seconds:.2f} s. "
        f"Meanwhile /health took at most {health:.0f} ms, and one row {small:.0f} ms."
    )


@contextmanager
def started(command: list[str]) -> Iterator[int]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield int(process.stdout.readline().rpartition(":")[2])
        finally:
            process.terminate()


def run_bare() -> None:
    import uvicorn
    from fastapi import FastAPI, Request

    app = FastAPI()

    @app.post("/predict")
    async def predict(request: Request) -> dict:
        await request.json()
        return {"predictions": [{"prediction": 0.5}], "notices": []}

    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"port:{listener.getsockname()[1]}", flush=True)
    config = uvicorn.Config(app, log_level="warning", access_log=False, timeout_keep_alive=75)
    uvicorn.Server(config).run([listener])


def rows_and_predictions(model: str, table: str) -> tuple[list[dict], list[dict]]:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "predictions.parquet")
        subprocess.run([*DANETUNE, "predict", model, table, "--out", out], check=True)
        predictions = parquet.read_table(out).to_pylist()
    return open_table(table, ReadOptions(), keep_blank=True).read().to_pylist(), predictions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("table")
    for name, default in {"requests": 10_000, "clients": 16, "workers": 1, "rounds": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given, rng, faults = parser.parse_args(), random.Random(0), Counter(lost=0, wrong=0)
    rows, predictions = rows_and_predictions(given.model, given.table)
    good = [
        Case(post({"rows": [rows[n]]}), 200, {"predictions": [predictions[n]]})
        for n in np.arange(given.requests) % len(rows)
    ]
    constant = [Case(case.wire, 200, {}) for case in good]
    flags = ["--port", "0", "--workers", str(given.workers)]
    with (
        started([*DANETUNE, "serve", given.model, *flags]) as port,
        started([sys.executable, __file__, "--bare"]) as bare,
    ):
        [(_, schema, _)], _ = asyncio.run(load(port, [get("/openapi.json")], 1))
        column = json.loads(schema)["components"]["schemas"]["Row"]["required"][0]
        mixed = good + rng.choices(bad_cases(rows[0], column), k=BAD * len(good) // 1000)
        mixed += rng.choices(oversized_cases(), k=OVERSIZED * len(good) // 1000)
        rng.shuffle(mixed)
        runs = {
            "danetune, with bad requests": (port, mixed, given.clients),
            "danetune": (port, good, given.clients),
            "bare FastAPI": (bare, constant, given.clients),
            "danetune, one client": (port, good[: len(good) // 10], 1),
            "bare FastAPI, one client": (bare, constant[: len(good) // 10], 1),
        }
        for server, cases in ((port, good), (bare, constant)):
            timing(server, cases[:WARM_UP], given.clients, faults)
        rounds = [[timing(*run, faults) for run in runs.values()] for _ in range(given.rounds)]
        print(f"{'median of the rounds':30}{'a second':>10}{'p50 ms':>9}{'p95 ms':>9}{'p99 ms':>9}")
        for name, (rate, *latencies) in zip(runs, np.median(rounds, axis=0), strict=True):
            print(f"{name:30}{rate:10,.0f}" + "".join(f"{ms:9.2f}" for ms in latencies))
        large = post({"rows": rng.choices(rows, k=LIMITS.max_request_rows)})
        asyncio.run(beside_a_large_request(port, large, [get("/health"), good[0].wire]))
    print("Of {requests:,} requests, {lost} were lost and {wrong} wrong.".format_map(faults))
    sys.exit(bool(faults["lost"] or faults["wrong"]))


if __name__ == "__main__":
    run_bare() if sys.argv[1:] == ["--bare"] else main()
