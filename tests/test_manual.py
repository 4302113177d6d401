"""In the README and docs/, the examples run, the commands parse and the links resolve."""

import os
import re
import sys

import numpy as np
import pandas as pd
import pytest
import yaml

from danetune.settings import Settings, TableSettings, make_settings
from support import manual
from support.commands import REPOSITORY, run
from support.manual import COMMANDS, MAIN_JOB, PAGES, anchors, examples, links, parsed, shell_lines
from support.runs import command

# The entry points for `ray job submit`, and the arguments that each prepends to the user's.
JOBS = {"jobs/tune_all.py": ["tune", "--config", MAIN_JOB], "jobs/sweep.py": ["sweep"]}
SETTINGS_PAGE = "docs/reference/settings.md"
LINES = sorted({tuple(words) for page in PAGES for words in shell_lines(page)})


def squeezed(text):
    return " ".join(text.split())


def run_pages(folder, environment, *pages):
    """What their examples print."""
    script = [sys.executable, "-m", manual.__name__, *pages]
    path = os.pathsep.join(str(REPOSITORY / own) for own in ("tests", "platform"))
    return run(script, environment | {"PYTHONUTF8": "1", "PYTHONPATH": path}, cwd=folder).stdout


@pytest.mark.ray
def test_the_first_run_and_the_readme_run_as_written(tmp_path, environment):
    page = "docs/guides/first-run.md"
    printed = run_pages(tmp_path, environment, page, "README.md")

    (inspected,) = examples(page, "text")
    assert squeezed(inspected) in squeezed(printed)
    listed = re.findall(r"^\| `(.+?)` \|", (REPOSITORY / page).read_text("utf-8"), re.MULTILINE)
    assert "report.html" in listed
    assert all((tmp_path / "runs/churn" / name).exists() for name in listed)

    scores, new = pd.read_csv(tmp_path / "scores.csv"), pd.read_csv(tmp_path / "new.csv")
    assert scores.customer.equals(new.customer)
    assert (scores.prediction == new.churn).mean() > 0.75
    assert pd.read_csv(tmp_path / "predictions.csv").prediction.equals(scores.prediction)
    assert set(scores.reason_1) == {"age", "joined", "plan"}
    assert re.search(rf"basic +{(new.plan == 'basic').sum()} ", printed)

    boards = [pd.read_csv(path) for path in tmp_path.glob("runs/*/leaderboard.csv")]
    assert len(boards) == 2
    assert all(board.set_index("model").test["danet"] > 0.8 for board in boards)


@pytest.mark.ray
def test_the_demand_forecast_and_the_credit_score_run_as_written(tmp_path, environment):
    pages = "docs/guides/demand-forecast.md", "docs/guides/credit-score.md"
    printed = run_pages(tmp_path, environment, *pages)
    forecast, sold = (
        pd.read_csv(tmp_path / "forecast.csv"),
        pd.read_csv(tmp_path / "later.csv").units,
    )
    assert (forecast.prediction - sold).abs().sum() < 0.2 * sold.sum()
    assert 0.65 < sold.between(forecast["q_0.1"], forecast["q_0.9"]).mean() < 0.92
    expected, low, high = map(int, re.findall(r"Expect (\d+) .* (\d+) to (\d+) ", printed)[0])
    assert low < expected < high

    decisions = pd.read_csv(tmp_path / "decisions.csv")
    assert (decisions.prediction == "default").equals(decisions.p_default >= 1 / 6)
    defaulted = pd.read_csv(tmp_path / "applicants.csv").outcome == "default"
    assert (decisions.prediction == "default")[defaulted].mean() > 0.7
    assert (decisions[["effect_1", "effect_2"]].fillna(0) >= 0).all(axis=None)
    assert "['default', 'repaid']" in printed


@pytest.mark.ray
def test_the_month_runs_as_written(tmp_path, environment):
    printed = squeezed(run_pages(tmp_path, environment, "docs/guides/month.md"))
    assert "in 'plan' (such as 'student')" in printed
    assert re.findall(r"(\S+) [\d.]+ drifted", printed)[:1] == ["plan"]
    assert re.search(r"billed [\d.]+ ok", printed)
    assert "The second model is better" in printed
    before, after = map(float, re.findall(r"was (0\.\d+), and is now (0\.\d+)", printed)[0])
    assert before < 0.5 < after


def test_the_networks_example_runs():
    names = manual.run_python("docs/reference/danet.md")
    assert names["logits"].shape == (1000, 7)
    assert np.isfinite(names["logits"]).all()


@pytest.mark.parametrize("words", [w for w in LINES if w[0] == "danetune"], ids=" ".join)
def test_a_command_parses(words, capfd):
    if words[1].startswith("--"):
        assert command(capfd, *words[1:]).status == 0
    elif len(words) == 2:
        assert words[1] in COMMANDS
    else:
        assert parsed(words[1:])


@pytest.mark.parametrize("words", [w for w in LINES if JOBS.keys() & set(w)], ids=" ".join)
def test_a_jobs_arguments_parse(words):
    (script,) = JOBS.keys() & set(words)
    assert parsed([*JOBS[script], *words[words.index(script) + 1 :]]).tables


def test_the_scripts_and_targets_that_commands_name_exist():
    named = {word for words in LINES for word in words}
    paths = {word for word in named if word.startswith(("benchmarks/", "jobs/", "tests/"))}
    assert {path for path in paths if not (REPOSITORY / path).exists()} == set()
    targets = re.findall(r"^([\w-]+):", (REPOSITORY / "Makefile").read_text(), re.MULTILINE)
    assert {words[1] for words in LINES if words[0] == "make"} <= set(targets)


@pytest.mark.parametrize("example", examples(SETTINGS_PAGE, "yaml"))
def test_a_jobs_yaml_is_valid(example):
    keys = yaml.safe_load(example)
    assert make_settings(keys if "tables" in keys else keys | {"table": "t.csv", "target": "y"})


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for link in links(page):
        name, _, anchor = link.partition("#")
        path = (REPOSITORY / page).parent / name if name else REPOSITORY / page
        if not path.exists() or (anchor and anchor not in anchors(path)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES) - set(links("README.md")) == {"README.md"}


def test_the_index_has_every_benchmark():
    scripts = {path.name for path in REPOSITORY.glob("benchmarks/[a-z]*")}
    words = [word for line in shell_lines("docs/figures/benchmarks.md") for word in line]
    assert scripts == {word.split("/")[1] for word in words if word.startswith("benchmarks/")}


def test_the_reference_has_every_setting():
    named = set(re.findall(r"`(\w+)`|^(\w+):", (REPOSITORY / SETTINGS_PAGE).read_text(), re.M))
    keys = {*Settings.model_fields, *TableSettings.model_fields} - {"grid"}
    assert keys - {"".join(match) for match in named} == set()
