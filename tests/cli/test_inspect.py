import io
import re

import pytest

from support.runs import command, mixed_frame, saved


@pytest.fixture
def inspected(tmp_path, capfd):
    """What is printed for a frame saved as CSV, with runs of spaces made one."""

    def run(frame, *flags):
        result = command(capfd, "inspect", saved(frame, tmp_path / "shops.csv"), *flags)
        assert (result.status, result.err) == (0, "")
        return re.sub(" +", " ", result.out)

    return run


def test_columns_and_their_reasons_without_a_target(inspected):
    frame = mixed_frame()
    text = inspected(frame)
    assert text.startswith("shops.csv: 600 rows, 6 features\n")
    assert f"\ny number {frame.y.isna().sum()} numbers" in text
    assert "\nid left out an id" in text
    assert "target" not in text


def test_the_task_the_balance_and_a_leak(inspected):
    frame = mixed_frame()
    text = inspected(frame.assign(refund=frame.label == "churned"), "--target", "label")
    assert "The task is binary: the target has two values." in text
    assert "\nchurned 300 50" in text
    assert "'refund'" in text.splitlines()[-1]


def test_cautions_are_shown_once_and_quote_no_address(inspected):
    frame = mixed_frame().assign(mail=[f"p{n % 90}@example.com" for n in range(600)])
    frame["label"] = frame.x.mask(frame.index == 41, 1e9)
    text = inspected(frame, "--target", "label", "--holdout", "0")
    assert text.count("data row 42 of shops.csv") == text.count("pass --categorical.") == 1
    assert "example.com" not in text
    assert "row 42" not in inspected(frame, "--target", "label", "--keep-outliers")


def test_codes_are_suggested_and_the_flags_apply(inspected):
    frame = mixed_frame().assign(**{"zip code": [10115, 20095, 80331] * 200})
    assert "pass --categorical 'zip code'" in inspected(frame)
    text = inspected(frame, "--categorical", "zip code", "--ignore", "x,y")
    assert "\nzip code category" in text
    assert "\nx left out" in text


def test_only_the_commonest_classes_are_listed(inspected):
    frame = mixed_frame().assign(label=[f"c{n % 50}" for n in range(600)])
    assert "There are 20 rarer classes." in inspected(frame, "--target", "label")


def test_names_and_labels_stay_text(inspected):
    frame = mixed_frame().rename(columns={"x": "[bold]x\x1b[2J"}).replace("stayed", ":cat:\x07")
    text = inspected(frame, "--target", "label")
    assert r"[bold]x\x1b[2J number" in text
    assert r":cat:\x07 300" in text
    assert not {"\x1b", "\x07"} & set(text)


def test_letters_that_the_locale_lacks_are_written_out(inspected, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", narrow := io.TextIOWrapper(io.BytesIO(), "ascii"))
        inspected(mixed_frame().rename(columns={"x": "durée"}))
    assert rb"dur\xe9e" in narrow.buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("gone\x1b.csv", [], r"gone\x1b.csv"),
        ("shops.csv", ["--target", "lable"], "has no column 'lable'. Did you mean 'label'?"),
        ("shops.csv", ["--metric", "acu"], "There is no metric 'acu'"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, capfd, name, flags, message):
    saved(mixed_frame(), tmp_path / "shops.csv")
    result = command(capfd, "inspect", tmp_path / name, *flags)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
