"""False alarms and power of the columns' checks, from summaries alone: no model is fitted."""

import gzip
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from danetune.monitoring import sampling
from danetune.monitoring.drift import check_columns
from danetune.settings import ReadOptions, TableSettings
from danetune.tables import rows as table_rows
from danetune.tables.prepare import prepare
from danetune.tables.readers import open_table, source
from danetune.tables.summaries.bins import make_histogram
from support.tables import reviews

SENTENCES = reviews(3000)[0]
WORDS = np.array(["".join(w) for w in np.random.default_rng(0).choice(list("abcdefgh"), (9000, 7))])


def fresh(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "height": rng.normal(170, 9, rows).round(1),
            "income": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(10, 1, rows)),
            "gain": np.where(rng.random(rows) < 0.93, 0, rng.lognormal(8, 1, rows)).round(),
            "children": rng.poisson(1.2, rows),
            "member": rng.random(rows) < 0.3,
            "colour": rng.choice(["red", "green", "blue", "grey"], rows, p=[0.6, 0.3, 0.09, 0.01]),
            "town": WORDS[rng.integers(150, size=rows)],
            "product": WORDS[rng.zipf(1.2, rows) % len(WORDS)],
            "review": rng.choice(SENTENCES, rows),
            "born": pd.Timestamp("1950") + pd.to_timedelta(rng.integers(20_000, size=rows), "D"),
            "label": rng.normal(size=rows),
        }
    )


class Watched:
    def __init__(self, table, **keys):
        dataset = prepare(TableSettings(table=table, target="label", **keys), seed=0)
        self.summaries, self.schema = dataset.summaries, dataset.info.features

    def sample(self, rows):
        options = ReadOptions()
        opened = open_table(rows, options)
        return sampling.read_sample(opened, self.schema, options, self.summaries.group_rows)

    def causes(self, rows):
        findings = check_columns(self.summaries, self.sample(rows))
        return {name: found.cause for name, found in findings.items() if found.cause}


@pytest.fixture(scope="module")
def watched():
    return Watched(fresh(4000, 0), categorical=["product"])


@pytest.mark.parametrize("training_rows", [40, 300, 3000])
def test_a_fresh_sample_of_any_size_is_quiet(training_rows):
    pool = fresh(12_000, 99)
    for seed in range(4):
        own = Watched(fresh(training_rows, seed), categorical=["product", "town"])
        assert own.schema.names() == list(pool)[:-1]
        for rows in (1, 5, 30, 300, len(pool)):
            assert own.causes(pool.sample(rows, random_state=seed)) == {}, (seed, rows)


def test_hundreds_of_columns_are_quiet_and_small():
    def wide(rows, seed):
        values = np.random.default_rng(seed).normal(size=(rows, 301))
        return pd.DataFrame(values, columns=[*(f"x{n}" for n in range(300)), "label"])

    own = Watched(wide(1500, 0))
    assert len(own.summaries.columns) == 300
    assert len(own.summaries.to_bytes()) < 50_000
    assert own.causes(wide(60, 1)) == {}
    assert list(own.causes(wide(400, 2).eval("x7 = x7 + 0.6"))) == ["x7"]


def test_a_sure_but_slight_change_is_no_drift(watched):
    rows = fresh(30_000, 1)
    assert watched.causes(rows.assign(height=rows.height + 1.2)) == {}
    assert list(watched.causes(rows.assign(height=rows.height + 4))) == ["height"]


def every(rows, step):
    return np.arange(len(rows)) % step == 0


