"""`predict` and `serve` give what a fixture's model did when written: check_served.py FOLDER MODEL

It needs only danetune-runtime.
"""

import csv
import json
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.error import URLError
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np

DANETUNE = [sys.executable, *["-S"] * sys.flags.no_site, "-m", "danetune"]


def served(model, rows):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    fetch, address = build_opener(ProxyHandler({})).open, f"http://127.0.0.1:{port}"
    with subprocess.Popen([*DANETUNE, "serve", model, "--port", str(port)]) as server:
        try:
            for _ in range(1200):
                assert server.poll() is None, "The server ended."
                with suppress(URLError), fetch(f"{address}/health"):
                    break
                time.sleep(0.1)
            for page in ("metrics", "openapi.json"):
                fetch(f"{address}/{page}").close()
            body, kind = json.dumps({"rows": rows}).encode(), {"Content-Type": "application/json"}
            with fetch(Request(f"{address}/predict", body, kind)) as answer:
                return json.load(answer)["predictions"]
        finally:
            server.terminate()


def check(folder, name):
    model, table = folder / "run/models" / name, folder / "rows.csv"
    wanted = json.loads((folder / "expected.json").read_text())[name]
    printed = subprocess.check_output([*DANETUNE, "predict", model, table], text=True)
    rows = list(csv.DictReader(table.read_text().splitlines()))
    for answers in (list(csv.DictReader(printed.splitlines())), served(model, rows)):
        assert [row["prediction"] for row in answers] == wanted["prediction"]
        chances = [[float(row[key]) for key in row if key.startswith("p_")] for row in answers]
        np.testing.assert_allclose(chances, wanted["probabilities"], atol=1e-4)
    print(f"Predicted with and served {model}.")


if __name__ == "__main__":
    check(Path(sys.argv[1]), sys.argv[2])
