"""A log that holds no cell. Any exception's message may quote one, so none is written."""

import logging
import traceback
from typing import Any


class CellFreeFormatter(logging.Formatter):
    """The first line of a record, and the type and the frames of each of its exceptions."""

    def format(self, record: logging.LogRecord) -> str:
        # In the further lines, asyncio shows the objects that an error concerns.
        message = record.getMessage().partition("\n")[0]
        lines = [f"{self.formatTime(record)} {record.levelname} [{record.process}] {message}"]
        error = record.exc_info[1] if record.exc_info else None
        seen: set[int] = set()
        while error is not None and id(error) not in seen:
            lines.append(f"{'After ' if seen else ''}{type(error).__name__}, raised at:")
            lines += map(str.rstrip, traceback.format_tb(error.__traceback__))
            seen.add(id(error))
            error = error.__cause__ or error.__context__
        return "\n".join(lines)


# For `logging.config.dictConfig`, which uvicorn calls in each process.
LOG_CONFIG: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"cell_free": {"()": f"{__name__}.{CellFreeFormatter.__name__}"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "cell_free"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
}
