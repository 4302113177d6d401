"""A stand-in for `danetune.tune` that starts no Ray."""

from contextlib import contextmanager
from unittest.mock import patch

from danetune.api import Run
from support.runs import make_run


@contextmanager
def without_ray():
    """Each search reads its table as ever, but is one tiny fit a family, and writes no report.

    Gives the list to which each search's settings are added.
    """
    searches = []

    def tune(table, **keys):
        searches.append(dict(keys))
        del keys["quiet"]
        return Run(make_run(table=table, **keys))

    with patch("danetune.api.tune", tune), patch("support.runs.Reporter"):
        yield searches
