import numpy as np
import pyarrow as pa
import pytest

PEOPLE = np.random.default_rng(0).integers(10**6, 10**7, 60).tolist()


def card(n, prefix="4", length=16, error=0):
    body = f"{prefix}{n:0{length - len(prefix) - 1}}"
    total = sum(sum(divmod(int(d) * (2 - i % 2), 10)) for i, d in enumerate(body[::-1]))
    return f"{body}{(error - total) % 10}"


def iban(n, error=0):
    account = f"37040044{n:010}"
    return f"DE{98 - int(f'{account}131400') % 97 + error:02}{account}"


def in_fours(text, gap=" "):
    return gap.join(text[i : i + 4] for i in range(0, len(text), 4))


def columns(write, name="c"):
    cells = [write(n) for n in PEOPLE] * 5
    return {name: cells, "x": np.arange(300) / 7, "y": np.arange(300) % 2}


@pytest.mark.parametrize(
    ("write", "reason"),
    [
        (lambda n: f"zoë.{n}@mail.example.org", "e-mail addresses"),
        (lambda n: f"Ann <A{n}@EXAMPLE.COM>", "e-mail addresses"),
        (lambda n: f"a{n}@example.com" if n % 4 else "unknown", "e-mail addresses"),
        (lambda n: f"user{n}" if n % 3 else f"a{n}@example.com", "e-mail addresses"),
        (lambda n: f"+49151{n}", "phone numbers"),
        (lambda n: f"+44 (0)20 7{n}", "phone numbers"),
        (lambda n: f"(202) 555-{n % 10**4:04}", "phone numbers"),
        (lambda n: f"202.555.{n % 10**4:04} x12", "phone numbers"),
        (lambda n: f"0171 {n}", "phone numbers"),
        (lambda n: f"06 12 34 {n % 89 + 10} {n % 83 + 10}", "phone numbers"),
        (lambda n: f"Tel. 0171 {n}", "phone numbers"),
        (lambda n: f"\u202a+49 151 {n}\u202c", "phone numbers"),
        (lambda n: f"'+49151{n}", "phone numbers"),
        (lambda n: f"202\u2013555\u2013{n % 10**4:04} (home)", "phone numbers"),
        (lambda n: f"+49151{n}; +49152{n}", "phone numbers"),
        (lambda n: f"IBAN {in_fours(iban(n))} / COBADEFFXXX", "IBANs"),
        (lambda n: f"VISA {in_fours(card(n))}", "card numbers"),
        (lambda n: f"'{card(n)}", "card numbers"),
        (iban, "IBANs"),
        (lambda n: in_fours(iban(n).lower()), "IBANs"),
        (card, "card numbers"),
        (lambda n: int(card(n, "37", 15)), "card numbers"),
        (lambda n: float(card(n, "51")), "card numbers"),
        (lambda n: in_fours(card(n), "-"), "card numbers"),
    ],
)
@pytest.mark.parametrize("as_csv", [False, True])
def test_personal_columns_are_left_out_and_never_quoted(prepared, csv_of, write, reason, as_csv):
    table = csv_of(columns(write)) if as_csv else pa.table(columns(write))
    info, rows = prepared(table)
    assert "c" not in rows.column_names
    assert f"Left out 'c' ({reason})." in info.notices
    assert [caution.code for caution in info.cautions] == ["column_left_out"]
    assert not any(str(write(n)) in info.model_dump_json() for n in PEOPLE if write(n) != "unknown")
    info, _ = prepared(table, categorical="c")
    assert (info.features.names("category"), info.cautions) == (["c"], ())


@pytest.mark.parametrize(
    "write",
    [
        lambda n: 2025550000 + n % 10**4,
        lambda n: f"0171{n}",
        lambda n: f"+{n}.125",
        lambda n: f"{(n - 5 * 10**6) * 7919:+}",
        lambda n: f"1 202 {n % 900 + 100} 143",
        lambda n: 1_700_000_000_000 + n,
        lambda n: 4 * 10**15 + n,
        lambda n: card(n, error=1),
        lambda n: iban(n, error=1),
        lambda n: f"order {4 * 10**15 + n}",
        lambda n: f"tel {n}000",
        lambda n: f"192.168.{n % 150 + 100}.{n % 151 + 100}",
        lambda n: f"0{n % 9000 + 1000}-{n % 8000 + 1000}",
        lambda n: f"978-0-306-{n % 90000 + 10000}-7",
        lambda n: f"{n % 99}@{n % 7}.50",
    ],
)
def test_other_numbers_and_codes_stay(prepared, csv_of, write):
    assert prepared(csv_of(columns(write)))[0].features.names() == ["c", "x"]


def test_a_name_decides_short_phone_numbers_but_not_plain_ones(prepared):
    def kept(write, name):
        return name in prepared(pa.table(columns(write, name)))[0].features.names()

    assert not kept(lambda n: f"555-{n % 10**4:04}", "HomePhone")
    assert kept(lambda n: f"555-{n % 10**4:04}", "part")
    assert kept(lambda n: f"202{n}", "phone")
