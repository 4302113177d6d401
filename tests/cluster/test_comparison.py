"""A comparison of methods, from the command to its table."""

import pytest
import yaml

from support.commands import WITH_TOYS, rows_of, run, toy_flags


@pytest.mark.ray
@pytest.mark.slow
def test_seeds_and_refusals_reach_the_run_folder(tmp_path, line, environment):
    fixed = {"cputoy": {"exact": {"quality": 1}, "huge": {"padding": 10**15}}}
    job, out = tmp_path / "job.yaml", tmp_path / "run"
    job.write_text(yaml.safe_dump({"fixed": fixed, "trials_per_family": 6, "asha": False}))
    flags = [*toy_flags(line, out, "toy,cputoy"), "--config", job, "--seeds", 3]
    printed = run([*WITH_TOYS, *flags], environment).stdout

    trials = rows_of(out / "trials.csv")
    assert [row["status"] for row in trials if row["family"] == "toy"] == ["complete"] * 6
    exact, huge = (row for row in trials if row["family"] == "cputoy")
    assert (exact["name"], huge["name"], huge["node"]) == ("exact", "huge", "")
    assert huge["cause"].startswith("refused: it needs about 1,000,000.0 GB")
    methods = {row["method"]: row["seeds_line"] for row in rows_of(out / "comparison.csv")}
    assert methods == {"exact": "3", "toy": "3", "huge": ""}
    assert "Comparison of methods" in printed
    assert "1 cputoy configuration did not run" in printed
