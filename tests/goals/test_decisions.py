"""A binary model in use: another threshold, adverse reasons, and each group's rates."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import danetune
from danetune.metrics import Labels
from danetune.selection.rates import proportion
from support.runs import command, make_run, saved


def loans(rows, seed, shift=1.5):
    """`region` is no feature of any model."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3)).round(3)
    bad = 2 * x[:, 0] - x[:, 1] + x[:, 2] + rng.logistic(size=rows) > shift
    table = pd.DataFrame(x, columns=["a", "b", "c"]).assign(label=np.where(bad, "bad", "good"))
    return table.assign(region=np.where(x[:, 0] > 0.5, "north", "south"))


NEW = loans(200, 1)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decisions")
    made = {
        "rare": (loans(800, 0), {"costs": "fn=3,fp=1"}),
        "even": (loans(400, 0, shift=0), {}),
        "number": (loans(200, 0).assign(label=lambda rows: rows.a + rows.b), {}),
    }
    return {
        name: make_run(folder / name, rows.drop(columns="region"), **keys)
        for name, (rows, keys) in made.items()
    }


@pytest.fixture
def call(runs, tmp_path, capfd):
    def called(verb, run, flags="", rows=NEW):
        return command(capfd, verb, runs[run], saved(rows, tmp_path / "new.csv"), *flags.split())

    return called


def numbers(said):
    return said.frame().set_index("slice").replace("", "nan").astype(float)


@pytest.mark.parametrize(("run", "positive"), [("rare", None), ("rare", "good"), ("even", "bad")])
def test_a_threshold_holds_for_one_call(runs, call, run, positive):
    model, label = danetune.load(runs[run]), positive or "bad"
    before = model.predict(NEW)
    flags = "--threshold 0.6" + f" --positive {positive}" * bool(positive)
    written = call("predict", run, flags).frame()
    assert (written.prediction == label).equals(written[f"p_{label}"].astype(float) >= 0.6)
    assert list(model.predict(NEW, threshold=0.6, positive=positive)) == list(written.prediction)
    assert list(model.predict(NEW)) == list(before) != list(written.prediction)
    accuracy = numbers(call("evaluate", run, f"--csv {flags}")).accuracy["all"]
    assert accuracy == pytest.approx((written.prediction == NEW.label).mean())


def test_naming_the_other_class_changes_no_prediction_or_cost(call):
    assert call("predict", "rare", "--positive good").out == call("predict", "rare").out
    own, other = (numbers(call("evaluate", "rare", f"--csv {f}")) for f in ("", "--positive good"))
    assert own.cost.equals(other.cost)


@pytest.mark.parametrize(
    ("run", "flags", "label"), [("rare", "", "bad"), ("even", "--positive good", "good")]
)
def test_adverse_reasons_are_the_largest_that_raise_the_probability(call, run, flags, label):
    every = call("predict", run, f"--explain 3 {flags}", NEW[:40]).frame()
    found = call("predict", run, f"--explain 2 --adverse {flags}", NEW[:40]).frame()
    assert set(found.explained) == {f"p_{label}"}
    total = found[["baseline", "effect_1", "effect_2", "effect_rest"]].astype(float).sum(axis=1)
    assert total.to_numpy() == pytest.approx(found[f"p_{label}"].astype(float).to_numpy())
    counts = set()
    for (_, whole), (_, row) in zip(every.iterrows(), found.iterrows(), strict=True):
        raising = [whole[f"reason_{n}"] for n in (1, 2, 3) if float(whole[f"effect_{n}"]) > 0]
        assert [row.reason_1, row.reason_2] == [*raising, "", ""][:2]
        counts.add(len(raising))
    assert counts == {0, 1, 2, 3}


