"""The command that serves a model over HTTP."""

import ipaddress
import signal
import sys
from typing import Annotated, Any

import typer

from danetune.cli.arguments import MODEL_ARGUMENT, decision_and_reading, notify, without_unset
from danetune.cli.flags import DECISION, READING, Flag, with_flags
from danetune.credentials import redact

_SERVER = (
    Flag("host", "ADDRESS", "Default: 127.0.0.1. 0.0.0.0 lets other machines connect."),
    Flag("port", "N", "Default: 8000. 0 takes any free port."),
    Flag("workers", "N", "Processes, each with a copy of the model. Default: 1."),
    Flag("max_request_size", "SIZE", "The limit on a request's body. Default: 10MB."),
    Flag("max_request_rows", "N", "The limit on a request's rows. Default: 10,000."),
    Flag("strict", None, "Refuse an unreadable cell, in place of taking it as missing."),
)
# The other reading flags are about files.
_READING = tuple(flag for flag in READING if flag.name in ("decimal", "day_first", "timezone"))


@with_flags(Server=_SERVER, Decision=DECISION, Reading=_READING)
def serve(model: Annotated[str, MODEL_ARGUMENT], **flags: Any) -> None:
    """Answer requests for predictions over HTTP."""
    # Until the server listens, there is no request to finish.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

    from danetune.api.run import find_bundle
    from danetune.serving import server
    from danetune.serving.options import ServeOptions
    from danetune.serving.service import Deployment
    from danetune.settings import validated

    def announce(host: str, port: int) -> None:
        if not ipaddress.ip_address(host).is_loopback:
            notify(["This server has no access control: anyone who can reach it can use it."])
        typer.echo(
            f"Serving {redact(model)} at http://{f'[{host}]' if ':' in host else host}:{port}"
        )

    options = validated(ServeOptions, without_unset({f.name: flags.pop(f.name) for f in _SERVER}))
    decision, reading = decision_and_reading(flags)
    deployment = Deployment(
        options=options, decision=decision, reading=reading, bundle=find_bundle(model)
    )
    server.serve(deployment, announce)
