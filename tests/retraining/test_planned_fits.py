"""The order and the time limits of a plan's fits, with made-up results and a made-up clock."""

import heapq
import math

import pyarrow as pa
import pytest

from danetune.families import find_family
from danetune.metrics import find_metric
from danetune.runs.origin import PlannedFit, Search
from danetune.runs.records import FitSpec, Point, StoredModel, TeacherSpec
from danetune.scheduling.artifact_cache import ArtifactCache
from danetune.scheduling.config import PolicyConfig
from danetune.scheduling.placement import Capacity, Node
from danetune.scheduling.scheduler import Scheduler
from danetune.search.plan import plan_for
from danetune.search.problem import Problem, SearchOptions
from danetune.tables.dataset import ALL_ROWS, FOLD, LABEL, REFOLD
from support.scheduling import made_info

ROWS = 40_000
NET, TREES, TREE_FOLDS, STUDENT, REFIT = 1, 3, (5, 6, 7, 8), 10, 12


def planned(number, family, seconds, kind="fixed", share=1.0, **spec):
    spec = FitSpec(kind=kind, family=family, seed=number, repeats=number, **{"params": {}} | spec)
    return PlannedFit(spec=spec, seconds=seconds, share=share)


def taught(*fits):
    return {"teachers": [TeacherSpec(weight=1 / len(fits), fits=own) for own in fits]}


PLAN = (
    planned(NET, "danet", 10, params={"epochs": 40}, work=400, share=0.25),
    planned(TREES, "lightgbm", 10, work=300, share=0.3),
    *(planned(n, "lightgbm", 10, "fold", parent=TREES, fold=n - 4) for n in TREE_FOLDS),
    planned(STUDENT, "danet", 20, "student", work=700, augmented=5000, **taught([NET], [TREES])),
    planned(
        *(REFIT, "danet", 40, "refit"),
        parent=STUDENT,
        fold=ALL_ROWS,
        work=2000,
        augmented=9000,
        **taught([NET], [TREES, *TREE_FOLDS[:2]]),
    ),
)


