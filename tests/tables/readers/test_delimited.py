import pyarrow as pa
import pytest

from danetune.errors import InputError
from danetune.tables.readers.limits import MAX_CELL

TABLE = [["a", "b", "c"], ["1", "2", "x"], ["3", "4", "y"]]


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c\n1,2,x\n3,4,y",
        "a;b;c\r\n1;2;x\r\n3;4;y\r\n",
        "a\tb\tc\r1\t2\tx\r3\t4\ty\r",
        "a|b|c\r\n1|2|x\n3|4|y\r\n",
        "a  b c\n 1  2 x\n 3  4 y \n",
        '\ufeff"a","b","c"\n"1","2","x"\n"3","4","y"\n',
        "sep=;\na;b;c\n1;2;x\n3;4;y\n",
        "sep=^\r\na^b^c\n1^2^x\n3^4^y\n",
        'a, b, c\n1, 2, "x"\n3, 4, y\n',
        " a ,b,c\n1,2,x\n3,4,y\n",
        "\n\na,b,c\n,,\n1,2,x\n   \n\n,\n3,4,y\n , ,\n",
        "a,b,c\n1,2,x\n\ufeffa,b,c\n3,4,y\n",
        "a,b,c,\n1,2,x\n3,4,y\n",
        "a,b,c\n1,2,x\n3,4,y\nTotal,6,\n",
    ],
)
def test_one_table_however_it_is_saved(grid, text):
    assert grid(text) == TABLE


def test_cells_arrive_as_written(opened):
    source = opened("code,level\n007,None\n07,NA\n7,\n#7, Minor\n'7,it's\n")
    assert source.read().to_pydict() == {
        "code": ["007", "07", "7", "#7", "'7"],
        "level": ["None", "NA", "", " Minor", "it's"],
    }
    assert (source.name, source.declared, source.separator) == ("t.csv", False, ",")


def test_odd_names_are_kept_and_blank_ones_numbered(opened):
    source = opened(',fee[eur],fee:eur,"a,b"\n0,1,2,3\n')
    assert source.columns == ("column_1", "fee[eur]", "fee:eur", "a,b")


def test_equal_names_are_named(opened):
    with pytest.raises(InputError, match="more than one column named 'fee'"):
        opened("fee,age, fee\n1,2,3\n")


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("a;b\n1,5;2,5\n3,5;4,5\n", [["1,5", "2,5"], ["3,5", "4,5"]]),
        ("1,5;2,5\n3,5;4,5\n", [["1,5", "2,5"], ["3,5", "4,5"]]),
        ("fee, eur;n\n1.234,5;2\n3,5;4\n", [["1.234,5", "2"], ["3,5", "4"]]),
        ("n,tags\n1,a;b\n2,c;d\n", [["1", "a;b"], ["2", "c;d"]]),
        ('1,"a;b"\n2,"c;d"\n', [["1", "a;b"], ["2", "c;d"]]),
        ("1\ta,b\n2\tc,d\n", [["1", "a,b"], ["2", "c,d"]]),
        ("city\nNew York\nSan Jose\n", [["New York"], ["San Jose"]]),
        ('n, name\n1, "Roe, J"\n2, Doe\n', [["1", "Roe, J"], ["2", "Doe"]]),
        ('n,size\n1,5" pipe\n2,"6"" pipe"\n', [["1", '5" pipe'], ["2", '6" pipe']]),
        ('n\tsaid\n1\t"Hi" she said\n2\t"ok\n', [["1", '"Hi" she said'], ["2", '"ok']]),
        ('n,"two\nlines"\r\n1,"a\r\n\r\nb"\r\n', [["1", "a\n\nb"]]),
        (
            "n,at\n5,2024-01-01 12:30\n6,2024-01-02 12:30\n",
            [["5", "2024-01-01 12:30"], ["6", "2024-01-02 12:30"]],
        ),
        ("a,b\n1,2,\n3,4,\n", [["1", "2", ""], ["3", "4", ""]]),
        ('1, "0,7"\n2, "0,3"\n', [["1", "0,7"], ["2", "0,3"]]),
        ("n,code\n1,a\0\n", [["1", "a\0"]]),
        ("who,n\nTotal,1\nShell,2\nTotal,3\n", [["Total", "1"], ["Shell", "2"], ["Total", "3"]]),
    ],
)
def test_marks_inside_cells(grid, text, rows):
    assert grid(text)[1:] == rows


def test_a_skipped_total_gets_one_notice(opened):
    source = opened("n,fee\n1,2\n2,3\nTotal,5\n")
    assert source.read().num_rows == source.read(["fee"]).num_rows == 2
    assert source.notices == ("Skipped the row of totals at the end of t.csv.",)


