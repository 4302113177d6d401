from types import SimpleNamespace

import pytest

from danetune.metrics import find_metric
from danetune.runs.records import KEPT_PER_FAMILY, TeacherSpec
from danetune.selection.bags import find_bags, holdout_is_reliable
from danetune.tables.dataset import ALL_ROWS
from support.records import made_fit, modelled_fit

TABLE = SimpleNamespace(folds=3, test_rows=100, tiny_holdout=False)
TINY = SimpleNamespace(folds=3, test_rows=4, tiny_holdout=True)
CUT = {"status": "stopped", "cause": "budget"}


def bags_of(*fits):
    return find_bags(fits, find_metric("rmse"), TABLE)


def fold_of(parent, number, fold, **fields):
    return modelled_fit(number, kind="fold", parent=parent, fold=fold, **fields)


def numbers(fits):
    return [fit.number for fit in fits]


def test_each_configuration_gathers_its_own_folds_and_the_best_is_first():
    bases = modelled_fit(0, 0.6), modelled_fit(1, 0.4)
    best, other = bags_of(*bases, fold_of(0, 2, 2), fold_of(1, 3, 1), fold_of(0, 4, 1))
    assert (numbers(best.delivered), numbers(other.delivered)) == ([1, 3], [0, 2, 4])
    assert (best.covers(TABLE), other.covers(TABLE)) == (False, True)


@pytest.mark.parametrize(
    ("fields", "counts"),
    [
        ({"work": 1}, True),
        (CUT | {"work": 8}, True),
        (CUT | {"work": 2}, False),
        (CUT | {"test": None, "steps": 8}, False),
        ({"status": "running"}, False),
        ({"status": "failed"}, False),
    ],
)
def test_a_fold_counts_only_if_it_is_about_as_good_as_its_parent(fields, counts):
    (bag,) = bags_of(modelled_fit(0), fold_of(0, 1, 1, **fields))
    assert (1 in bag.folds) == counts


def test_a_fit_with_no_model_is_in_no_bag():
    (bag,) = bags_of(modelled_fit(0), made_fit(1), made_fit(2, kind="fold", parent=0, fold=1))
    assert numbers(bag.delivered) == [0]


def test_a_bag_ships_its_refit_unless_it_has_other_folds():
    fits = [modelled_fit(0), modelled_fit(1, kind="refit", parent=0, fold=ALL_ROWS)]
    (alone,), (bagged,) = bags_of(*fits), bags_of(*fits, fold_of(0, 2, 1))
    assert (numbers(alone.delivered), alone.refitted) == ([1], True)
    assert (numbers(bagged.delivered), bagged.refitted) == ([0, 2], False)


def test_a_bag_with_folds_is_kept_when_later_trials_are_better():
    better = [modelled_fit(number, 0.1) for number in range(3, 3 + KEPT_PER_FAMILY)]
    bags = bags_of(modelled_fit(0), modelled_fit(1), fold_of(1, 2, 1), *better)
    assert numbers(bag.base for bag in bags) == [*numbers(better), 1]


@pytest.mark.parametrize(
    ("rows", "counts", "reliable"),
    [(200, (50, 50), False), (5000, (50, 50), True), (5000, (995, 5), False)],
)
def test_a_reliable_holdout_has_enough_rows_and_enough_of_the_rare_class(rows, counts, reliable):
    target = SimpleNamespace(task="binary", counts=counts)
    assert holdout_is_reliable(SimpleNamespace(valid_rows=rows, target=target)) == reliable


@pytest.mark.parametrize(("student_loss", "order"), [(0.55, [7, 3, 0, 6]), (0.6, [3, 0, 6, 7])])
def test_on_a_tiny_holdout_all_folds_decide_and_a_student_leads_by_its_discount(
    student_loss, order
):
    def bag(number, *losses):
        yield modelled_fit(number, 1.0, smooth_loss=losses[0])
        for fold, loss in enumerate(losses[1:], 1):
            yield fold_of(number, number + fold, fold, smooth_loss=loss)

    teachers = (TeacherSpec(weight=1, fits=(0,)),)
    student = modelled_fit(7, 0.9, kind="student", teachers=teachers, smooth_loss=student_loss)
    fits = [*bag(0, 0.2, 0.9, 0.9), *bag(3, 0.5, 0.5, 0.5), *bag(6, 0.1)]
    fits.append(student.replace(discount=0.1))
    assert numbers(bag.base for bag in find_bags(fits, find_metric("auc"), TINY)) == order
