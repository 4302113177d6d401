"""Bad input gets one message and exit 2, before Ray is started and with no folder left."""

import sys

import pytest

from danetune.cli import main
from danetune.cli.flags import CLUSTER, GRID, READING, SEARCH, TABLE
from danetune.settings import Grid, Settings, TableSettings

FILES = {
    "churn.csv": "age,churn,same\n" + "".join(f"{20 + n % 37},{n % 2},1\n" for n in range(60)),
    "typo.yaml": "table: churn.csv\ntarget: churn\nbugdet: 1m\n",
    "entry.yaml": "tables:\n  - {table: churn.csv, traget: churn}\n",
    "broken.yaml": "table: [churn.csv\n",
    "twins.yaml": "target: churn\ntables: [{table: churn.csv}, {table: churn.csv}]\n",
    "set.yaml": "table: churn.csv\ntarget: churn\nset: {danet.dept: 4}\n",
    "loop.yaml": "extends: loop.yaml\n",
    "flat.yaml": "fixed: {danet: {depth: 20}}\n",
    "fixed.yaml": "fixed: {danet: {deep: {depth: 3}}}\n",
    "namesake.yaml": "fixed: {danet: {xgboost: {}}}\n",
    "each.yaml": "trials_per_family: {danet: 2}\n",
    "absent.yaml": "tables: [{table: lost.csv, target: y, optional: true, source: a shop}]\n",
}
CHURN = "tune churn.csv --target churn"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("tune lost.csv --target churn", "lost.csv"),
        ("tune churn.csv --target chrun", "churn.csv has no column 'chrun'. Did you mean 'churn'?"),
        ("tune churn.csv --target same", "one value"),
        ("tune churn.csv", "No target was given."),
        ("tune --target churn", "No table was given."),
        ("tune --config typo.yaml", "There is no setting 'bugdet'. Did you mean 'budget'?"),
        ("tune --config entry.yaml", "'traget' for a table. Did you mean 'target'?"),
        ("tune --config broken.yaml", "broken.yaml is not valid YAML"),
        ("tune --config lost.yaml", "Cannot read lost.yaml"),
        ("tune --config twins.yaml", "Two tables are called 'churn'"),
        (
            "tune --config set.yaml --set danet.width=2",
            "no parameter 'dept'. Did you mean 'depth'?",
        ),
        (f"{CHURN} --budget soon", "budget cannot be 'soon': give a time such as 90s"),
        (f"{CHURN} --trials 0", "trials cannot be '0'"),
        (f"{CHURN} --holdout 1.5", "holdout cannot be '1.5'"),
        (f"{CHURN} --gpus-per-trial 2", "a trial trains on one GPU, so give 1 or a fraction"),
        (f"{CHURN} --families danet,xgbost", "Did you mean 'xgboost'?"),
        (f"{CHURN} --metric acuracy", "Did you mean 'accuracy'?"),
        (f"{CHURN} --metric rmse --task binary", "rmse cannot score 'churn', which is binary"),
        (f"{CHURN} --metric ndcg@10", "--group"),
        (f"{CHURN} --set depth=4", "names no family"),
        (f"{CHURN} --set danet.depth=3", "danet.depth cannot be 3"),
        ("tune --config loop.yaml", "loop.yaml extends itself."),
        ("tune --config absent.yaml", "None of the job's tables is there"),
        (f"{CHURN} --config flat.yaml", "write FAMILY: {NAME: {PARAMETER: VALUE}}"),
        (f"{CHURN} --config fixed.yaml", "In the fixed configuration deep, danet.depth cannot be"),
        (f"{CHURN} --config namesake.yaml", "Two methods are called 'xgboost'"),
        (f"{CHURN} --config each.yaml", "trials_per_family gives no number for catboost"),
        (f"{CHURN} --trials-per-family 0", "trials_per_family cannot be '0'"),
        (f"{CHURN} --seeds 3", "Give --trials or --trials-per-family with --seeds."),
        ("sweep churn.csv --target churn --config fixed.yaml", "takes no 'fixed'"),
        (f"{CHURN} --resume", "--resume needs the --out"),
        (f"{CHURN} --warm-start nowhere", "nowhere is not a run folder"),
        ("sweep churn.csv --target churn --depth 2,3", "depth cannot be 3"),
        ("sweep churn.csv --target churn --shortcut skip", "shortcut cannot be 'skip'"),
        ("sweep churn.csv --target churn --families xgboost", "A sweep varies DANet alone"),
        ("resume nowhere", "nowhere is not a run folder"),
    ],
)
def test_bad_input(tmp_path, monkeypatch, capsys, command, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "danetune.cluster.ray_init", None)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(SystemExit) as ended:
        main(command.split())
    printed = capsys.readouterr().err
    assert (ended.value.code, printed.count("\n")) == (2, 1)
    assert message in printed
    assert not list(tmp_path.glob("runs/*"))


def test_every_setting_is_a_flag_and_every_flag_a_setting():
    flags = {flag.name for flag in (*TABLE, *READING, *SEARCH, *CLUSTER, *GRID)}
    settings = {*Settings.model_fields, *TableSettings.model_fields, *Grid.model_fields}
    assert flags - settings == {"config"}
    without_a_flag = "table tables name grid fixed optional source retrained_from"
    assert settings - flags == set(without_a_flag.split())


def test_a_budget_too_short_for_any_model_names_the_one_needed(line, tmp_path, capsys):
    with pytest.raises(SystemExit) as ended:
        main(["tune", str(line), "--target", "y", "--budget", "5s", "--out", str(tmp_path / "run")])
    assert ended.value.code == 1
    assert "Give a --budget of at least" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
