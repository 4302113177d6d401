"""A real `danetune serve` on loopback, and a client from the standard library."""

import json
import re
import socket
import subprocess
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from support.commands import DANETUNE, PATIENCE
from support.simulated_cluster import owned

JSON = {"Content-Type": "application/json"}


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen
    port: int
    log: Path

    def request(self, method, path, body=None, headers=JSON):
        with closing(HTTPConnection("127.0.0.1", self.port, PATIENCE)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return Reply(response.status, response.read())

    def get(self, path):
        return self.request("GET", path)

    def predict(self, rows):
        return self.request("POST", "/predict", json.dumps({"rows": rows}))

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics").body.decode())
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def begin(self, *headers):
        """A socket on which a POST's headers have been sent, and none of its body."""
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        lines = "POST /predict HTTP/1.1", "Host: test", "Content-Type: application/json", *headers
        connection.sendall("\r\n".join([*lines, "", ""]).encode())
        return connection

    def listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def reply_on(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        return Reply(response.status, response.read())


@contextmanager
def serving(model, log, *flags, **options):
    command = [*DANETUNE, "serve", *map(str, [model, "--port", 0, *flags])]
    with (
        log.open("w") as errors,
        owned(command, stdout=subprocess.PIPE, stderr=errors, **options) as process,
    ):
        address = re.search(r" at http://127\.0\.0\.1:(\d+)$", process.stdout.readline())
        assert address, log.read_text()
        yield Server(process, int(address[1]), log)
