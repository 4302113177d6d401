"""Bytes become text here, for every text format."""

import io
from collections.abc import Generator

from danetune.errors import InputError
from danetune.tables.readers.files import File
from danetune.tables.readers.limits import MAX_LINE, check_unpacked

BLOCK = 4_000_000  # characters; below MAX_LINE, so only a block's last line can be too long


def blocks(file: File, encoding: str) -> Generator[tuple[int, str]]:
    """Blocks of whole lines, each with its first line's number. Every line ends in a line feed."""
    line, size = 1, 0
    try:
        with file.unpacked() as raw, io.TextIOWrapper(raw, encoding) as stream:
            while block := stream.read(BLOCK):
                block += stream.readline(MAX_LINE)
                size += len(block)
                if size > file.size:
                    check_unpacked(file.name, file.size, size)
                if len(block) - block.rfind("\n", 0, -1) > MAX_LINE:
                    raise InputError(
                        f"{file.name} has a line of over {MAX_LINE:,} characters, the limit."
                    )
                block = block.lstrip("\ufeff")
                yield line, block if block.endswith("\n") else block + "\n"
                line += block.count("\n")
    except LookupError as error:
        raise InputError(
            f"--encoding {encoding!r} is not a text encoding. Give one such as cp1252 or utf-16."
        ) from error
    except UnicodeError as error:
        raise undecodable(file, encoding) from error


def undecodable(file: File, encoding: str) -> InputError:
    return InputError(
        f"{file.name} is not {encoding} text. If it is a text table, name its encoding with "
        "--encoding, such as cp1252 (Excel on Windows) or utf-16."
    )


def shown(text: str) -> str:
    """A line of a file as a message quotes it."""
    text = text.strip()
    return repr(text if len(text) <= 60 else text[:57] + "...")
