"""Leave out the optional tables whose files are not there."""

import os

from danetune.credentials import redact
from danetune.errors import InputError
from danetune.settings import Settings, TableSettings
from danetune.tables.readers.files import TableNotFoundError, find_files
from danetune.tables.readers.source import translating_read_errors


def with_present_tables(settings: Settings) -> tuple[Settings, list[str]]:
    """Returns a notice for each table that is skipped, too."""
    absent = [_absent_file(table) if table.optional else None for table in settings.tables]
    pairs = list(zip(settings.tables, absent, strict=True))
    if all(absent):
        first, file = pairs[0]
        raise InputError(
            f"None of the job's tables is there: the first would be {file}.{_advice(first)} "
            "If they lie in another folder, name it with --data."
        )
    notices = [
        f"Skipping {table.name or 'a table'}: there is no {file}.{_advice(table)}"
        for table, file in pairs
        if file
    ]
    present = tuple(table for table, file in pairs if not file)
    return settings.model_copy(update={"tables": present}), notices


def _advice(table: TableSettings) -> str:
    return f" Get it from <{table.source}>." if table.source else ""


def _absent_file(table: TableSettings) -> str | None:
    for given in (table.table, table.valid, table.test):
        if not isinstance(given, str | os.PathLike):
            continue
        if (location := os.fsdecode(given)).startswith("sklearn:"):
            continue
        with translating_read_errors(location):
            try:
                find_files(location)
            except TableNotFoundError:
                return redact(location)
    return None
