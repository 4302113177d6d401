"""Write a run's derived files again, from its records alone."""

from contextlib import suppress

from danetune.api.publisher import Publisher
from danetune.errors import InputError
from danetune.report.reporter import Reporter
from danetune.report.terminal import Terminal
from danetune.runs.journal import Journal, read_info
from danetune.runs.locks import BusyError, sole_writer
from danetune.selection.leaderboard import Leaderboard
from danetune.storage import Folder

_RETRIES = 3


def report(run: str) -> None:
    root, terminal = Folder.at(run), Terminal()
    try:
        with sole_writer(root.parent if read_info(root).in_job else root):
            publisher = Publisher(root, _journals(root))
            publisher.publish()
            Reporter(root, boards := publisher.boards).write()
    except BusyError:
        boards = _beside_the_writer(root)
        terminal.say("The run is still going. Only its report was written: it keeps the rest.")
    terminal.results(boards, root.location)
    terminal.reported(root)


def _journals(root: Folder) -> list[Journal]:
    return [Journal(folder) for folder in read_info(root).table_folders(root)]


def _beside_the_writer(root: Folder) -> list[Leaderboard]:
    """The run may drop a model while it is being read, or end, and write its last page first."""
    for _ in range(_RETRIES):
        with suppress(InputError):
            boards = _as_guest(root)
            if read_info(root).status == boards[0].journal.info.status:
                return boards
    return _as_guest(root)


def _as_guest(root: Folder) -> list[Leaderboard]:
    boards = [Leaderboard(journal) for journal in _journals(root)]
    Reporter(root, boards).write(concurrent=True)
    return boards
