"""Which families a run takes, and what it says of those that cannot learn its table."""

import pytest

from danetune.api.family_choice import choose_families
from danetune.api.prepare import prepare_table
from danetune.errors import InputError
from danetune.settings import make_settings


def prepared(line, **keys):
    settings = make_settings({"table": line, "target": "y", **keys})
    return prepare_table(settings.tables[0], settings, choose_families(settings))


def names(table):
    return [space.family.name for space in table.problem.spaces]


def test_the_default_is_danet_and_the_rivals_that_suit_the_table(line):
    assert names(prepared(line)) == ["danet", "catboost", "kernel", "lightgbm", "tabm", "xgboost"]


def test_a_family_that_cannot_do_the_task_is_left_out_with_a_notice(line):
    table = prepared(line, families="netdnf,fcnn")
    assert names(table) == ["fcnn"]
    assert table.notices == ("netdnf cannot do regression, and is left out.",)


def test_a_run_of_only_such_families_is_refused(line):
    with pytest.raises(InputError, match="None of the chosen families can learn a regression"):
        prepared(line, families="netdnf")


def test_a_family_sits_out_a_table_that_it_has_no_first_configuration_for(line, tmp_path):
    (tmp_path / "xgboost.yaml").write_text("default: {first: [{only: {min_rows: 1000}}]}")
    assert "xgboost" not in names(prepared(line, search_spaces=tmp_path))
    assert names(prepared(line, search_spaces=tmp_path, families="xgboost")) == ["xgboost"]


def test_a_family_that_is_set_runs_although_it_would_sit_out(line):
    assert "neighbours" in names(prepared(line, set="neighbours.batches=5"))


def test_the_papers_preset_runs_only_families_that_have_a_section_for_it(line):
    assert names(prepared(line, preset="paper")) == ["danet", "catboost", "tabm", "xgboost"]
