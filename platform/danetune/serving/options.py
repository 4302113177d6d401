"""The settings of a server."""

from pydantic import ByteSize, Field, PositiveInt

from danetune.frozen import Frozen


class ServeOptions(Frozen):
    """With `strict`, a cell that `predict` would take as missing, with a notice, is refused."""

    # A socket takes an empty host for every interface.
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=8000, ge=0, le=65_535)
    workers: PositiveInt = 1
    max_request_size: ByteSize = Field(default=ByteSize(10_000_000), gt=0)
    max_request_rows: PositiveInt = 10_000
    strict: bool = False
