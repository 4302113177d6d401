"""What users' code relies on. Add to these lists, but never take anything out or rename it."""

import inspect
import json
from operator import attrgetter

import pandas as pd
import pytest
import typer

import danetune
from danetune.cli.commands import app
from danetune.families import all_families
from danetune.metrics import find_metric
from danetune.settings import Grid, Settings, TableSettings, make_settings
from support.runs import command, make_run, mixed_frame, saved

# fmt: off
SIGNATURES = {
    "tune": lambda table=None, target=None, **settings: ...,
    "sweep": lambda table=None, target=None, **settings: ...,
    "resume": lambda run, *, budget=None, trials=None, depth=None, width=None, shortcut=None,
        seeds=None, max_size=None, max_latency=None, teacher=None, metric=None, address=None,
        quiet=False: ...,
    "retrain": lambda run, table, **settings: ...,
    "load": lambda path: ...,
    "drift": lambda model, table, **reading: ...,
    "compare": lambda first, second, table, *, metric=None, positive=None, costs=None,
        **reading: ...,
    "Run": lambda path, teacher=None: ...,
    "Run.load": lambda self, name="best": ...,
    "Run.refit": lambda self, trial, table=None, valid=None, test=None: ...,
    "Model.predict": lambda self, table, *, threshold=None, positive=None, **reading: ...,
    "Model.predict_proba": lambda self, table, **reading: ...,
    "Model.predict_quantiles": lambda self, table, **reading: ...,
    "Model.explain": lambda self, table, **reading: ...,
    "Model.save": lambda self, path: ...,
    "DANetClassifier.predict_proba": lambda self, X: ...,
}
for estimator in ("DANetClassifier", "DANetRegressor"):
    SIGNATURES |= {
        estimator: lambda *, depth=None, width=None, epochs=None, batch_size=None,
            preset="default", params=None, categorical_features=None, validation_fraction=0.2,
            n_jobs=None, device="cpu", random_state=None: ...,
        f"{estimator}.fit": lambda self, X, y, sample_weight=None: ...,
        f"{estimator}.predict": lambda self, X: ...,
        f"{estimator}.save": lambda self, path: ...,
    }
for estimator in ("AutoClassifier", "AutoRegressor"):
    SIGNATURES |= {
        estimator: lambda *, budget=None, trials=None, metric=None, families=None, model="best",
            categorical_features=None, text_features=None, settings=None, runs_folder=None,
            verbose=False, random_state=None: ...,
        f"{estimator}.fit": lambda self, X, y, sample_weight=None, groups=None: ...,
        f"{estimator}.predict": lambda self, X: ...,
        f"{estimator}.save": lambda self, path: ...,
    }
SIGNATURES["AutoClassifier.predict_proba"] = lambda self, X: ...
SIGNATURES["AutoRegressor.predict_quantiles"] = lambda self, X: ...
# fmt: on
PROPERTIES = "Run.path Run.tables Run.leaderboard Run.trials Model.classes_ Model.quantiles_"

READING = "encoding separator decimal header sheet day_first timezone"
TABLE = f"""{READING} data target task metric valid test holdout holdout_last max_rows
    max_valid_rows folds group time weight categorical ignore positive
    quantiles exposure costs monotone"""
JOB = """budget trials trials_per_family seeds asha refine families preset search_spaces set seed
    warm_start out resume log_to gpus_per_trial cpus_per_trial max_concurrent address
    keep_training_data teacher max_size max_latency"""
GRID = "depth width shortcut"
# Each command's arguments, and its flags with underscores for hyphens.
COMMANDS = {
    "tune": ("TABLE", f"{TABLE} {JOB} config month_first no_asha no_refine"),
    "sweep": ("TABLE", f"{TABLE} {JOB} {GRID} config month_first no_asha"),
    "retrain": (
        "RUN TABLE",
        f"{READING} out valid test holdout seed budget metric teacher resume max_size max_latency",
    ),
    "resume": ("RUN", f"budget trials address teacher metric seeds {GRID} max_size max_latency"),
    "export": ("RUN", "trial out table valid test max_size max_latency"),
    "predict": ("MODEL TABLE", f"{READING} month_first id explain out adverse threshold positive"),
    "evaluate": ("MODEL TABLE", f"{READING} month_first by csv metric threshold positive costs"),
    "drift": ("MODEL TABLE", f"{READING} month_first csv check"),
    "compare": ("MODEL MODEL TABLE", f"{READING} month_first csv metric positive costs"),
    "serve": (
        "MODEL",
        """host port workers max_request_size max_request_rows strict threshold positive decimal
        day_first month_first timezone""",
    ),
    "inspect": ("TABLE", f"{TABLE} month_first seed"),
    "report": ("RUN", ""),
}
FAMILIES = """danet xgboost catboost lightgbm tabnet node netdnf fcnn fcnn_l1 gcforest tabm
    neighbours kernel crosses"""
