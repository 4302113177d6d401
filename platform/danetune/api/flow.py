"""A job from its settings to its models, one call a stage."""

from contextlib import ExitStack

import joblib
import pyarrow as pa

from danetune.api.clock import Clock
from danetune.api.interrupts import interruptible
from danetune.api.recorder import Recorder
from danetune.api.run import Run
from danetune.errors import RunError
from danetune.planning.planner import Planner
from danetune.planning.problems import Prepared, choose_families, prepare_table
from danetune.report.terminal import Terminal
from danetune.runs.job import Job, choose_folder, claim
from danetune.settings import Settings
from danetune.storage import StorageError


def run_job(settings: Settings, began: float, *, quiet: bool) -> Run:
    # Arrow knows nothing of a container's limit, and a job's driver is told to use one thread.
    pa.set_cpu_count(joblib.cpu_count())
    terminal, families = Terminal(quiet=quiet), choose_families(settings)
    with claim(choose_folder(settings), resume=settings.resume) as job:
        clock = Clock(began, None if settings.seconds is None else settings.seconds - job.spent)
        tables = [prepare_table(table, settings, families) for table in settings.tables]
        job.verify(settings, [(table.dataset, table.problem.metric.name) for table in tables])
        for table in tables:
            terminal.inferred(table)
        try:
            _search(job, settings, tables, clock, terminal)
        except StorageError as error:
            advice = "Nothing that was recorded is lost: mend that, then `danetune resume {}`."
            raise RunError(f"{error} {advice.format(job.folder.location)}") from error
    return Run(job.folder.location)


def _search(
    job: Job, settings: Settings, tables: list[Prepared], clock: Clock, terminal: Terminal
) -> None:
    """Empties `tables`, so that the object store holds the only copy of their rows."""
    # Ray takes seconds to import, and bad input should not wait for that.
    from danetune.cluster.dispatch import Dispatch
    from danetune.cluster.nodes import Survey
    from danetune.cluster.scratch import scratch_folder
    from danetune.cluster.search import searching
    from danetune.cluster.sharing import share
    from danetune.cluster.starting import LOG, connect

    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder())
        embedded = stack.enter_context(connect(settings.address, scratch))
        survey = Survey(embedded)
        room = survey.first_capacity(clock.left())
        terminal.say(*survey.notices(), style="yellow")

        problems = [table.problem for table in tables]
        planner = Planner(problems, settings, room, clock.fits_end_at(), job.checkpoint)
        job.open(settings, [(table.dataset, table.problem.metric.name) for table in tables])
        dispatch = Dispatch(planner, [problem.metric for problem in problems])
        for place, journal in enumerate(job.journals):
            dispatch.recall(place, journal.fits.values())
        terminal.planned(planner, settings, embedded, job.folder.location)
        shared = [share(table.dataset) for table in tables]
        tables.clear()

        interrupted = stack.enter_context(interruptible())
        search = stack.enter_context(searching(dispatch, shared, scratch))
        recorder = Recorder(job, problems, clock, terminal, scratch / LOG)
        with terminal.following():
            for reports in search.reports(survey, recorder.fits_end_at, interrupted):
                terminal.say(*survey.notices(), style="yellow")
                recorder.record(reports)
        recorder.close(stopped=interrupted())
