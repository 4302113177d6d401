"""The candidates of distillation: the next student, and fits that label rows for the pools."""

import math
from collections.abc import Iterator

from danetune.runs.records import Fit
from danetune.scheduling import cost
from danetune.scheduling.candidates import REQUIRED, Candidate, Candidates
from danetune.scheduling.placement import pool_bytes
from danetune.scheduling.students import SEARCH_ROUND, StudentSearch
from danetune.tables.dataset import ALL_ROWS


def awaits_teachers(table: Candidates, *, full_fits_due: bool) -> bool:
    """Full fits make the best teachers, so students wait for them while they can."""
    running = (not table.state.fits[last.number].ended for last in table.state.milestones.values())
    patient = table.left > table.config.min_student_time * table.student_seconds
    return (full_fits_due or any(running)) and patient and not table.state.rounds


def students_and_labels(table: Candidates) -> Iterator[Candidate]:
    if not ((students := table.students) and (direct := students.direct)):
        return
    config, begun = table.config, bool(table.state.rounds)
    if student := students.next:
        gain, seconds = REQUIRED, student.seconds
        if not begun:
            gain, seconds = _first_student(table, students, direct)
        elif student.started:
            # Until there is a pool, each would label rows of its own.
            ready = table.state.pools[0].bytes or student.started < config.students_before_pool
            # One that queued behind students of a long round would start when that round is over.
            full = students.search.running_kinds["student"] >= students.slots
            late = full and student.round != SEARCH_ROUND
            gain = config.student_gain / student.started if ready and not late else 0
        yield Candidate(students.search, "student", gain, seconds, direct, round=student.round)
    if students.fills_budget:
        yield from _labels(table, students, direct)


def _first_student(table: Candidates, students: StudentSearch, direct: Fit) -> tuple[float, float]:
    """Its gain, and the seconds of all the rounds."""
    config, seconds, fit_seconds = table.config, students.window, cost.whole_seconds(direct)
    if not students.fills_budget:
        seconds = min(seconds, config.student_cost_factor * fit_seconds)
    # Tables may have to take turns, and the next slot is free in about half a fit.
    turn = (table.left - fit_seconds / 2) / math.ceil(1 / students.slots)
    if turn < seconds:
        return REQUIRED, seconds
    too_early = bool(table.trials) and turn > config.student_slack * seconds
    return 0 if too_early else config.early_student_gain, seconds


def _labels(table: Candidates, students: StudentSearch, direct: Fit) -> Iterator[Candidate]:
    """Until a pool has the rows for the longest fit that will use it, or fills its memory."""
    config, state, search = table.config, table.state, students.search
    speed = state.cost.speed(search.request) / state.cost.speed(search.cpu_request)
    most_bytes = pool_bytes(table.capacity, len(table.run.tables), config)
    length = max(config.labels_length * students.window, config.min_labels_seconds)
    for fold, (longest, until) in students.pool_uses.items():
        wanted = config.labelling_share * longest * speed - state.pools[fold].seconds
        seconds = min(length, until)
        # A round takes students only near its start, and the refit's rows can wait for that.
        if fold == ALL_ROWS and students.next and until > 3 * length:
            continue
        if wanted > 0 and state.pools[fold].bytes < most_bytes and 2 * seconds > length:
            gain = config.labels_gain * seconds / longest
            yield Candidate(search, "labels", gain, seconds, direct, fold)
