import pytest

from danetune.settings import ReadOptions
from danetune.tables.readers import open_table


@pytest.fixture
def opened(tmp_path):
    """Save text or bytes as a file, and open it."""

    def save_and_open(content, name="t.csv", expected=(), **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table(path, ReadOptions(**options), expected=expected)

    return save_and_open


@pytest.fixture
def grid(opened):
    """The names and then the rows that a file reads as."""

    def read(content, **keys):
        source = opened(content, **keys)
        columns = source.read().to_pydict().values()
        return [list(source.columns), *map(list, zip(*columns, strict=True))]

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a few lines of text cross the edges of blocks and batches."""
    monkeypatch.setattr("danetune.tables.readers.text.BLOCK", 400)
    monkeypatch.setattr("danetune.tables.readers.source.BATCH_BYTES", 1000)
