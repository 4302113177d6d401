"""How large a table may be. Each limit is far above an ordinary export."""

from danetune.errors import InputError

MAX_COLUMNS = 50_000
MAX_CELL = 1_000_000  # characters in one cell of a CSV
MAX_LINE = 8_000_000  # characters in one line of any text file
MAX_UNPACKED = 100 * 2**30
MAX_WORKBOOK = 2 * 2**30  # unpacked bytes; lower, because a sheet cannot be streamed
MAX_RATIO = 300  # unpacked bytes for each packed one
RATIO_FREE = 128 * 2**20  # up to this many unpacked bytes, any ratio is harmless


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{name} has {columns:,} columns. The limit is {MAX_COLUMNS:,}.")


def check_unpacked(name: str, packed: int, unpacked: int, max_bytes: int = MAX_UNPACKED) -> None:
    limit = min(max_bytes, max(RATIO_FREE, MAX_RATIO * packed))
    if unpacked > limit:
        raise InputError(
            f"{name} unpacks to more than {limit // 2**20:,} MB, the limit for a file of its "
            "size. If it really is a table, save it as plain CSV or as Parquet."
        )
