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
    from danetune.cli.runtime import runtime_app
    from danetune.errors import AbandonedError, InputError, RunError
    from danetune.installation import IS_RUNTIME
    from danetune.report.sheets import printable

    try:
        (runtime_app(app) if IS_RUNTIME else app)(arguments, prog_name="danetune", obj=began)
    except (InputError, RunError) as error:
        print(printable(str(error)), file=sys.stderr)
        if isinstance(error, AbandonedError):
            # A normal exit would wait for the thread that is still working.
            sys.stdout.flush()
            os._exit(1)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except BrokenPipeError:
        # The reader closed the pipe, as `head` does. Python would report that again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
