"""The folder of a batch prediction: one Parquet file for each block, and a marker at the end.

The driver is its only writer. Parquet readers skip names that start with a dot or an underscore.
"""

import json
import re
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from danetune.bundles.block_scorer import ScoredBlock, stored_warnings
from danetune.bundles.scorer import PredictionWarnings
from danetune.errors import InputError
from danetune.runs.locks import Check, sole_writer
from danetune.storage import Folder
from danetune.tables.readers.source import translating_read_errors
from danetune.tables.row_blocks import Block

JOB, SUCCESS = "_job.json", "_SUCCESS"
_PART = re.compile(r"part-\d{5,}\.parquet")
# An object store takes a tenth of a second for each file.
_THREADS = 8


def part_name(number: int, count: int) -> str:
    """The names of a folder's `count` parts sort as their numbers do."""
    return f"part-{number:0{max(5, len(str(count - 1)))}}.parquet"


class PredictionFolder:
    """`scored` has the warnings of each block that is written, or is being written."""

    def __init__(
        self, folder: Folder, blocks: Sequence[Block], check: Check, threads: ThreadPoolExecutor
    ) -> None:
        self._folder, self._count, self._check, self._threads = folder, len(blocks), check, threads
        self._writing: deque[Future[None]] = deque()
        names = set(folder.names())
        present = [block for block in blocks if self._name(block) in names]
        stored = zip(present, threads.map(self._stored, present), strict=True)
        self.scored = {block: own for block, own in stored if own is not None}
        if len(self.scored) < len(blocks):
            folder.remove(SUCCESS)

    def write(self, scored: ScoredBlock) -> None:
        self._check()
        name = self._name(scored.block)
        self._writing.append(self._threads.submit(self._folder.write, name, scored.content))
        self.scored[scored.block] = scored.input_warnings
        while self._writing and (len(self._writing) > _THREADS or self._writing[0].done()):
            self._writing.popleft().result()

    def finish(self) -> None:
        while self._writing:
            self._writing.popleft().result()
        self._check()
        self._folder.write(SUCCESS, b"")

    def _name(self, block: Block) -> str:
        return part_name(block.number, self._count)

    def _stored(self, block: Block) -> PredictionWarnings | None:
        part = self._folder / self._name(block)
        with translating_read_errors(part.location), part.system.open_input_file(part.path) as file:
            return stored_warnings(file, block)


@contextmanager
def claim_folder(
    folder: Folder, blocks: Sequence[Block], fingerprint: str
) -> Iterator[PredictionFolder]:
    """Lock a folder that is new, or empty, or holds the parts of the job of this `fingerprint`."""
    folder.require_atomic_writes()
    if folder.local and Path(folder.path).exists() and not Path(folder.path).is_dir():
        raise InputError(f"{folder.location} is a file. Choose a folder for --out.")
    rows = sum(block.rows for block in blocks)
    job = json.dumps({"fingerprint": fingerprint, "rows": rows, "parts": len(blocks)}).encode()
    parts = {part_name(block.number, len(blocks)) for block in blocks}
    # First without the lock, which is itself a file in the folder.
    _require_own(folder, job, parts)
    with sole_writer(folder) as check, ThreadPoolExecutor(_THREADS) as threads:
        _require_own(folder, job, parts)
        folder.write(JOB, job)
        yield PredictionFolder(folder, blocks, check, threads)


def _require_own(folder: Folder, job: bytes, parts: set[str]) -> None:
    names = {name for name in folder.names() if not name.startswith(".")}
    earlier = folder.read(JOB) if JOB in names else b""
    is_ours = earlier.startswith(b'{"fingerprint": ')
    if is_ours and earlier != job and any(map(_PART.fullmatch, names)):
        raise InputError(
            f"{folder.location} holds the predictions of another model, table or flags. "
            "Choose another --out, or delete that folder."
        )
    if others := names - ({JOB, SUCCESS, *parts} if is_ours else set()):
        raise InputError(
            f"{folder.location} holds other files, such as {min(others)!r}. "
            "Choose a new or empty folder for --out."
        )
