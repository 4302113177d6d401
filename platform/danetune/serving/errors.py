"""The error that refuses one request."""

import json
from http import HTTPStatus


class RequestError(Exception):
    """`row` is an index into the request's `rows`. The message may quote a cell: never log it."""

    def __init__(
        self,
        message: str,
        status: int = HTTPStatus.UNPROCESSABLE_ENTITY,
        *,
        row: int | None = None,
        column: str | None = None,
    ) -> None:
        if row is not None:
            where = f"rows[{row}]" if column is None else f"rows[{row}], column {column!r}"
            message = f"{where}: {message[:1].upper()}{message[1:]}"
        super().__init__(message)
        self.status, self.row, self.column = status, row, column

    def json(self) -> bytes:
        return json.dumps({"detail": str(self), "row": self.row, "column": self.column}).encode()