FAULTS = [
    ("height", lambda r: r.height / 100, "about 100 times smaller than in training, as after a"),
    ("height", lambda r: r.height / 2.54, "about 2.5 times smaller .* change of unit"),
    ("income", lambda r: r.income * 1000, "about 1,000 times as large .* change of unit"),
    ("gain", lambda r: r.gain * 100, "about 100 times as large .* change of unit"),
    ("children", lambda r: r.children * 10, "about 10 times as large .* change of unit"),
    ("height", lambda r: r.height.mask(every(r, 20), 9999), r"^5% of values are above 2\d\d"),
    ("height", lambda r: 170 + (r.height - 170) / 3, "of values are (above|below) 1"),
    ("height", lambda r: np.nan, "^100% of cells are blank, against 0% in training$"),
    ("income", lambda r: r.income.mask(every(r, 4)), r"^3\d% of cells are blank, against 1\d%"),
    ("income", lambda r: r.income.fillna(0), "^0% of cells are blank.*; 1?.% of values are below"),
    ("height", lambda r: r.height.astype(str).mask(every(r, 5), "tall"), "20% .* such as 'tall'"),
    ("member", lambda r: ~r.member, "of cells are true, against"),
    ("colour", lambda r: r.colour.mask(every(r, 50), "pink"), "^2% .* the new level 'pink'"),
    ("colour", lambda r: r.colour.replace("red", "green"), "of cells are '(red|green)', against"),
    ("colour", lambda r: None, "^100% of cells are blank"),
    ("product", lambda r: r["product"].mask(every(r, 20), "new"), "^5% .* the new level 'new'"),
    ("town", lambda r: r.town.mask(every(r, 4), r.town + "x"), "unseen or rare, such as '.*x'"),
    ("review", lambda r: r.review.str[:12], "of cells have at most .* characters"),
    ("review", lambda r: "Das " + r.review.str[4:], "^100% .* the new first word 'das'"),
    ("review", lambda r: "", "^100% of cells are blank"),
    ("born", lambda r: r.born - pd.DateOffset(years=100), "^100% of dates are before 1940, such"),
    ("born", lambda r: r.born + pd.DateOffset(years=100), "^100% of dates are after 2034, such"),
    ("born", lambda r: pd.NaT, "^100% of cells are blank"),
]


@pytest.mark.parametrize(("column", "fault", "cause"), FAULTS, ids=[f[2] for f in FAULTS])
def test_a_planted_fault_is_found_alone_and_named(watched, column, fault, cause):
    causes = watched.causes(fresh(1000, 1).assign(**{column: fault}))
    assert list(causes) == [column]
    assert re.search(cause, causes[column]), causes


def test_a_gross_fault_shows_in_a_few_rows(watched):
    rows = fresh(10, 1).assign(height=lambda r: r.height / 100, colour="pink", children=np.nan)
    assert watched.causes(rows).keys() == {"height", "colour", "children"}


def test_many_small_changes_of_levels_count_together():
    def shops(rows, tilt):
        rng, chances = np.random.default_rng(rows), 1 + tilt * (np.arange(24) % 2)
        shop = rng.choice(WORDS[:24], rows, p=chances / chances.sum())
        return pd.DataFrame({"shop": shop, "label": rng.normal(size=rows)})

    own = Watched(shops(10_000, 0))
    assert own.causes(shops(9000, 0)) == {}
    assert list(own.causes(shops(9000, 0.8))) == ["shop"]


def visits(groups, size, seed):
    """A customer has one age, one town, and a phone or none. Their amounts are independent."""
    rng, customer = np.random.default_rng(seed), np.arange(groups).repeat(size)
    own = {
        "age": rng.normal(50, 12, groups),
        "town": WORDS[rng.zipf(1.5, groups) % 50],
        "phone": np.where(rng.random(groups) < 0.2, np.nan, rng.normal(size=groups)),
    }
    amount, label = rng.normal(20, 3, (2, len(customer)))
    columns = {name: values[customer] for name, values in own.items()}
    return pd.DataFrame(columns).assign(customer=customer, amount=amount, label=label)


@pytest.mark.parametrize("groups", [12, 150])
def test_clustered_rows_are_quiet_and_faults_are_still_found(groups):
    own = Watched(visits(groups, 30, 0), group="customer")
    for seed, shape in enumerate([(1, 30), (3, 30), (10, 30), (200, 30)] * 2, 1):
        assert own.causes(rows := visits(*shape, seed)) == {}
        assert own.causes(rows.drop(columns="customer")) == {}
    assert own.causes(visits(4, 1000, 9)) == {}
    rows = visits(10, 30, 1).assign(amount=lambda r: r.amount * 100, age=np.nan)
    assert own.causes(rows).keys() == {"amount", "age"}
    # Taken as independent, the same rows would raise an alarm.
    assert Watched(visits(groups, 30, 0), ignore=["customer"]).causes(visits(3, 30, 2))


def sales(start, days, rows, seed):
    rng = np.random.default_rng(seed)
    when = pd.Series(pd.Timestamp(start) + pd.to_timedelta(rng.random(rows) * days, "D"))
    elapsed, parts = (when - pd.Timestamp("2019")).dt.days, when.dt
    return pd.DataFrame(
        {
            "when": parts.floor("s"),
            "elapsed": elapsed,
            "year": parts.year,
            "month": parts.month,
            "weekday": parts.day_name(),
            "era": "era" + parts.year.astype(str),
            "warmth": 15 - 10 * np.cos(elapsed / 58.1) + rng.normal(0, 4, rows),
            "price": rng.lognormal(3, 0.3, rows),
            "label": rng.normal(size=rows),
        }
    )


