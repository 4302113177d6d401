"""The `danetune` command."""

import os
import sys
import time
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    # The budget runs from here, before anything slow is imported.
    began = time.monotonic()
    from danetune.cli.commands import app
    from danetune.errors import AbandonedError, InputError, RunError
    from danetune.report.sheets import printable

    try:
        app(arguments, prog_name="danetune", obj=began)
    except (InputError, RunError) as error:
        print(printable(str(error)), file=sys.stderr)
        if isinstance(error, AbandonedError):
            # An orderly exit would wait for that work.
            sys.stdout.flush()
            os._exit(1)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except BrokenPipeError:
        # The reader has what it wanted, as `head` does. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
