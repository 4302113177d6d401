"""A job from its settings to its models, one call a stage."""

from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import joblib
import pyarrow as pa

from danetune.api.clock import Clock
from danetune.api.interrupts import interruptible
from danetune.api.optional_tables import with_present_tables
from danetune.api.prepare import Prepared, choose_families, prepare_table
from danetune.api.recorder import Recorder
from danetune.api.run import Run
from danetune.errors import RunError, Stopped
from danetune.report.terminal import Terminal
from danetune.runs.folder import RunFolder, choose_folder, claim
from danetune.scheduling.planner import Planner
from danetune.settings import Settings
from danetune.storage import StorageError
from danetune.tables.dataset import Dataset


def run_job(settings: Settings, began: float, *, quiet: bool) -> Run:
    # Arrow knows nothing of a container's limit, and a job's driver is told to use one thread.
    pa.set_cpu_count(joblib.cpu_count())
    terminal, families = Terminal(quiet=quiet), choose_families(settings)
    settings, skipped = with_present_tables(settings)
    terminal.say(*skipped, style="yellow")
    folder = choose_folder(settings)
    if settings.log_to:
        from danetune.cluster.tracking import check_trackers

        check_trackers(settings.log_to, folder)
    with claim(folder, resume=settings.resume) as job, ExitStack() as stack:
        clock = Clock(began, None if settings.seconds is None else settings.seconds - job.spent)
        ended = job.has_finished(settings) or (job.earlier and not clock.leaves_a_search())
        cluster = cache(partial(_start_ray, settings, stack))
        # A run with no time left is still read, to be checked and published.
        tables = (Clock(began, None) if ended else clock).within(
            "reading",
            lambda: [prepare_table(own, settings, families) for own in settings.tables],
            meanwhile=lambda: clock.leaves_a_search() and cluster(),
        )
        job.verify(settings, _with_metrics(tables))
        for table in tables:
            terminal.inferred(
                table.dataset.info, table.problem.metric.name, chosen=bool(table.settings.metric)
            )
            terminal.say(*table.notices, style="yellow")
        try:
            if clock.leaves_a_search() and not ended:
                _search(job, settings, tables, clock, terminal, cluster())
            else:
                _without_a_search(job, settings, tables, clock, terminal)
        except StorageError as error:
            advice = f"mend that, then `danetune resume {job.folder.location}`"
            raise RunError(f"{error} Nothing that was recorded is lost: {advice}.") from error
    return Run(job.folder.location)


def _with_metrics(tables: list[Prepared]) -> list[tuple[Dataset, str]]:
    return [(table.dataset, table.problem.metric.name) for table in tables]


def _start_ray(settings: Settings, stack: ExitStack) -> tuple[Path, bool]:
    """Gives its scratch folder, and whether it is embedded."""
    # Imported here so that bad input does not wait for Ray.
    from danetune.cluster.ray_init import connect
    from danetune.cluster.scratch import scratch_folder

    scratch = stack.enter_context(scratch_folder())
    return scratch, stack.enter_context(connect(settings.address, scratch))


def _search(
    job: RunFolder,
    settings: Settings,
    tables: list[Prepared],
    clock: Clock,
    terminal: Terminal,
    cluster: tuple[Path, bool],
) -> None:
    """Empties `tables`, so that the object store holds the only copy of their rows."""
    # Tune takes seconds to import, which Ray's workers are by now spending on it too.
    from danetune.cluster.coordinator import TrialCoordinator
    from danetune.cluster.monitor import ClusterMonitor
    from danetune.cluster.object_store import share
    from danetune.cluster.ray_init import LOG
    from danetune.cluster.search import searching
    from danetune.cluster.tracking import tracking

    scratch, embedded = cluster
    with ExitStack() as stack:
        monitor = ClusterMonitor(embedded)
        room = monitor.first_capacity(clock.left(), terminal.say)
        terminal.say(*monitor.notices(), style="yellow")
        problems = [table.problem for table in tables]
        planner = Planner(problems, settings, room, clock.fits_end_at(), job.checkpoint)
        terminal.planned(planner, settings, clock.left(), embedded, job.folder.location)
        shared = [share(table.dataset, planner.ends_at) for table in tables]

        interrupted = stack.enter_context(interruptible())
        job.open(settings, _with_metrics(tables))
        tables.clear()
        coordinator = TrialCoordinator(
            planner, [problem.metric for problem in problems], asha=settings.asha
        )
        for place, journal in enumerate(job.journals):
            coordinator.recall(place, journal.fits.values())

        def logging_ends_at() -> float | None:
            return 0.0 if interrupted() else clock.fits_end_at()

        warn = partial(terminal.say, style="yellow")
        track = stack.enter_context(tracking(settings.log_to, job, logging_ends_at, warn))
        search = stack.enter_context(searching(coordinator, shared, scratch, embedded=embedded))
        recorder = Recorder(job, problems, clock, terminal)
        with recorder.keeping(scratch / LOG), terminal.following():
            for reports in search.updates(monitor, recorder.fits_end_at, interrupted):
                terminal.say(*monitor.notices(), style="yellow")
                recorder.record(reports)
                track(reports)
        recorder.close(stopped=interrupted())
    if interrupted():
        raise Stopped(f"The run so far is in {job.folder.location}")


def _without_a_search(
    job: RunFolder, settings: Settings, tables: list[Prepared], clock: Clock, terminal: Terminal
) -> None:
    if job.earlier is None:
        raise RunError(clock.too_short("Ray could not have started a fit", clock.elapsed()))
    job.open(settings, _with_metrics(tables))
    Recorder(job, [table.problem for table in tables], clock, terminal).close(stopped=False)
    terminal.say("This run has come to its end. To extend it, resume it with --budget or --trials.")
