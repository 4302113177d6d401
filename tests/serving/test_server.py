"""The command, through real servers on loopback."""

import csv
import json
import logging
import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from danetune.serving.logs import CellFreeFormatter
from support.commands import wait_until
from support.runs import command
from support.servers import JSON, reply_on, serving

DANET = "2/run/models/danet"
LIMIT = 100_000
SECRET = "private-cell"
# Makes a server's predictions fail, with a message that quotes the rows.
FAULT = """
from danetune.serving.service import Service

def steps(self, body):
    raise KeyError(body)

Service.steps = steps
"""


@pytest.fixture(scope="module")
def rows(kept):
    return list(csv.DictReader((kept / "2/rows.csv").read_text().splitlines()))


@pytest.fixture(scope="module")
def server(kept, tmp_path_factory):
    flags = "--max-request-size", "100kB", "--max-request-rows", 300, "--day-first"
    with serving(kept / DANET, tmp_path_factory.mktemp("server") / "log", *flags) as server:
        yield server


def ends_cleanly(server, rows):
    """A request that has begun when SIGTERM comes is answered, and no new one is taken."""
    body, expected = json.dumps({"rows": rows}).encode(), server.predict(rows)
    with server.begin(f"Content-Length: {len(body)}", "Expect: 100-continue") as connection:
        assert connection.recv(1000).startswith(b"HTTP/1.1 100")
        server.process.terminate()
        wait_until(lambda: not server.listens())
        connection.sendall(body)
        assert reply_on(connection) == expected
    return server.process.wait(60) == 0


def test_clients_at_once_get_their_own_rows_as_predict_gives_them(kept, server, rows, capfd):
    expected = command(capfd, "predict", kept / DANET, kept / "2/rows.csv").frame()
    requests = [[n % 12] for n in range(100)] + [[*range(12)] * 25] * 3
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda own: server.predict([rows[n] for n in own]), requests[::-1])
    for own, reply in zip(requests[::-1], replies, strict=True):
        found = [row["p_churned"] for row in reply.json["predictions"]]
        assert found == pytest.approx(expected.p_churned[own].astype(float).tolist(), abs=1e-9)


def test_the_reading_flags_apply(server, rows):
    replies = [server.predict([rows[0] | {"day": day}]) for day in ("01/02/2024", "2024-02-01")]
    assert replies[0] == replies[1] != server.predict([rows[0] | {"day": "2024-01-02"}])


def test_a_refusal_has_the_row_and_the_column(server, rows):
    reply = server.predict([rows[0], rows[1] | {"x": [1]}])
    assert (reply.status, reply.json["row"], reply.json["column"]) == (422, 1, "x")
    assert server.predict([{}] * 301).status == 413


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("POST", "/predict", {"Content-Type": "Application/JSON; charset=utf-8"}, 200),
        ("POST", "/predict", {"Content-Type": "text/plain"}, 415),
        ("POST", "/predict", {}, 415),
        ("POST", "/predict", JSON | {"Content-Encoding": "gzip"}, 415),
        ("GET", "/predict", JSON, 405),
        ("GET", "/docs", JSON, 404),
        ("GET", "/redoc", JSON, 404),
    ],
)
def test_only_json_is_taken_and_there_is_no_page(server, rows, method, path, headers, status):
    reply = server.request(method, path, json.dumps({"rows": rows}), headers)
    assert (reply.status, "detail" in reply.json) == (status, status != 200)


