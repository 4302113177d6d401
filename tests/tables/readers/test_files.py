import bz2
import gzip
import io
import lzma
import zipfile

import pytest

from danetune.errors import InputError
from danetune.settings import ReadOptions
from danetune.tables.readers import open_table

TEXT = "name,n\nZoë,1\n"
ROWS = [["name", "n"], ["Zoë", "1"]]


def zipped(data, names=("data/", "data/t.csv", "__MACOSX/data/._t.csv", ".DS_Store")):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return buffer.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zipped])
def test_packed_text(grid, pack):
    data = pack(TEXT.encode())
    assert grid(data) == ROWS
    with pytest.raises(InputError, match="Cannot read"):
        grid(data[:-12])


def test_an_archive_of_several_files(grid):
    with pytest.raises(InputError, match=r"holds 2 files \('a.csv', 'b.csv'\)"):
        grid(zipped(TEXT, ["a.csv", "b.csv"]))


def test_a_packed_binary_format(grid):
    with pytest.raises(InputError, match=r"Unpack t\.csv first"):
        grid(gzip.compress(b"PAR1"))


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped(data, ["t.csv"])])
def test_the_limit_on_unpacked_size(grid, pack, monkeypatch):
    monkeypatch.setattr("danetune.tables.readers.limits.RATIO_FREE", 2**20)
    with pytest.raises(InputError, match="unpacks to more than"):
        grid(pack(b"a,b\n" + b"0,0\n" * 2**20))


def test_the_limit_on_a_line(grid):
    with pytest.raises(InputError, match="a line of over"):
        grid(b"x" * 17_000_000)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_must_be_named(grid, encoding):
    with pytest.raises(InputError, match=r"not utf-8 text.*--encoding"):
        grid(TEXT.encode(encoding))
    assert grid(TEXT.encode(encoding), encoding=encoding) == ROWS


def test_plain_letters_in_utf_16_are_not_misread(grid):
    with pytest.raises(InputError, match="--encoding"):
        grid("a,b\n1,2\n".encode("utf-16-le"))


@pytest.mark.usefixtures("small_blocks")
def test_a_late_byte_that_does_not_decode(opened):
    source = opened(b"a,b\n" + b"1,x\n" * 9000 + b"2,\xe9\n")
    with pytest.raises(InputError, match="--encoding"):
        source.read()


def test_an_unknown_encoding(grid):
    with pytest.raises(InputError, match="'klingon' is not a text encoding"):
        grid(TEXT, encoding="klingon")


def test_a_uri_and_a_name_with_brackets(tmp_path):
    path = tmp_path / "fees [1].csv"
    path.write_bytes(TEXT.encode())
    for location in (path, str(path), path.as_uri()):
        assert open_table(location, ReadOptions()).columns == ("name", "n")


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone.csv", "There is no file"), ("", "no files in"), ("x/*.parquet", "no files in")],
)
def test_nothing_there(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        open_table(tmp_path / name, ReadOptions())


@pytest.mark.parametrize("table", ["nosuch://t.csv", "", "a\0b", [1, 2], None])
def test_what_is_not_a_table(table):
    with pytest.raises(InputError):
        open_table(table, ReadOptions())
