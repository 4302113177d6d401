"""The table of methods, from made-up records."""

import pytest

from danetune.api.family_choice import choose_families
from danetune.api.prepare import prepare_table
from danetune.report.comparison import Comparison
from danetune.report.results import trials_sheet
from danetune.report.summary import failures
from danetune.runs.folder import claim
from danetune.runs.records import Fit, StoredModel, ranked
from danetune.settings import make_settings
from danetune.storage import Folder
from support.commands import write_line


def add(journal, family, valid, test, **more):
    number = len(journal.fits)
    sizes = {"files": (), "work": 1, "bytes": 1, "rows_per_second": 1}
    model = StoredModel(key=str(number), valid=valid, test=test, **sizes)
    fit = Fit(number=number, family=family, params={}, seed=0, model=model, status="complete")
    journal.commit(fit.replace(**more), {})


@pytest.fixture
def journals(tmp_path):
    tables = [{"table": write_line(tmp_path / f"{name}.csv")} for name in ("a", "b")]
    keys = {"target": "y", "families": "danet", "seeds": 2, "fixed": {"danet": {"deep": {}}}}
    settings = make_settings(keys | {"tables": tables})
    prepared = [prepare_table(t, settings, choose_families(settings)) for t in settings.tables]
    with claim(Folder.at(tmp_path / "run"), resume=False) as job:
        job.open(settings, [(table.dataset, "rmse") for table in prepared])
    a, b = job.journals
    # The best on the test rows, which must not be chosen for that, nor its seed be counted.
    add(a, "xgboost", 2.0, 0.1)
    add(a, "xgboost", 2.0, 0.1, kind="seed", parent=0)
    add(a, "xgboost", 1.0, 3.0)
    add(a, "xgboost", 0.5, 5.0, kind="seed", parent=2)
    add(a, "danet", 9.0, 1.0, kind="fixed", name="deep")
    add(a, "danet", 9.0, 2.0, kind="seed", name="deep", parent=4)
    add(a, "catboost", 1.0, 0.2)
    add(b, "xgboost", 1.0, 7.0)
    add(b, "xgboost", 1.0, 0.0, kind="seed", parent=0, status="failed", cause="its worker died")
    add(b, "danet", 1.0, 7.0, kind="fixed", name="deep")
    add(b, "catboost", 0, 0, model=None, status="failed", refused_bytes=9, cause="refused: 9")
    return job.journals


def test_methods_get_means_deviations_and_ranks_over_the_tables_that_all_have(journals):
    section = Comparison(journals).section()
    assert section.sheet.markdown().splitlines() == [
        "| method | mean_rank | a (rmse) | b (rmse) |",
        "| --- | --- | --- | --- |",
        "| deep | 1.25 | 1.5 ± 0.71 | 7 |",
        "| xgboost | 1.75 | 4 ± 1.4 | 7 |",
        "| catboost |  | 0.2 |  |",
    ]
    assert (
        "xgboost has 1 test score on b. Fits ended early because of: its worker died."
        in section.sentences
    )
    header, best, *_ = Comparison(journals).sheet().csv().decode().splitlines()
    assert header == "method,mean_rank,mean_a,deviation_a,seeds_a,mean_b,deviation_b,seeds_b"
    assert best == f"deep,1.25,1.5,{0.5**0.5},2,7.0,,1"


def test_extra_seeds_are_not_trials_and_refused_fits_are_listed(journals):
    a, b = journals
    listed = [(row["trial"], row["name"]) for row in trials_sheet(a).rows]
    assert listed == [(0, None), (2, None), (4, "deep"), (6, None)]
    assert [fit.number for fit, _ in ranked(a.fits.values(), a.metric)] == [2, 6, 0, 4]
    assert trials_sheet(b).rows[-1]["cause"] == "refused: 9"
    assert failures(b) == [
        "1 xgboost seed failed: its worker died",
        "1 catboost configuration did not run. The smallest was refused: 9.",
    ]
