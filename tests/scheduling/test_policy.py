"""The policy is a pure function of a state that the records alone determine."""

import copy
import logging
import time
from dataclasses import replace
from itertools import pairwise

import pytest

from danetune.scheduling import scheduler as module
from danetune.scheduling.config import CostPrior
from danetune.scheduling.cost import CostModel
from danetune.scheduling.policy import next_fits
from danetune.scheduling.state import FamilySearch
from support.simulations import node, of, simulated

RUNS = {
    "small": {"budget": 30, "table": {"train_rows": 2000, "valid_rows": 500, "repeats": 2}},
    "sampled": {"budget": 200, "table": {"train_rows": 400_000}, "seconds_a_row": 5e-5},
    "no budget": {"budget": None, "trials": 12},
    "lost node": {"budget": 40, "nodes": [node(1), node(2, name="lost", dies_at=20)]},
}


def summary(decisions):
    return [(d.table, d.fit, d.time_limit) for d in decisions]


def rebuilt(state):
    """From nothing but each fit's latest record."""
    tables = []
    for old in state.tables:
        searches = {
            name: FamilySearch(s.space, old.problem, s.request, s.cpu_request)
            for name, s in old.searches.items()
        }
        table = replace(old, searches=searches, cost=CostModel(old.problem.table, CostPrior()))
        tables.append(table)
        for fit in old.fits.values():
            table.record(fit)
        table.refresh_models()
    (state := copy.copy(state)).tables = tables
    return state


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_a_state_rebuilt_from_the_records_gives_the_same_decisions(monkeypatch, run):
    kinds = set()

    def checked(state, *arguments):
        live, again = (next(next_fits(s, *arguments), None) for s in (state, rebuilt(state)))
        assert bool(live) == bool(again)
        if live:
            kinds.add(live.candidate.kind)
            assert live.fit.spec == again.fit.spec
            assert live.time_limit == pytest.approx(again.time_limit)
        return next_fits(state, *arguments)

    monkeypatch.setattr(module, "next_fits", checked)
    simulated(**run)
    assert {"search", "fold", "student"} <= kinds


def test_it_changes_nothing_reads_no_clock_and_reads_no_file(monkeypatch):
    ranked = []

    def checked(state, *arguments):
        (table,) = state.tables
        before = dict(table.fits), dict(state.placed), set(state.waiting)
        with monkeypatch.context() as patch:
            for name in ("time", "monotonic"):
                patch.delattr(time, name)
            patch.delattr("safetensors.numpy.load")
            first, second = (list(next_fits(state, *arguments)) for _ in range(2))
        assert summary(first) == summary(second)
        assert (table.fits, state.placed, state.waiting) == before
        ranked.append([decision.priority for decision in first])
        return iter(first)

    monkeypatch.setattr(module, "next_fits", checked)
    simulated(50)
    assert max(map(len, ranked)) > 5
    assert all(priorities == sorted(priorities, reverse=True) for priorities in ranked)


def test_without_a_budget_the_speed_of_fits_changes_no_decision():
    def specs(**keys):
        (fits,) = simulated(None, [node(1)], trials=12, **keys).fits
        return [fit.spec for fit in fits]

    assert specs(seconds_a_row=1e-5) == specs(seconds_a_row=1e-1, rates={"lightgbm": 1e-3})


def test_without_a_budget_each_stage_waits_for_the_one_before():
    (fits,) = simulated(None, [node(4)], trials=5).fits
    stages = [of(fits, kind) for kind in ("search", "fold", "student", "refit")]
    for earlier, later in pairwise(stages):
        assert max(fit.started + fit.seconds for fit in earlier) <= later[0].started + 1e-9


def test_without_a_budget_tables_get_their_follow_up_fits_in_turn():
    first, second = simulated(None, [node(1)], tables=2, trials=3).fits
    assert of(first, "refit")[0].started < of(second, "fold")[0].started


def test_the_log_says_why_each_fit_started(caplog, monkeypatch):
    monkeypatch.setattr(module, "_LOG", logging.getLogger("scheduler"))
    with caplog.at_level(logging.INFO, "scheduler"):
        (fits,) = simulated(50).fits
    assert len(caplog.messages) == len(fits)
    assert caplog.messages[0].startswith("made: fit 0 is danet first trial (gain inf, ")
    fold = of(fits, "fold")[0]
    line = caplog.messages[fold.number]
    assert f"is {fold.family} fold {fold.fold} of fit {fold.parent} (gain 0." in line
    assert (
        f"It may take {max(fold.allowed, 2):.1f} s of the {50 - fold.started:.1f} s left." in line
    )