def test_a_large_body_is_refused_before_it_has_all_come(server, rows):
    with server.begin(f"Content-Length: {LIMIT + 1}") as connection:
        assert reply_on(connection).status == 413
    with server.begin("Transfer-Encoding: chunked") as connection:
        connection.sendall((b"%x\r\n%b\r\n" % (LIMIT // 2, b" " * (LIMIT // 2))) * 3)
        assert "100,000 bytes" in reply_on(connection).json["detail"]
    whole = json.dumps({"rows": rows}).ljust(LIMIT).encode()
    assert server.request("POST", "/predict", iter([whole[:9], whole[9:]])).status == 200


def test_a_client_that_sends_everything_first_still_gets_the_refusal(server):
    reply = server.request("POST", "/predict", b" " * 30_000_000, JSON | {"Connection": "close"})
    assert reply.status == 413


def test_health_and_the_schema_describe_the_model(server):
    model = server.get("/health").json["model"]
    assert (model["task"], model["families"]) == ("binary", ["danet"])
    assert server.metric("danetune_model_info", sha256=model["sha256"]) == 1
    schemas = server.get("/openapi.json").json["components"]["schemas"]
    assert schemas["Request"]["properties"]["rows"]["maxItems"] == 300
    assert schemas["Row"]["properties"]["day"]["x-kind"] == "date"


def test_no_cell_reaches_the_log_or_the_metrics(server, rows):
    before = server.metric("danetune_noticed_cells_total", kind="unreadable", column="x")
    assert server.predict([rows[0] | {"x": SECRET, "shop": SECRET, SECRET: 1}]).status == 200
    assert server.predict([{SECRET: SECRET}]).status == 422
    assert server.get(f"/{SECRET}?x={SECRET}").status == 404
    assert server.request("PRIVATE-CELL", "/predict").status == 405
    with server.begin("Content-Length: 99") as connection:
        connection.sendall(SECRET.encode())
    # After the answer, a malformed chunk makes uvicorn raise an error that quotes it.
    with server.begin("Transfer-Encoding: chunked", "Content-Encoding: gzip") as connection:
        assert reply_on(connection).status == 415
        connection.sendall(f"{SECRET}\r\n".encode())
        wait_until(lambda: "Invalid HTTP request" in server.log.read_text())
    after = server.metric("danetune_noticed_cells_total", kind="unreadable", column="x")
    assert (after - before, server.metric("danetune_requests_total", status="500")) == (1, 0)
    assert SECRET not in (server.log.read_text() + server.get("/metrics").body.decode()).lower()


def test_a_traceback_has_its_frames_and_no_message():
    try:
        try:
            float(SECRET)
        except ValueError as error:
            raise KeyError(SECRET) from error
    except KeyError:
        record = logging.makeLogRecord({"msg": f"Failed\n{SECRET}", "exc_info": sys.exc_info()})
    text = CellFreeFormatter().format(record)
    assert all(word in text for word in ("Failed", "KeyError", "ValueError", "float(SECRET)"))
    assert SECRET not in text


def test_a_fault_is_a_500_that_logs_no_cell_and_ctrl_c_exits_with_0(kept, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FAULT)
    path = os.pathsep.join([str(tmp_path), *sys.path])
    with serving(kept / DANET, tmp_path / "log", env=os.environ | {"PYTHONPATH": path}) as server:
        reply = server.predict([{"x": SECRET}])
        assert (reply.status, server.metric("danetune_requests_total", status="500")) == (500, 1)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0
    assert "KeyError, raised at" in server.log.read_text()
    assert SECRET not in server.log.read_text() + reply.body.decode()


def test_sigterm_lets_a_request_finish_and_a_danet_needs_no_learner(kept, rows, tmp_path):
    listing = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    with serving(kept / DANET, tmp_path / "log", env=listing) as server:
        assert ends_cleanly(server, rows)
    lines = server.log.read_text().splitlines()
    assert [line for line in lines if not line.startswith("import time:")] == []
    imported = {line.split("|")[-1].strip() for line in lines}
    assert imported & {"fastapi", "onnx", "ray", "sklearn", "torch"} == {"fastapi"}


def workers_of(server):
    children = psutil.Process(server.process.pid).children()
    live = (child for child in children if child.status() != psutil.STATUS_ZOMBIE)
    return [child for child in live if "--multiprocessing-fork" in child.cmdline()]


def test_workers_share_the_metrics_and_keep_the_model_when_its_folder_changes(kept, rows, tmp_path):
    model = shutil.copytree(kept / DANET, tmp_path / "model")
    with serving(model, tmp_path / "log", "--workers", 2) as server:
        health, expected = server.get("/health"), server.predict(rows)
        shutil.rmtree(model)
        shutil.copytree(kept / "2/trend", model)
        first, second = workers_of(server)
        # With one worker paused, the other takes the request.
        for paused in (first, second):
            paused.suspend()
            assert server.predict(rows) == expected
            paused.resume()
        first.kill()
        second.kill()
        wait_until(lambda: not (first.is_running() or second.is_running()))
        assert (server.get("/health"), server.predict(rows)) == (health, expected)
        assert server.metric("danetune_rows_total") == 4 * len(rows)
        assert server.metric("danetune_requests_total", route="/predict", status="200") == 4
        assert server.metric("danetune_request_duration_seconds_count", route="/predict") == 4
        assert server.metric("danetune_model_info") == 1
        assert ends_cleanly(server, rows)
    assert server.log.read_text() == ""


def test_workers_stop_when_their_supervisor_is_killed(kept, tmp_path):
    private = os.environ | {"TMPDIR": str(tmp_path)}
    with serving(kept / DANET, tmp_path / "log", "--workers", 2, env=private) as server:
        server.process.kill()
        wait_until(lambda: not server.listens())


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        (DANET, [], "Address already in use. Give another --port."),
        ("2", [], "neither a model nor a run"),
        ("2/trend", ["--threshold", 0.5], "--threshold is for two classes"),
        (DANET, ["--workers", 0], "workers cannot be '0'"),
        (DANET, ["--host", ""], "host cannot be ''"),
        (DANET, ["--max-request-size", "big"], "max_request_size cannot be 'big'"),
    ],
)
def test_a_server_that_cannot_start_gives_one_message(kept, server, capfd, model, flags, message):
    handler = signal.getsignal(signal.SIGTERM)
    said = command(capfd, "serve", kept / model, "--port", server.port, *flags)
    signal.signal(signal.SIGTERM, handler)
    assert (said.status, said.out, said.err.count("\n")) == (2, "", 1)
    assert message in said.err
