"""From an error to one message and an exit status."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from danetune.errors import AbandonedError, InputError, RunError
from danetune.report.sheets import printable


@contextmanager
def exiting_on_errors() -> Iterator[None]:
    try:
        yield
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
