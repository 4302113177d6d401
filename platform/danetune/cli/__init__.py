"""The `danetune` command."""

import atexit
import gc
import os
import sys
import time
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    # The budget runs from here, before anything slow is imported.
    began = time.monotonic()
    if arguments is None:
        # This is a standalone process, so reduce garbage collection: it would take a fifth of the
        # import time, and most of the exit time.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    from danetune.cli.commands import app
    from danetune.errors import AbandonedError, InputError, RunError
    from danetune.report.sheets import printable

    try:
        app(arguments, prog_name="danetune", obj=began)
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