def test_each_groups_rates_have_intervals_and_ratios_to_the_largest(runs, call):
    said = call("evaluate", "rare", "--by region --csv")
    found, rows = numbers(said), NEW.assign(hit=danetune.load(runs["rare"]).predict(NEW) == "bad")
    assert said.err == ""
    for name, among in {"positive_rate": rows, **dict(tuple(rows.groupby("label")))}.items():
        rate = {"bad": "tpr", "good": "fpr"}.get(name, name)
        shares = among.groupby("region").hit.mean()
        for region, part in among.groupby("region"):
            ends = binomtest(part.hit.sum(), len(part)).proportion_ci(method="wilson")
            listed = found.loc[f"region = {region}"]
            assert [listed[rate + end] for end in ("", "_low", "_high", "_ratio")] == pytest.approx(
                [shares[region], *ends, shares[region] / shares["south"]]
            )
        assert found[rate]["all"] == pytest.approx(among.hit.mean())
    assert "Ratios are to 'region = south'" in call("evaluate", "rare", "--by region").out


def test_balanced_classes_still_get_their_slices_with_a_notice(call):
    plain, bad, good = (
        call("evaluate", "even", f"--by region --csv {flags}")
        for flags in ("", "--positive bad", "--positive good")
    )
    assert ("--positive names it" in plain.err, bad.err) == (True, "")
    assert plain.out in (bad.out, good.out)
    assert numbers(bad).tpr.to_numpy() == pytest.approx(1 - numbers(good).fpr.to_numpy())


def test_a_rates_interval_covers_the_truth_with_weights_and_groups():
    rng, groups, covered, naive = np.random.default_rng(0), np.arange(300) // 15, 0, 0
    for _ in range(300):
        hits = rng.random(300) < rng.beta(1, 3, 20)[groups]
        weights = rng.exponential(size=300)
        _, low, high = proportion(Labels(np.zeros(300), weights, groups), hits)
        covered += low <= 0.25 <= high
        _, low, high = proportion(Labels(np.zeros(300), np.ones(300)), hits)
        naive += low <= 0.25 <= high
    assert naive < 250 < 275 < covered < 298


def test_evaluate_takes_any_metric_and_costs(runs, call):
    predicted = danetune.load(runs["even"]).predict(NEW)
    found = numbers(
        call("evaluate", "even", "--csv --metric cost --costs fn=9,fp=2 --positive bad")
    )
    assert list(found)[:5] == ["rows", "cost", "low", "high", "auc"]
    each = np.where(NEW.label == "bad", 9, 2) * (NEW.label != predicted)
    assert found.cost["all"] == pytest.approx(each.mean())
    rows = NEW.assign(label=NEW.a + NEW.b)
    errors = (danetune.load(runs["number"]).predict(rows) - rows.label).abs()
    found = numbers(call("evaluate", "number", "--csv --metric wape", rows))
    assert found.wape["all"] == pytest.approx(errors.sum() / rows.label.abs().sum())


@pytest.mark.parametrize(
    ("verb", "run", "flags", "message"),
    [
        ("predict", "even", "--threshold 0.3", "is rare. Name it with --positive."),
        ("predict", "even", "--explain 2 --adverse", "--adverse depends on which class is"),
        ("predict", "rare", "--adverse", "Give --explain N"),
        ("predict", "rare", "--threshold 30", "threshold cannot be '30'"),
        ("predict", "rare", "--threshold nan", "threshold cannot be 'nan'"),
        ("predict", "rare", "--positive late", "--positive can be 'bad' or 'good'"),
        ("predict", "number", "--threshold 0.5", "--threshold is for two classes"),
        ("predict", "number", "--explain 1 --adverse", "--adverse is for two classes"),
        ("evaluate", "rare", "--metric rmse", "rmse cannot score 'label', which is binary"),
        ("evaluate", "even", "--metric cost", "as in --costs fn=5,fp=1"),
        ("evaluate", "number", "--metric pinball", "pinball scores quantiles"),
        ("evaluate", "number", "--metric ndcg@5", "the run had no --group"),
    ],
)
def test_bad_input_gets_one_message(call, verb, run, flags, message):
    said = call(verb, run, flags)
    assert (said.status, said.out, said.err.count("\n")) == (2, "", 1)
    assert message in said.err
