import pytest

from danetune.errors import InputError

SAVED = ["1", "2", "3", "4"]


def test_letor(opened):
    source = opened("# head\n2 qid:7 1:0.5 3:2 #docid = GX-1 inc = 1\n\n-1 qid:8 2:1e-3\n")
    assert source.declared
    assert source.read().to_pydict() == {
        "label": [2, -1],
        "qid": [7, 8],
        "1": [0.5, 0],
        "2": [0, 0.001],
        "3": [2, 0],
    }
    assert source.read(["3", "label"]).to_pydict() == {"3": [2, 0], "label": [2, -1]}


def test_indices_are_names(grid):
    assert grid("0.5 0:1 1:2\n") == [["label", "0", "1"], [0.5, 1, 2]]
    assert grid("0.5\t2:2\n") == [["label", "1", "2"], [0.5, 0, 2]]


def test_a_scoring_file_gets_the_saved_width_and_base(grid):
    scored = [["label", *SAVED], [1, 0, 5, 0, 0]]
    assert grid("1 2:5\n", expected=SAVED) == grid("1 2:5 3:0\n", expected=SAVED) == scored
    assert grid("1 1:5\n", expected=["0", "1"]) == [["label", "0", "1"], [1, 0, 5]]
    assert grid("1\n", expected=SAVED)[1] == [1, 0, 0, 0, 0]
    assert grid("2:5\n", expected=SAVED) == [SAVED, [0, 5, 0, 0]]


def test_another_base_gets_a_notice(opened):
    assert "index 0" in opened("1 0:5\n", expected=SAVED).notices[0]


@pytest.mark.usefixtures("small_blocks")
def test_a_late_index_holds_for_every_batch(opened):
    source = opened("1 1:1\n" * 300 + "0.5 3:7\n")
    first, *_, last = source.batches()
    assert first.schema == last.schema
    assert last.to_pylist()[-1] == {"label": 0.5, "1": 0, "2": 0, "3": 7}


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("1 2:x", "Line 3 .* not valid LIBSVM"),
        ("1 2:1 1:1", "Line 3 .* sorted"),
        ("1 qid:1 1:1", "Line 3 .* qid"),
        ("1 99999999999:1", "Line 3 "),
        ("1 900000:1", "900,000 columns"),
    ],
)
def test_faults_are_named(grid, last, message):
    with pytest.raises(InputError, match=message):
        grid(f"1 1:1\n0 2:1\n{last}\n")
