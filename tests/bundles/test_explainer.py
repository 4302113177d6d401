import numpy as np
import pandas as pd
import pytest

import danetune
from danetune.bundles.manifest import read_bundle
from danetune.bundles.output import Output
from danetune.bundles.writing import write_bundle
from danetune.storage import Folder
from support.runs import command, make_run, mixed_frame, saved

ROWS = mixed_frame(12, seed=1).drop(columns="label")
FEATURES = ["x", "y", "noise", "colour", "shop"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    made = tmp_path_factory.mktemp("made")
    families = {"binary": "danet,lightgbm", "multiclass": "lightgbm", "regression": "lightgbm"}
    return {
        task: make_run(made / task, mixed_frame(400, task), families=names)
        for task, names in families.items()
    }


@pytest.fixture
def rows(tmp_path):
    return saved(ROWS, tmp_path / "rows.csv")


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_the_strongest_reasons_and_the_rest_add_up_to_the_prediction(runs, rows, capfd, task):
    plain = command(capfd, "predict", runs[task], rows).frame()
    frame = command(capfd, "predict", runs[task], rows, "--explain", 2).frame()
    reasons = ["reason_1", "effect_1", "reason_2", "effect_2"]
    assert list(frame) == [*plain, "explained", "baseline", *reasons, "effect_rest"]
    assert frame[list(plain)].equals(plain)
    explained = {
        "binary": ["p_stayed"] * 12,
        "multiclass": ["p_" + label for label in frame.prediction],
        "regression": ["prediction"] * 12,
    }[task]
    assert frame.explained.tolist() == explained
    total = frame.filter(regex="^(baseline|effect_)").astype(float).sum(axis=1)
    np.testing.assert_allclose(total, [float(frame[name][n]) for n, name in enumerate(explained)])

    effects, baseline = danetune.load(runs[task]).explain(ROWS)
    np.testing.assert_allclose(frame.baseline.astype(float), baseline)
    for n, row in effects.iterrows():
        strongest = row.sort_values(key=abs, ascending=False)[:2]
        assert [frame.reason_1[n], frame.reason_2[n]] == strongest.index.tolist()
        assert [float(frame.effect_1[n]), float(frame.effect_2[n])] == pytest.approx([*strongest])


def test_effects_follow_the_signal(runs):
    rows = mixed_frame(40, seed=2).set_index("id")
    effects, _ = danetune.load(runs["regression"]).explain(rows)
    assert (list(effects), list(effects.index)) == (FEATURES, list(rows.index))
    assert np.polyfit(rows.x, effects.x, 1)[0] == pytest.approx(100, rel=0.2)
    assert effects.abs().mean().idxmin() == "noise"


@pytest.mark.parametrize("family", ["danet", "lightgbm"])
def test_reasons_repeat_and_do_not_depend_on_other_rows(runs, family):
    model, again = (danetune.load(runs["binary"] / "models" / family) for _ in range(2))
    effects, _ = model.explain(ROWS)
    assert again.explain(ROWS)[0].equals(effects)
    for some in (ROWS[5:6], ROWS[::-1].iloc[:, ::-1]):
        np.testing.assert_allclose(model.explain(some)[0], effects.loc[some.index], atol=1e-6)


def test_a_calibrated_ensemble_is_explained_as_a_whole(runs, tmp_path):
    members, files = [], {}
    for name, weight in {"danet": 0.25, "lightgbm": 0.75}.items():
        manifest, (own,) = read_bundle(Folder.at(runs["binary"] / "models" / name))
        members.append(manifest.members[0].model_copy(update={"folder": name, "weight": weight}))
        files |= {f"{name}/{file}": content for file, content in own.items()}
    both = {"members": tuple(members), "output": Output(scale=2, shift=0.5)}
    write_bundle(Folder.at(tmp_path), manifest.model_copy(update=both), files)
    model = danetune.load(tmp_path)
    effects, baseline = model.explain(ROWS)
    np.testing.assert_allclose(baseline + effects.sum(axis=1), model.predict_proba(ROWS)[:, 1])
    background = pd.read_parquet(tmp_path / "background.parquet")
    np.testing.assert_allclose(baseline, model.predict_proba(background)[:, 1].mean())


def test_a_column_that_no_tree_splits_is_never_a_reason(tmp_path, capfd):
    table = mixed_frame(300)[["x", "noise", "y"]].rename(columns={"x": "=x, [a]"})
    table["label"] = table["=x, [a]"] > 0
    stump = {"lightgbm.rounds": 1, "lightgbm.num_leaves": 2, "lightgbm.feature_fraction": 1}
    run = make_run(tmp_path / "run", table, set=stump)
    rows = saved(table[:9], tmp_path / "rows.csv")
    frame = command(capfd, "predict", run, rows, "--explain", 10**9).frame()
    assert set(frame.reason_1) == {"=x, [a]"}
    assert frame.iloc[:, -5:].drop_duplicates().to_numpy().tolist() == [["", "0", "", "0", "0"]]


def test_odd_rows_and_no_rows(runs, tmp_path, capfd):
    model, odd = danetune.load(runs["binary"]), ROWS[:2].assign(x=[np.nan, np.inf], shop="new")
    with pytest.warns(UserWarning, match="cells? (held|found)") as caught:
        effects, baseline = model.explain(odd)
    assert {warning.filename for warning in caught} == {__file__}
    assert (baseline + effects.sum(axis=1)).between(0, 1).all()
    assert model.explain(ROWS[:0])[0].shape == (0, 5)
    empty = saved(ROWS[:0], tmp_path / "rows.csv")
    assert command(capfd, "predict", runs["binary"], empty, "--explain", 1).frame().shape == (0, 8)


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--explain", 0], "1 or more, not 0"), (["--explain", 1, "--id", "baseline"], "--id cannot")],
)
def test_bad_flags(runs, tmp_path, capfd, flags, message):
    rows = saved(ROWS.assign(baseline=1), tmp_path / "rows.csv")
    said = command(capfd, "predict", runs["binary"], rows, *flags)
    assert (said.status, said.out) == (2, "")
    assert message in said.err
