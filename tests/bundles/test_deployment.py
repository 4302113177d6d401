"""The examples that use the first run's models, run as they are written."""

import numpy as np
import pandas as pd
import pytest

import danetune
from support.manual import examples, run_python
from support.runs import make_run


@pytest.fixture(autouse=True)
def _first_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python("docs/guides/first-run.md")


def test_the_python_and_onnx_examples_agree():
    make_run("runs/churn", "churn.csv", "churn", families="danet")
    found = run_python("docs/guides/deploying.md")
    assert found["prediction"].tolist() == found["labels"].tolist()
    np.testing.assert_allclose(found["probabilities"], found["chances"], atol=1e-5)
    total = found["baseline"] + found["effects"].sum(axis=1)
    np.testing.assert_allclose(total, found["chances"][:, 0])
    assert set(found["strongest"]) <= {"age", "joined", "plan"}
    whole = found["table"][["p_churned", "p_stayed"]]
    np.testing.assert_allclose(whole, found["model"].predict_proba("new.csv"), atol=1e-5)
    # One short of a tenth, because equal rows stay on one side of the split.
    assert len(run_python("docs/reference/scores.md")["rows"]) == 269


def test_the_whole_file_example_takes_booleans_blanks_and_a_regression():
    table = pd.read_csv("new.csv").mask(np.random.default_rng(0).random((300, 5)) < 0.1)
    table.assign(churn=table.churn.map({"churned": True, "stayed": False})).to_csv("new.csv")
    make_run("runs/churn", "new.csv", "age", families="danet")
    exec(examples("docs/guides/deploying.md", "python")[-1], found := {})
    assert {column["kind"] for column in found["columns"]} == {"boolean", "category", "date"}
    wanted = danetune.load("runs/churn").predict("new.csv")
    np.testing.assert_allclose(found["table"].prediction, wanted, rtol=1e-4)