def test_an_ambiguous_separator_is_an_error(grid):
    text = "name,first;age\nRoe,Jo;31\nDoe,Al;45\n"
    with pytest.raises(InputError, match="--separator"):
        grid(text)
    assert grid(text, separator=";")[1] == grid(text, expected=["age"])[1] == ["Roe,Jo", "31"]


def test_one_column_of_decimal_commas(grid):
    text = "fee\n1,5\n2,5\n"
    with pytest.raises(InputError, match="--header"):
        grid(text)
    assert grid(text, expected=["fee"]) == [["fee"], ["1,5"], ["2,5"]]


def test_a_separator_is_one_character(grid):
    assert grid("a\tb\n1\t2\n", separator="tab") == [["a", "b"], ["1", "2"]]
    with pytest.raises(InputError, match="one ASCII character"):
        grid("a::b\n1::2\n", separator="::")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,2,x\n3,4\n5,6,z\n", r"Line 3 of t.csv \('3,4'\) has 2 cells, not 3"),
        ('Title\n\na,b,c\n1,2,"x\ny"\n\n3,4\n5,6,z\n7,8,z\n', "Line 7 .* has 2 cells"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 .* has 3 cells, not 2"),
        ("1,2,3\n4,5\n6,7,8\n9,1,2\n", "Line 2 .* has 2 cells, not 3"),
        ('a,b\n1,x\n2,"y\n3,z\n', "Line 3 of t.csv opens a quote that is never closed"),
        ('a,b\n1,"x\n2,"y"\n3,z\n', "Line 2 .* does not close at the end of its cell"),
        ("", "t.csv is empty"),
        ("\n \n", "t.csv is empty"),
        ("<html><table>", "HTML or XML"),
    ],
)
def test_faults_are_named(grid, text, message):
    with pytest.raises(InputError, match=message):
        grid(text)


@pytest.mark.usefixtures("small_blocks")
def test_a_late_short_row_is_named_by_its_line(grid):
    with pytest.raises(InputError, match="Line 602 "):
        grid("a,b\n" + '1,"x\ny"\n' * 300 + "2\n3,z\n")


@pytest.mark.usefixtures("small_blocks")
def test_batches_are_bounded_ordered_and_repeatable(opened):
    source = opened("n,note\n" + "".join(f"{n},\n" for n in range(2000)))
    batches = list(source.batches(["note", "n"]))
    assert len(batches) > 5
    assert max(batch.nbytes for batch in batches) < 2100
    assert pa.concat_tables(batches).to_pydict()["n"] == [str(n) for n in range(2000)]
    assert pa.concat_tables(source.batches()) == source.read()
    assert source.read(["note"]).num_rows == source.read([]).num_rows == 2000
    assert source.parts() is None


def test_a_header_alone_gives_one_empty_batch(opened):
    (batch,) = opened("a,b\n").batches()
    assert batch.to_pydict() == {"a": [], "b": []}


def test_an_unknown_column_gets_a_suggestion(opened):
    with pytest.raises(InputError, match=r"no column 'chrun'\. Did you mean 'churn'"):
        opened("churn,b\n1,2\n").read(["chrun"])


@pytest.mark.parametrize("top", ["", "a,b\n1,x\n"])
def test_the_limit_on_a_cell(grid, top):
    with pytest.raises(InputError, match="a cell of over 1,000,000 characters"):
        grid(f"{top}2,{'x' * (MAX_CELL + 1)}\n")


def test_a_cell_at_the_limit(grid):
    assert len(grid(f"a,b\n1,x\n2,{'x' * MAX_CELL}\n")[2][1]) == MAX_CELL


def test_the_limit_on_columns(grid):
    with pytest.raises(InputError, match="60,001 columns"):
        grid("1," * 60_000 + "1\n")


@pytest.mark.parametrize("separator", [None, "space"])
@pytest.mark.parametrize(
    ("text", "last"),
    [
        ('1.5   8  3\t"red van"\n2.5   4  1\t"a\tcab"\n', ["2.5", "4", "1", "a\tcab"]),
        ("1.5\t8\t3\n2.5\t4\t1\n3.5\t6\t2\n4.5\t\t7\t1\n", ["4.5", "7", "1"]),
    ],
)
def test_runs_of_spaces_and_tabs(grid, text, last, separator):
    rows = grid(text, separator=separator, header="none")
    assert (len(rows), rows[-1]) == (text.count("\n") + 1, last)


def test_single_spaces_between_tabs_are_part_of_a_cell(grid):
    text = "seen at\tnet fee\n2024-01-02 10:00\t1 234\n2024-01-03 11:00\t2 345\n"
    assert grid(text)[:2] == [["seen at", "net fee"], ["2024-01-02 10:00", "1 234"]]