METRICS = "auc log_loss brier accuracy balanced_accuracy f1 mcc cost rmse mse mae r2 ndcg@10"

COLUMNS = {
    "a/trials.csv": "trial family status cause valid seconds node gpus device seed name",
    "a/leaderboard.csv": """model family metric valid test fit_seconds rows_per_second bytes
        test_low test_high valid_log_loss test_log_loss valid_brier test_brier flops trial
        kind refitted members ships""",
    "a/scored.parquet": "split row target best.prediction best.p_stayed lightgbm.prediction",
    "ranking.csv": "family mean_rank rank_a",
    "comparison.csv": "method mean_rank mean_a deviation_a seeds_a",
}
SWEEP_COLUMNS = "depth width shortcut seed status epochs best_epoch valid test seconds flops trial"


def absent(words, found):
    return set(words.split()) - set(found)


def test_every_exported_name_is_pinned_here():
    pinned = {name.partition(".")[0] for name in SIGNATURES}
    assert set(danetune.__all__) == {*pinned, "InputError", "RunError"}
    assert issubclass(danetune.InputError, ValueError)
    assert issubclass(danetune.RunError, RuntimeError)
    assert all(isinstance(attrgetter(name)(danetune), property) for name in PROPERTIES.split())


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_call_that_worked_still_does(name):
    was = inspect.signature(SIGNATURES[name]).parameters
    now = inspect.signature(attrgetter(name)(danetune)).parameters
    for place, (key, old) in enumerate(was.items()):
        assert (now[key].kind, now[key].default) == (old.kind, old.default), key
        assert old.kind != old.POSITIONAL_OR_KEYWORD or list(now)[place] == key
    added = (new for key, new in now.items() if key not in was)
    assert all(new.default is not new.empty or new.kind == new.VAR_KEYWORD for new in added)


@pytest.mark.parametrize("name", COMMANDS)
def test_commands_keep_their_arguments_and_flags(name):
    arguments, flags = COMMANDS[name]
    params = typer.main.get_command(app).commands[name].params
    assert [p.metavar for p in params if p.param_type_name == "argument"] == arguments.split()
    spelled = [flag for p in params for flag in (*p.opts, *p.secondary_opts) if flag[:2] == "--"]
    assert not absent(flags.replace("_", "-"), (flag[2:] for flag in spelled))


def test_settings_keep_their_keys_and_values():
    assert not absent(f"{TABLE} table name set optional source", TableSettings.model_fields)
    assert not absent(f"{JOB} tables fixed", Settings.model_fields)
    assert not absent(GRID, Grid.model_fields)
    assert not absent(FAMILIES, all_families())
    assert [find_metric(name).name for name in METRICS.split()] == METRICS.split()
    least = make_settings({"table": "t.csv", "target": "y"})
    assert (least.seconds, least.seed, least.tables[0].holdout) == (300, 0, 0.1)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return saved(mixed_frame(200), tmp_path_factory.mktemp("public") / "t.csv")


@pytest.fixture(scope="module")
def job(table):
    tables = [{"table": table, "name": name} for name in "ab"]
    fixed = {"lightgbm": {"few": {"rounds": 5}}}
    return make_run(table.parent / "job", tables=tables, fixed=fixed)


@pytest.mark.parametrize("name", COLUMNS)
def test_a_runs_files_keep_their_columns(job, name):
    read = pd.read_csv if name.endswith(".csv") else pd.read_parquet
    assert not absent(COLUMNS[name], read(job / name))


def test_a_sweep_keeps_its_files_and_their_keys(table, tmp_path):
    small = {"depth": 2, "width": 2, "set": {"danet.epochs": 1}}
    run = make_run(tmp_path / "run", table, families="danet", sweep=True, **small)
    assert not absent(SWEEP_COLUMNS, pd.read_csv(run / "sweep.csv"))
    assert not absent(
        """leaderboard.md report.html models/best/manifest.json models/danet/manifest.json
        models/danet/weights.safetensors models/danet/model.onnx
        models/danet_cheapest/manifest.json""",
        (str(path.relative_to(run)) for path in run.rglob("*")),
    )
    keys = json.loads((run / "run.json").read_text())
    assert not absent("format_version status settings fingerprint versions seconds", keys)


def test_commands_keep_their_columns(job, table, capfd):
    predicted = command(capfd, "predict", job / "a", table, "--id", "id", "--explain", 1).frame()
    assert not absent(
        "id prediction p_churned p_stayed explained baseline reason_1 effect_1 effect_rest",
        predicted,
    )
    scores = command(capfd, "evaluate", job / "a", table, "--csv", "--by", "colour").frame()
    assert not absent("slice rows auc low high log_loss brier accuracy", scores)
    for rate in ("positive_rate", "tpr", "fpr"):
        assert not absent(f"{rate} {rate}_low {rate}_high {rate}_ratio", scores)