@pytest.mark.parametrize(
    "keys", [{"time": "when"}, {}, {"time": "when", "ignore": ["when"]}], ids=str
)
def test_time_moving_on_is_no_drift_and_hides_none(keys):
    own = Watched(sales("2020", 1400, 4000, 0), **keys)
    for start, days in [("2024-01", 30), ("2024-07", 1), ("2027", 365), ("2021-03", 30)]:
        assert own.causes(sales(start, days, 3000, 1)) == {}, start
    rows = sales("2024-01", 30, 500, 1)
    faults = {"price": rows.price * 1.3, "year": rows.year - 100, "warmth": rows.warmth / 1000}
    faults |= {"month": np.nan, "weekday": rows.weekday.str[:3]}
    assert own.causes(rows.assign(**faults)).keys() == faults.keys()


def test_a_counter_may_be_the_time():
    own = Watched(sales("2020", 1400, 3000, 0).drop(columns="when"), time="elapsed")
    assert own.causes(sales("2025-07", 30, 3000, 1)) == {}


def test_rows_that_training_leaves_out_are_left_out():
    def weighted(seed):
        rows = fresh(900, seed)[["height", "children", "label"]]
        return rows.assign(w=1.0 * ~every(rows, 3), height=rows.height.mask(every(rows, 3), -1))

    own = Watched(weighted(0), weight="w")
    assert own.causes(weighted(1)) == {}
    assert own.sample(weighted(1)).total == 600


def test_the_sample_is_bounded_and_uniform(watched, monkeypatch):
    monkeypatch.setattr(source, "BATCH_BYTES", 50_000)
    monkeypatch.setattr(sampling, "_MAX_ROWS", 500)
    sample = watched.sample(fresh(8000, 1).assign(height=np.arange(8000.0)))
    assert (sample.total, len(sample.typed)) == (8000, 500)
    assert np.histogram(sample.typed["height"], 4, (0, 8000))[0] == pytest.approx([125] * 4, abs=35)


def test_a_sorted_file_of_which_few_parts_are_sampled_is_quiet(tmp_path, monkeypatch):
    monkeypatch.setattr(table_rows, "LAZY_BYTES", 0)
    monkeypatch.setattr(table_rows, "_SAMPLE_BYTES", 0)
    rows = fresh(6000, 0)[["height", "children", "label"]].sort_values("height")
    (folder := tmp_path / "parts").mkdir()
    for n in range(12):
        parquet.write_table(
            pa.table(rows[500 * n :][:500].to_dict("list")), folder / f"{n:02}.parquet"
        )
    own = Watched(folder)
    assert own.summaries.rows < 2000
    assert own.causes(fresh(3000, 1)) == {}
    assert list(own.causes(fresh(3000, 1).eval("children = children + 1"))) == ["children"]


def test_with_max_rows_all_the_rows_that_are_used_are_summarised(monkeypatch):
    monkeypatch.setattr(table_rows, "SAMPLE_ROWS", 1000)
    assert Watched(fresh(8000, 0)[["height", "label"]], max_rows=200).summaries.rows == 400


@pytest.mark.parametrize("seed", range(5))
def test_no_edge_is_a_value_and_no_inner_bin_has_under_three_rows(seed):
    rng = np.random.default_rng(seed)
    for rows in (6, 11, 50, 2000):
        drawn = rng.lognormal(0, 3, rows)
        for values in (drawn, drawn.round(), -drawn * 1e30, drawn * 1e-310, 1.7e12 + drawn.round()):
            histogram = make_histogram(values, 20)
            assert not np.isin(histogram.edges, values).any()
            assert list(histogram.edges) == sorted(set(histogram.edges))
            assert list(histogram.counts) == histogram.count(values).tolist()
            assert min(histogram.counts[2:-2], default=3) >= 3


def test_no_rare_level_or_word_is_stored_and_no_test_row():
    rows, test = fresh(600, 0), fresh(50, 1).assign(colour="tested")
    rows.loc[:1, ["colour", "review"]] = "twice", "Seldom is this the first word"
    rows.loc[2:99, "review"] = "quuxley@example.org wrote the first word"
    stored = gzip.decompress(Watched(rows, test=test).summaries.to_bytes()).decode()
    assert '"wrote"' in stored
    assert not re.search("twice|seldom|quuxley|tested", stored, re.IGNORECASE)
