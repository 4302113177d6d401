"""The settings of a server."""

from pydantic import Field, PositiveInt

from danetune.frozen import Frozen
from danetune.settings.values import Bytes


class ServeOptions(Frozen):
    """With `strict`, a cell that `predict` would take as missing, with a notice, is refused."""

    # A socket takes an empty host for every interface.
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=8000, ge=0, le=65_535)
    workers: PositiveInt = 1
    max_request_size: Bytes = 10_000_000
    max_request_rows: PositiveInt = 10_000
    strict: bool = False