def resized(rows=ROWS, plan=PLAN, seed=0, **table):
    search = Search(run="old", seed=0, fingerprint="", train_rows=ROWS, latest=None, plan=plan)
    info = made_info(**{"train_rows": rows, "valid_rows": rows // 4, "folds": 5} | table)
    return info, *plan_for(search, info, list(map(find_family, ("danet", "lightgbm"))), seed)


def specs(*arguments, **keys):
    return {fit.number: fit.spec for fit in resized(*arguments, **keys)[1]}


def retrained(budget=None, *, cores=2, slowness=1, failing=(), valid_given=False, **table):
    """The fits by their numbers in the plan, and the seconds that they all took."""
    info, plan, spaces = resized(**table)
    held_out = pa.table({FOLD: [0], REFOLD: [0], LABEL: [0.0]})
    problem = Problem(info, held_out, find_metric("rmse"), spaces, {}, valid_given, plan=plan)
    options, now, running = SearchOptions(follow_ups=False, cpus_per_trial=1), 0.0, []
    capacity, artifacts = Capacity((Node("one", cores),)), ArtifactCache(lambda *_: {})
    arguments = [problem], options, capacity, budget, artifacts, PolicyConfig()
    scheduler = Scheduler(*arguments, clock=lambda: now)
    lengths = {fit.number: slowness * fit.seconds for fit in plan}
    while not scheduler.finished:
        while len(running) < cores and (task := scheduler.next_task()):
            seconds = min(lengths[task.fit.repeats], task.seconds or math.inf)
            fit = task.fit.replace(started=now, seconds=seconds)
            heapq.heappush(running, (now + seconds, fit.number, fit))
        now, _, fit = heapq.heappop(running)
        scheduler.update(0, _ended(fit, lengths[fit.repeats], fit.repeats in failing))
    return {fit.repeats: fit for fit in scheduler.state.tables[0].fits.values()}, now


def _ended(fit, whole_seconds, fails):
    if fails:
        return fit.ended_as("failed", "no licence")
    facts = {"best_work": 100}
    model = StoredModel(key="k", files=(), work=9, valid=1, bytes=1, rows_per_second=1, facts=facts)
    curve = (Point(work=100, progress=1, score=1, seconds=fit.seconds),)
    status = ("complete",) if fit.seconds == whole_seconds else ("stopped", "budget")
    return fit.replace(valid=1, model=model, curve=curve).ended_as(*status)


def teachers_of(fits, number):
    planned_as = {fit.number: fit.repeats for fit in fits.values()}
    return [[planned_as[n] for n in teacher.fits] for teacher in fits[number].teachers]


@pytest.mark.parametrize("budget", [None, 1000])
def test_every_planned_fit_runs_once_and_the_longest_chain_is_not_delayed(budget):
    fits, seconds = retrained(budget)
    assert sorted(fits) == [fit.number for fit in PLAN]
    assert sorted(fit.number for fit in fits.values()) == list(range(len(PLAN)))
    assert {fit.status for fit in fits.values()} == {"complete"}
    assert seconds == 10 + 20 + 40


def test_a_fold_is_as_long_as_it_was_and_never_shorter_than_its_parent():
    lengths = {5: 350, 6: 200}
    fits, _ = retrained(plan=[p.changed(work=lengths.get(p.number, p.spec.work)) for p in PLAN])
    assert [fits[n].work for n in (TREES, 5, 6)] == [300, 350, 300]


def test_fits_have_their_planned_lengths_and_this_runs_teachers():
    fits, _ = retrained()
    assert [fits[n].work for n in (NET, TREES, 5, STUDENT, REFIT)] == [400, 300, 300, 700, 2000]
    assert (fits[STUDENT].augmented, fits[REFIT].augmented) == (5000, 9000)
    assert teachers_of(fits, STUDENT) == [[NET], [TREES]]
    assert teachers_of(fits, REFIT) == [[NET], [TREES, 5, 6]]
    assert fits[REFIT].parent == fits[STUDENT].number


@pytest.mark.parametrize(("budget", "slowness"), [(35, 1), (100, 3), (60, 10)])
@pytest.mark.parametrize("cores", [1, 2, 8])
def test_a_short_budget_is_shared_so_that_the_danet_is_still_refitted(budget, slowness, cores):
    fits, seconds = retrained(budget, cores=cores, slowness=slowness)
    assert 0.9 * budget < seconds <= budget + 1e-9
    assert fits[REFIT].seconds > fits[STUDENT].seconds > fits[NET].seconds > 0.05 * budget


def test_in_a_very_short_budget_the_student_takes_its_refits_time():
    fits, _ = retrained(11)
    assert fits[STUDENT].seconds > 0.7 * 11


def test_folds_are_the_first_to_go_and_only_fill_free_slots():
    assert not retrained(50, cores=1)[0].keys() & set(TREE_FOLDS)
    assert retrained(50, cores=2)[0].keys() >= set(TREE_FOLDS)


def test_a_teacher_that_fails_twice_is_left_out_with_its_folds():
    fits, _ = retrained(failing=[TREES])
    assert sorted(fits) == [NET, TREES, STUDENT, REFIT]
    assert len(fits) + 1 == 1 + max(fit.number for fit in fits.values())
    assert teachers_of(fits, REFIT) == [[NET]]
    assert fits[REFIT].teachers[0].weight == 1


def test_with_no_teacher_left_the_student_learns_from_the_labels():
    fits, _ = retrained(failing=[NET, TREES])
    assert (fits[STUDENT].kind, fits[STUDENT].teachers) == ("fixed", ())
    assert fits[REFIT].work < 2000


def test_with_a_valid_file_the_student_gets_its_refits_length():
    fits, _ = retrained(valid_given=True, folds=1)
    assert sorted(fits) == [NET, TREES, STUDENT]
    assert (fits[STUDENT].work, fits[STUDENT].augmented) == (2000, 9000)
    assert teachers_of(fits, STUDENT) == [[NET], [TREES]]


def test_more_rows_get_as_many_epochs_and_trees():
    more = specs(3 * ROWS)
    assert [more[n].work for n in (NET, TREES, STUDENT, REFIT)] == [1200, 300, 2100, 6000]
    assert (more[NET].params["epochs"], more[STUDENT].augmented) == (10, 15_000)


def test_fewer_rows_get_as_many_batches_up_to_the_configurations_epochs():
    half, tenth = specs(ROWS // 2), specs(ROWS // 10)
    assert (half[NET].work, half[NET].params["epochs"]) == (400, 20)
    assert (tenth[NET].work, tenth[NET].params["epochs"]) == (None, 40)
    assert (tenth[STUDENT].work, tenth[REFIT].work) == (700, 2000)


@pytest.mark.parametrize(
    ("rows", "sample"), [(2 * ROWS, 20_000), (ROWS // 2, 10_000), (ROWS // 5, None)]
)
def test_a_sample_grows_with_the_table_and_never_shrinks(rows, sample):
    assert specs(rows, [planned(0, "lightgbm", 1, rows=10_000)])[0].rows == sample


def test_another_seed_changes_every_fits():
    assert {specs(seed=7)[n].seed - spec.seed for n, spec in specs().items()} == {7}
