"""Score a Parquet table across a cluster, into a folder: plan, claim, connect, score, mark."""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from danetune.api.interrupts import Interrupts, handling_interrupts
from danetune.api.prediction_folder import PredictionFolder, claim_folder, part_name
from danetune.api.run import find_bundle
from danetune.bundles.block_scorer import BlockScorer, PredictOptions, sum_warnings
from danetune.bundles.manifest import Bundle
from danetune.bundles.prediction_writer import is_inside
from danetune.bundles.scorer import PredictionWarnings
from danetune.errors import InputError, RunError
from danetune.runs.folder import durable_path
from danetune.storage import Folder
from danetune.tables.evidence import with_scan
from danetune.tables.fingerprints import digest_footers
from danetune.tables.readers import Source, open_table
from danetune.tables.readers.excerpt import Excerpt, Outline, UnscannedError
from danetune.tables.readers.files import File, find_files
from danetune.tables.readers.source import BATCH_BYTES, translating_read_errors
from danetune.tables.row_blocks import MIN_BLOCK_ROWS, Block, ReadTask, plan_reads
from danetune.tables.wording import counted

if TYPE_CHECKING:
    from danetune.cluster.batch_prediction import ScoringPool

# So that a large ensemble scores a block within minutes. A reason takes a thousand predictions.
_MAX_BLOCK_ROWS, _MAX_EXPLAINED_ROWS = 2**17, 2**9
_TRIAL_ROWS = 4
_PROGRESS_SECONDS = 10.0


@dataclass(frozen=True)
class _Plan:
    bundle: Bundle
    options: PredictOptions
    source: Source
    outline: Outline
    tasks: list[ReadTask]
    files: list[File]

    @property
    def blocks(self) -> list[Block]:
        return [block for task in self.tasks for block in task.blocks]

    def fingerprint(self) -> str:
        """Of all that decides the parts. A footer alone may not show that a cell has changed."""
        with translating_read_errors(self.source.name):
            infos = self.files[0].system.get_file_info([file.path for file in self.files])
            footers = digest_footers(self.files)
        files = [file.name for file in self.files], [info.mtime_ns for info in infos], footers
        model = self.bundle[0].model_dump_json(), self.options.model_dump_json()
        return hashlib.sha256(repr((model, files, self.blocks)).encode()).hexdigest()


def predict_table(
    model: str,
    table: str,
    out: str,
    options: PredictOptions,
    *,
    part_rows: int | None = None,
    workers: int | None = None,
    address: str | None = None,
    say: Callable[[str], object] = print,
) -> list[str]:
    """Returns the notices. The parts that the same call has written before are kept."""
    out = durable_path(out)
    folder = Folder.at(out)
    if is_inside((folder / part_name(0, 1)).uri, table):
        raise InputError(f"--out {out} would change the table being scored. Name another folder.")
    with handling_interrupts() as interrupts:
        plan = _plan(find_bundle(_lasting(model)), table, options, part_rows)
        blocks, fingerprint = plan.blocks, plan.fingerprint()
        with claim_folder(folder, blocks, fingerprint) as written:
            rows = counted(sum(block.rows for block in blocks), "row")
            size = f"{rows} in {counted(len(blocks), 'part')}"
            kept = f" An earlier job wrote {len(written.scored):,} of them." * bool(written.scored)
            say(f"Scoring {plan.source.name}: {size}.{kept}")
            try:
                if len(written.scored) < len(blocks):
                    with _pool(plan, workers, address, interrupts) as pool:
                        _score(plan, pool, written, say)
                if plan.fingerprint() != fingerprint:
                    raise InputError(
                        f"{plan.source.name} changed while it was being scored. "
                        f"Delete {folder.location}, and score it again."
                    )
                written.finish()
            except RunError as error:
                advice = "The parts so far are kept, and the same command goes on from them."
                raise RunError(f"{error} {advice}") from error
    say(f"The predictions are in {folder.location}")
    return sum_warnings((written.scored[block] for block in blocks), plan.source.notices).notices()


def _lasting(model: str) -> str:
    """In a submitted job, a relative path that was not uploaded is where `tune` put its run."""
    return model if Path(model).exists() else durable_path(model)


def _plan(bundle: Bundle, table: str, options: PredictOptions, part_rows: int | None) -> _Plan:
    """It scores a few rows here, so that most bad input is refused before Ray starts."""
    if part_rows is not None and part_rows < MIN_BLOCK_ROWS:
        raise InputError(f"--part-rows must be {MIN_BLOCK_ROWS} or more, not {part_rows}.")
    scorer, source = BlockScorer(bundle, options), open_table(table, options.reading)
    if source.parts() is None:
        raise InputError(
            f"{source.name} is not Parquet, which alone can be split among workers. "
            "Convert it, or score it with `danetune predict`."
        )
    source = scorer.scorer.open(source, options.reading, options.carried)
    # A model may read no column, and the rows must still be counted.
    columns = tuple(dict.fromkeys([*scorer.scorer.needed, *options.carried])) or source.columns[:1]
    if not len(head := next(source.batches(columns))):
        raise InputError(f"{source.name} has no rows.")
    outline, predicted = Outline(source.name, source.columns), None
    while predicted is None:
        try:
            excerpt = Excerpt(outline, head[:_TRIAL_ROWS], 0)
            predicted = scorer.predict(excerpt, PredictionWarnings())
        except UnscannedError as needed:
            outline = with_scan(outline, source, needed)
    row_bytes = head.nbytes / len(head) + predicted.nbytes / len(predicted)
    most = _MAX_EXPLAINED_ROWS if options.reasons else _MAX_BLOCK_ROWS
    block_rows = part_rows or max(MIN_BLOCK_ROWS, min(most, int(BATCH_BYTES / row_bytes)))
    tasks = plan_reads(source.name, source.parts() or (), columns, block_rows)
    return _Plan(bundle, options, source, outline, tasks, find_files(table)[1])


@contextmanager
def _pool(
    plan: _Plan, workers: int | None, address: str | None, interrupts: Interrupts
) -> Iterator["ScoringPool"]:
    with ExitStack() as stack:
        # Ray may crash or hang if its start or its shutdown is interrupted.
        with interrupts.deferred():
            from danetune.cluster.batch_prediction import ScoringPool
            from danetune.cluster.ray_init import connect
            from danetune.cluster.scratch import scratch_folder

            scratch = stack.enter_context(scratch_folder())
            stack.enter_context(connect(address, scratch, interrupts.check, preload=False))
        stack.callback(interrupts.defer)
        local = plan.files[0].system.type_name == "local"
        yield ScoringPool(plan.bundle, plan.options, local=local, workers=workers)


def _score(
    plan: _Plan, pool: "ScoringPool", written: PredictionFolder, say: Callable[[str], object]
) -> None:
    """Only the driver scans the whole table for its notation, and only once a block needs that."""
    outline, total, said_at = plan.outline, len(plan.blocks), time.monotonic()
    while tasks := _unwritten(plan.tasks, written):
        try:
            with closing(pool.score(outline, tasks)) as results:
                for scored in results:
                    written.write(scored)
                    if time.monotonic() - said_at > _PROGRESS_SECONDS:
                        said_at = time.monotonic()
                        say(f"{len(written.scored):,} of {total:,} parts are scored.")
        except UnscannedError as needed:
            outline = with_scan(outline, plan.source, needed)


def _unwritten(tasks: Sequence[ReadTask], written: PredictionFolder) -> list[ReadTask]:
    left = ((task, tuple(b for b in task.blocks if b not in written.scored)) for task in tasks)
    return [replace(task, blocks=blocks) for task, blocks in left if blocks]
