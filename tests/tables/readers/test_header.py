import pytest

from danetune.errors import InputError

BODY = "a,b,c\n1,2,x\n3,4,y\n"
NUMBERED = ["column_1", "column_2", "column_3"]


@pytest.mark.parametrize("expected", [(), ["c"], ["typo"]])
@pytest.mark.parametrize(
    "title",
    [
        "Report\n",
        "Report,,\n,,\n",
        "Report, first quarter\n\n",
        "c,,\n",
        "Target:,c,\n",
        "Exported:,2024-01-31,\nBy:,Jo,\n",
        "# one, two, three, four\n# five\n",
        '"Sales, all regions",,\n',
    ],
)
def test_titles_are_skipped_with_a_notice(opened, title, expected):
    source = opened(title + BODY, expected=expected)
    assert source.read().to_pydict() == {"a": ["1", "3"], "b": ["2", "4"], "c": ["x", "y"]}
    assert "Skipped the line" in source.notices[0]


def test_a_title_over_columns_of_words(opened):
    assert opened("Pets,,\nname,kind,home\nRex,dog,yard\n").columns == ("name", "kind", "home")


@pytest.mark.parametrize(
    "text",
    [
        "25, Private, <=50K\n38, ?, >50K\n",
        "?,1.5,x\n2,2.5,y\n3,3.5,z\n",
        "red,big,yes\nred,small,no\nblue,big,yes\n",
        "7,8,x\n",
    ],
)
def test_no_header(opened, text):
    source = opened(text)
    assert list(source.columns) == NUMBERED
    assert source.read().num_rows == text.count("\n")
    assert "no header" in source.notices[0]


def test_a_title_without_a_header(grid):
    assert grid("|1x3 Cross validator\n1,2,x\n3,4,y\n")[:2] == [NUMBERED, ["1", "2", "x"]]


def test_the_models_columns_show_that_words_are_data(grid):
    assert grid("red,big,yes\n", expected=NUMBERED[:2]) == [NUMBERED, ["red", "big", "yes"]]


def test_a_sparse_first_row_is_not_taken_for_a_title(grid):
    assert grid("1,,\n2,3,4\n5,6,7\n", expected=NUMBERED)[1] == ["1", "", ""]


def test_a_numbered_name_does_not_turn_a_header_into_data(grid):
    assert grid(",b,c\n1,2,3\n", expected=["column_1"])[0] == ["column_1", "b", "c"]


def test_a_value_that_spells_an_expected_name_is_not_a_header(grid):
    assert grid("n,kind\n1,stay\n2,churn\n3,stay\n", expected=["churn"])[0] == ["n", "kind"]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("id,2019,2020\n1,5.5,6.5\n2,7.5,8.5\n", "id"),
        ("land,2019,2020,2021\nPeru,5.5,6.5,1\nChad,7.5,8.5,2\n", "land"),
        ("0,1,2\n5.5,6.5,1\n7.5,8.5,2\n", "2"),
        ("Report, first quarter\na,b\n1,2\n3,4\n5,6\n", "b"),
    ],
)
def test_an_ambiguous_header_is_an_error_unless_an_expected_name_resolves_it(opened, text, name):
    with pytest.raises(InputError, match=r"Cannot tell whether line \d .*--header"):
        opened(text)
    assert name in opened(text, expected=[name]).columns


def test_the_flag_decides(grid):
    assert grid("x,y,z\n\n" + BODY, header=3)[:2] == [["a", "b", "c"], ["1", "2", "x"]]
    assert grid(BODY, header="none")[:2] == [NUMBERED, ["a", "b", "c"]]
    assert grid("1,2\n3,4\n", header=1) == [["1", "2"], ["3", "4"]]
    with pytest.raises(InputError, match="--header 9 names no row"):
        grid(BODY, header=9)


def test_a_header_under_a_row_that_numbers_the_columns(grid):
    text = "1,2,3\n" + BODY + "5,6,z\n"
    assert grid(text, expected=["c"])[:2] == [["a", "b", "c"], ["1", "2", "x"]]
    with pytest.raises(InputError, match=r"whether line 2 .* is the header.*--header"):
        grid(text)


def test_the_header_is_found_in_other_capitals(grid):
    assert grid("LAND,2019,2020,2021\nPeru,5.5,6.5,1\n", expected=["land"])[0][0] == "LAND"
