"""Opening a job's files, and deciding what each column and each row is for."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa

from danetune.errors import InputError
from danetune.settings import TableSettings
from danetune.tables.cautions import Caution
from danetune.tables.copies import describe_copies, find_repeats
from danetune.tables.dataset import FOLD, TEST, TRAIN, TableInfo
from danetune.tables.evidence import read_mixed_as_text
from danetune.tables.goals import check_goals, with_objective
from danetune.tables.inference import infer_schema, left_out_cautions, schema_notices
from danetune.tables.inheritance import (
    class_notices,
    inherited_schema,
    other_columns,
    require_same_kinds,
)
from danetune.tables.input_file import InputFile
from danetune.tables.monotone import check_target, constraint_notices, with_directions
from danetune.tables.names import match_columns, require_columns, split_names
from danetune.tables.notation import Notation
from danetune.tables.outliers import drop_outliers
from danetune.tables.readers import Source, open_table
from danetune.tables.readers.aliases import respelled
from danetune.tables.roles import (
    RoleColumns,
    add_groups,
    find_role_columns,
    read_roles,
    role_names,
    skip_weightless,
)
from danetune.tables.rows import Rows
from danetune.tables.schema import Schema
from danetune.tables.screening import screen_files, screening_notice
from danetune.tables.shards import join_columns, role_table
from danetune.tables.shift import shift_cautions
from danetune.tables.splits import COPY_OF, UNUSED, VALID, split
from danetune.tables.target import Target
from danetune.tables.tasks import TaskHint, find_target, find_target_like
from danetune.tables.typed import type_columns


@dataclass(frozen=True)
class Layout:
    """A table, typed and split. `files` has TRAIN, and VALID and TEST if they are separate.

    `notices` repeats the `cautions` about rows, so that they are seen before the search.
    `fold_columns` is as in `TableInfo`.
    """

    schema: Schema
    target: Target
    files: dict[int, InputFile]
    notices: list[str]
    cautions: list[Caution]
    fold_columns: tuple[tuple[int, ...], ...] = ()

    def sample(self) -> pa.Table:
        """The sampled rows of each file that are not UNUSED, with the columns of a shard."""
        tables = []
        for file in self.files.values():
            used = file.roles[FOLD][file.rows.sampled] != UNUSED
            roles = {name: values for name, values in file.roles.items() if name != COPY_OF}
            sampled = join_columns(file.sample, role_table(roles, file.rows.sampled))
            tables.append(sampled.filter(used))
        return pa.concat_tables(tables)


def read_features(settings: TableSettings, *, legacy: bool = False) -> tuple[Rows, Schema]:
    """Read the main table, and choose its features."""
    roles = [name for name in role_names(settings) if name]
    source = _open(settings.table, settings, roles, legacy)
    categorical = split_names(settings.categorical, source.columns)
    ignored = split_names(settings.ignore, source.columns)
    text = split_names(settings.text, source.columns)
    for name in (*roles, *categorical, *text, *ignored, *settings.monotone):
        require_columns(source.name, source.columns, [name])
    _check_roles(settings, categorical, ignored, text)
    excluded = dict.fromkeys(ignored, "named by --ignore")
    for flag, role in (("--group", settings.group), ("--weight", settings.weight)):
        if role:
            excluded[role] = f"the {flag} column"
    names = [name for name in source.columns if name not in excluded or name in roles]
    if not names:
        raise InputError(f"--ignore names every column of {source.name}.")
    rows = _read_rows(source, names, settings, legacy)
    schema = infer_schema(rows, settings, set(categorical), excluded, legacy=legacy, text=text)
    return rows, with_directions(schema, settings)


class _Main(NamedTuple):
    """The main table, once it is known what each of its columns is."""

    rows: Rows
    schema: Schema
    columns: RoleColumns
    notation: Notation
    target: Target
    notices: list[str]


def _read_main(settings: TableSettings, hint: TaskHint | None, *, legacy: bool) -> _Main:
    rows, schema = read_features(settings, legacy=legacy)
    source = rows.source
    require_columns(source.name, source.columns, [settings.target])
    columns = replace(find_role_columns(rows, settings, legacy=legacy), exposure=schema.exposure)
    notation = Notation(source, settings, [*schema.columns, *columns])
    if settings.quantiles or settings.exposure:
        hint = hint or "regression"
    if settings.target in split_names(settings.categorical, source.columns):
        hint = hint or "classes"
    target = find_target(rows, columns.target, notation, settings, hint, legacy=legacy)
    return _Main(rows, schema, columns, notation, target, [])


def _read_main_like(settings: TableSettings, like: TableInfo) -> _Main:
    """Its features are matched and read as a model of that table would."""
    features = like.features
    names = list(dict.fromkeys([*features.names(), *role_names(settings)]))
    source = open_table(settings.table, settings, expected=names)
    source = match_columns(source, names, known=[column.name for column in features.left_out])
    rows = _read_rows(source, names, settings, legacy=False)
    categorical = split_names(settings.categorical, source.columns)
    excluded = other_columns(source, features, settings)
    inferred = infer_schema(rows, settings, categorical, excluded, text=features.names("text"))
    schema, notices = inherited_schema(inferred, features, respelled(source))
    columns = replace(find_role_columns(rows, settings), exposure=schema.exposure)
    times = (c for c in schema.columns if c.name == settings.time and c.kind != "category")
    columns = replace(columns, time=next(times, columns.time))
    notation = Notation(source, settings, [*schema.columns, *columns], schema.separator)
    target = find_target_like(rows, columns.target, notation, settings, like.target)
    notices += class_notices(target, like.target)
    return _Main(rows, schema, columns, notation, target, notices)


def build_layout(
    settings: TableSettings,
    seed: int,
    hint: TaskHint | None,
    *,
    legacy: bool = False,
    earlier: TableInfo | None = None,
    like: TableInfo | None = None,
) -> Layout:
    """`legacy`, `earlier` and `like` are as for `prepare`."""
    read = _read_main_like(settings, like) if like else _read_main(settings, hint, legacy=legacy)
    main, schema, columns, notation, target, changes = read
    source = main.source
    notices = [*source.notices, *schema_notices(schema), *changes]
    check_goals(settings, target)
    check_target(settings, target)
    if all(column.exposure for column in schema.columns):
        raise InputError(f"{source.name} has no column to learn from. {' '.join(notices)}".strip())
    roles, role_notices = read_roles(main, target, columns, notation)
    notices += role_notices
    # Typing the sample resolves the notation, which the other files then inherit.
    files = {
        TRAIN: InputFile(
            main, notation, roles, *type_columns(main.sample, schema.columns, notation)
        )
    }
    if like:
        require_same_kinds(files[TRAIN], schema)
    schema, columns = notation.resolved_schema(schema), columns.resolved(notation)
    schema = schema.model_copy(update={"weight": columns.weight, "group": settings.group})
    for side, table in ((VALID, settings.valid), (TEST, settings.test)):
        if table is not None:
            names = list(dict.fromkeys([*schema.names(), *role_names(settings)]))
            other = _open(table, settings, names, legacy)
            other = match_columns(other, names, known=source.columns)
            other_notation = Notation(
                other, settings, [*schema.columns, *columns], schema.separator
            )
            rows = _read_rows(other, names, settings, legacy)
            roles, role_notices = read_roles(rows, target, columns, other_notation)
            files[side] = InputFile(
                rows,
                other_notation,
                roles,
                *type_columns(rows.sample, schema.columns, other_notation),
            )
            notices += [*other.notices, *role_notices]
    split_notices, cautions = _split_rows(files, schema, target, settings, seed, legacy)
    if target.task == "regression" and not legacy:
        target = with_objective(target, files, settings)
    screens = not (legacy or like)
    screening = screen_files(files, schema, target, settings, seed, earlier) if screens else None
    schema, fold_columns = screening.apply(schema) if screening else (schema, ())
    if fold_columns:
        files = {side: file.narrowed(schema.names()) for side, file in files.items()}
        notices.append(screening_notice(schema, fold_columns))
    cautions += shift_cautions(files, schema, target, settings)
    notices += [*split_notices, *(caution.message for caution in cautions)]
    cautions += left_out_cautions(schema)
    layout = Layout(schema, target, files, notices, cautions, fold_columns)
    if settings.monotone:
        layout.notices.extend(constraint_notices(layout.sample(), schema, target, settings))
    return layout


def _split_rows(
    files: dict[int, InputFile],
    schema: Schema,
    target: Target,
    settings: TableSettings,
    seed: int,
    legacy: bool,
) -> tuple[list[str], list[Caution]]:
    """Give each row its side, with copies together and wild targets on none."""
    opened, roles = list(files.values()), {side: file.roles for side, file in files.items()}
    if settings.group:
        add_groups([file.rows for file in opened], list(roles.values()), settings.group)
    within, among = find_repeats(opened, schema) or (None, None)
    if within and not (legacy or settings.group or settings.time):
        copy_of = within.units(target)
        if copy_of is not None:
            roles[TRAIN][COPY_OF] = copy_of
    # Free Arrow's pool: the split allocates with NumPy, which cannot reuse that memory.
    pa.default_memory_pool().release_unused()
    notices = split(roles, target, settings, seed, files[TRAIN].rows.source.name)
    copy_notices, cautions = describe_copies(among, opened) if among else ([], [])
    if target.task == "regression" and not (legacy or settings.keep_outliers):
        cautions += drop_outliers(files, target.name)
    return notices + copy_notices, cautions


def _open(table: object, settings: TableSettings, names: list[str], legacy: bool) -> Source:
    source = open_table(table, settings, expected=names, legacy=legacy)
    if legacy:
        read_mixed_as_text(source)
    return source


def _read_rows(source: Source, names: list[str], settings: TableSettings, legacy: bool) -> Rows:
    rows = Rows(source, names)
    if settings.weight and not legacy:
        skip_weightless(rows, settings.weight)
    return rows


def _check_roles(
    settings: TableSettings, categorical: list[str], ignored: list[str], text: list[str]
) -> None:
    for flag in ("group", "time", "weight", "exposure"):
        if getattr(settings, flag) == settings.target:
            raise InputError(f"{settings.target!r} cannot be both the target and --{flag}.")
    if settings.target in ignored:
        raise InputError(f"{settings.target!r} is the target, so --ignore cannot name it.")
    others = (settings.group, settings.time, settings.weight, *categorical, *ignored, *text)
    if settings.exposure and settings.exposure in others:
        raise InputError(
            f"{settings.exposure!r} is the exposure, so no other flag can name it. A row with more "
            "exposure already counts for more."
        )
    if both := [name for name in categorical if name in ignored]:
        raise InputError(f"{both[0]!r} is named by both --categorical and --ignore.")
    if taken := [name for name in text if name in (*role_names(settings), *ignored)]:
        raise InputError(
            f"--text cannot name {taken[0]!r}, which is the target or is named by --group, --time, "
            "--weight or --ignore."
        )
