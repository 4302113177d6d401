"""From a table's settings to a dataset that is ready to fit."""

import hashlib
import os
from pathlib import PurePath

import numpy as np
import pyarrow as pa

from danetune.settings import TableSettings
from danetune.tables.background import with_background
from danetune.tables.data_checks import run_data_checks
from danetune.tables.dataset import FOLD, GROUP, LABEL, TEST, TRAIN, Dataset, Shard, TableInfo
from danetune.tables.fingerprints import digest, digest_footers
from danetune.tables.folds import assign_folds, scored_rows
from danetune.tables.input_file import InputFile
from danetune.tables.layout import build_layout
from danetune.tables.readers.files import find_files
from danetune.tables.roles import Roles
from danetune.tables.schema import Schema
from danetune.tables.shards import cut_shards, load_shards, role_table
from danetune.tables.splits import COPY_OF, UNUSED, VALID, count_rows, describe_split, is_tiny
from danetune.tables.summaries.columns import summarise_file
from danetune.tables.tasks import TaskHint

_MANY_COPIES = 0.25


def prepare(
    settings: TableSettings,
    *,
    seed: int,
    task_hint: TaskHint | None = None,
    legacy: bool = False,
    earlier: TableInfo | None = None,
) -> Dataset:
    """Read, type and split a table. `task_hint` is what the metric needs; --task overrides it.

    `legacy` gives the schema and splits of run format 1, which kept personal columns, rows of
    weight 0 and wild targets, split copies like any other rows, read no dates from declared text
    and screened no columns. `earlier` is the table as a run recorded it, whose screening is kept.
    """
    layout = build_layout(settings, seed, task_hint, legacy=legacy, earlier=earlier)
    files, schema, target = layout.files, layout.schema, layout.target
    sample = layout.sample()
    warnings = run_data_checks(sample, schema, target, settings)
    schema = with_background(schema, sample)
    roles = {side: file.roles for side, file in files.items()}
    counts = [count_rows(roles, side) for side in (TRAIN, VALID, TEST)]
    scheme = assign_folds(roles, target, settings, seed)
    _group_copies(roles)
    summaries = summarise_file(files[TRAIN], schema, settings)
    fingerprint = hashlib.sha256(
        repr((schema.names(), target.name, target.classes, target.positive)).encode()
    )
    if layout.fold_columns:
        fingerprint.update(repr((layout.fold_columns, schema.screened_out)).encode())
    shards: list[Shard] = []
    notices = [*layout.notices, *scheme.notices]
    for file in files.values():
        file_shards, cell_notices, file_hash = _make_shards(file, schema)
        shards += file_shards
        notices += cell_notices
        fingerprint.update(file_hash)
    tables = {TRAIN: settings.table, VALID: settings.valid, TEST: settings.test}
    lazy = [os.fsdecode(tables[side]) for side, file in files.items() if file.rows.lazy]
    lazy_files = [file for location in lazy for file in find_files(location)[1]]
    fingerprint.update(digest_footers(lazy_files))
    valid = roles.get(VALID, roles[TRAIN])
    info = TableInfo(
        name=settings.name or _stem(settings.table, files[TRAIN].rows.source.name),
        features=files[TRAIN].notation.resolved_schema(schema),
        target=target,
        train_rows=counts[0],
        valid_rows=counts[1],
        test_rows=counts[2],
        split=describe_split(settings, target),
        fingerprint=fingerprint.hexdigest()[:32],
        notices=(*notices, *warnings),
        hazards=tuple(warnings),
        cautions=tuple(layout.cautions),
        folds=scheme.folds,
        repeats=scheme.repeats,
        tiny_holdout=not legacy and is_tiny(valid[LABEL][valid[FOLD] == VALID], target),
        fold_columns=layout.fold_columns,
    )
    held_out = pa.concat_tables(
        role_table(file_roles, scored_rows(file_roles)) for file_roles in roles.values()
    )
    local = any(file.system.type_name == "local" for file in lazy_files)
    return Dataset(info, shards, held_out.combine_chunks(), bool(lazy_files), local, summaries)


def _group_copies(files: dict[int, Roles]) -> None:
    """Remove COPY_OF. If there are many copies, it becomes GROUP.

    Target statistics then hide a row's label from its copies, and intervals count them once.
    """
    if (copy_of := files[TRAIN].pop(COPY_OF, None)) is None:
        return
    used = files[TRAIN][FOLD] != UNUSED
    if (copy_of[used] != np.flatnonzero(used)).mean() < _MANY_COPIES:
        return
    start = 0
    for side, roles in files.items():
        end = start + len(roles[FOLD])
        roles[GROUP], start = copy_of if side == TRAIN else np.arange(start, end), end


def _make_shards(file: InputFile, schema: Schema) -> tuple[list[Shard], list[str], bytes]:
    """A file's shards, notices about its cells, and a hash of its values."""
    rows = file.rows
    shards: list[Shard]
    if rows.lazy:
        sample, counts = file.sample, file.sample_counts
        shards = list(cut_shards(rows, file.roles, file.notation.resolved_schema(schema).columns))
        hashed = digest(sample) + digest(pa.table(file.roles))
        where = f"In a sample of {len(sample):,} rows of {rows.source.name}"
    else:
        waiting = list(cut_shards(rows, file.roles, schema.columns))
        rows.parts.clear()
        shards, counts, hashed = load_shards(waiting, file.notation)
        where = f"In {rows.source.name}"
    return shards, [f"{where}: {notice}" for notice in counts.notices()], hashed


def _stem(table: object, name: str) -> str:
    if not isinstance(table, str | PurePath):
        return "table"
    path = PurePath(name.removeprefix("sklearn:"))
    if path.suffix.lower() in (".gz", ".bz2", ".xz", ".zst", ".zip"):
        path = path.with_suffix("")
    return path.stem
