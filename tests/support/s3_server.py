"""A real S3 server, SeaweedFS, on this machine's loopback."""

import json
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from pyarrow import fs

from support.commands import wait_until
from support.simulated_cluster import owned

CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "tester",
    "AWS_SECRET_ACCESS_KEY": "not-a-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


@contextmanager
def s3_server(folder):
    """Gives the variables with which pyarrow reaches it, and a client. Its bucket is `bucket`."""
    if not (weed := shutil.which("weed")):
        pytest.skip("needs SeaweedFS's `weed` on PATH")
    key, secret = CREDENTIALS["AWS_ACCESS_KEY_ID"], CREDENTIALS["AWS_SECRET_ACCESS_KEY"]
    user = {"name": "tester", "credentials": [{"accessKey": key, "secretKey": secret}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    services = ("master", "volume", "filer", "s3")
    names = [f"{service}.port{kind}" for service in services for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        *(weed, "server", "-s3", f"-dir={folder}", f"-s3.config={folder / 's3.json'}"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=32", "-s3.port.iceberg=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    client = fs.S3FileSystem(
        access_key=key,
        secret_key=secret,
        region=CREDENTIALS["AWS_DEFAULT_REGION"],
        endpoint_override=endpoint,
        allow_bucket_creation=True,
    )

    def ready():
        try:
            client.create_dir("bucket")
            client.open_output_stream("bucket/ready").close()
        except OSError:
            return False
        return True

    with (
        (folder / "log").open("w") as log,
        owned(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT) as process,
    ):
        wait_until(ready, process)
        yield CREDENTIALS | {"AWS_ENDPOINT_URL": endpoint}, client
