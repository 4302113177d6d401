"""The `danetune` command."""

import atexit
import gc
import os
import signal
import sys
import time
from collections.abc import Sequence

# The status of a command that Ctrl-C ended, as in Typer and in shells.
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> None:
    # The budget runs from here, before anything slow is imported.
    began = time.monotonic()
    if arguments is None:
        # This is a standalone process, so reduce garbage collection: it would take a fifth of the
        # import time, and most of the exit time.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    try:
        _run(arguments, began)
    except (KeyboardInterrupt, SystemExit) as ending:
        if arguments is None and getattr(ending, "code", _INTERRUPTED) == _INTERRUPTED:
            # A normal exit would print a traceback, or wait for a thread that is still reading.
            sys.stdout.flush()
            os._exit(_INTERRUPTED)
        raise
    finally:
        if arguments is None:
            # Only the interpreter's clean-up is left.
            signal.signal(signal.SIGINT, signal.SIG_IGN)


def _run(arguments: Sequence[str] | None, began: float) -> None:
    from danetune.cli.commands import app
    from danetune.cli.exits import exiting_on_errors
    from danetune.cli.runtime import runtime_app
    from danetune.installation import IS_RUNTIME

    with exiting_on_errors():
        (runtime_app(app) if IS_RUNTIME else app)(arguments, prog_name="danetune", obj=began)
