"""Credentials in a URI are used, but never stored or shown."""

import traceback

import pytest
from pyarrow import fs

import danetune
from danetune import InputError, storage
from danetune.credentials import redact
from danetune.settings import make_settings
from support.runs import command, make_run, mixed_frame, saved

LOGIN, QUERY = "s3://AKIA7:hush%2F1@bucket", "?region=eu-west-1&session_token=hush2"


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("s3://key:se/cr@t@b/a@1.csv", "s3://***@b/a@1.csv"),
        ("s3://key:12/cret@b/a.csv", "s3://***@b/a.csv"),
        ("No 's3://b/a?token=x&region=eu'.", "No 's3://b/a?token=***&region=eu'."),
        ("abfs://box@account/a?sig=x%3D", "abfs://box@account/a?sig=***"),
        ("https://token@host/a.csv", "https://***@host/a.csv"),
        ("hdfs://host:9000/a@1/part-?.csv", None),
        ("gs://anonymous@b/year=2024/a.csv", None),
        ("/data/a:b@c.csv?x=1", None),
    ],
)
def test_only_credentials_are_hidden(given, shown):
    assert redact(given) == redact(redact(given)) == (shown or given)


def test_a_uri_that_cannot_be_opened_is_not_quoted():
    table = "nosuch://key:hush@bucket/a.csv"
    with pytest.raises(InputError, match=r"nosuch://\*\*\*@bucket") as caught:
        danetune.tune(table, "y")
    assert "hush" not in "".join(traceback.format_exception(caught.value))


def test_no_setting_is_stored_with_them():
    uri = f"{LOGIN}/x{QUERY}"
    tables = [{"table": f"{LOGIN}{n}/a.csv", "valid": uri, "test": uri} for n in (1, 2)]
    keys = dict.fromkeys(["data", "out", "warm_start"], uri)
    assert "hush" not in make_settings({"tables": tables, "target": "y", **keys}).model_dump_json()


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """A folder that stands in for a store, and opens only with the credentials."""

    class FileSystem:
        @staticmethod
        def from_uri(uri):
            assert uri.startswith(LOGIN)
            assert uri.endswith(QUERY)
            path = uri.removeprefix(LOGIN).removesuffix(QUERY)
            return fs.LocalFileSystem(), f"{tmp_path}{path}"

    monkeypatch.setattr(storage.fs, "FileSystem", FileSystem)
    return tmp_path


def test_a_run_works_with_them_and_keeps_none(bucket, capfd):
    saved(mixed_frame(), bucket / "rows.csv")
    table = f"{LOGIN}/rows.csv{QUERY}"
    run = make_run(bucket / "run", table)
    assert command(capfd, "report", run).status == 0
    files = [path.read_bytes() for path in run.rglob("*") if path.is_file()]
    assert any(b"s3://***@bucket/rows.csv" in content for content in files)
    assert not any(b"hush" in content or b"AKIA7" in content for content in files)
    with pytest.raises(InputError, match=r"never stored.*first command with --resume"):
        danetune.resume(run)

    opened = danetune.Run(f"{LOGIN}/run{QUERY}")
    assert len(danetune.load(opened).predict(table)) == len(mixed_frame())
    assert "hush" not in repr(opened) + opened._repr_html_()
