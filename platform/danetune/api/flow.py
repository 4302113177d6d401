"""A job from its settings to its models: prepare, connect, search, select, export, report."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import joblib
import pyarrow as pa
from threadpoolctl import threadpool_limits

from danetune.api.clock import MAX_PAUSE_SECONDS, Clock
from danetune.api.family_choice import choose_families, planned_families
from danetune.api.interrupts import Interrupts, handling_interrupts
from danetune.api.libraries import MissingLibraries, packages, start_probe, uses_gpus
from danetune.api.optional_tables import with_present_tables
from danetune.api.prepare import PreparedTable, prepare_table, search_options
from danetune.api.recorder import Recorder
from danetune.api.run import Run
from danetune.errors import RunError, Stopped
from danetune.families.contract import Family
from danetune.families.probe import PATIENCE_SECONDS, Probe
from danetune.report.terminal import Terminal
from danetune.runs.folder import RunFolder, choose_folder, claim
from danetune.runs.journal import read_info
from danetune.runs.origin import Origin
from danetune.scheduling.artifact_cache import ArtifactCache
from danetune.scheduling.config import PolicyConfig
from danetune.scheduling.pools import Pools
from danetune.scheduling.scheduler import Scheduler
from danetune.settings import Settings
from danetune.storage import StorageError
from danetune.tables.dataset import Dataset

if TYPE_CHECKING:
    from danetune.cluster.monitor import ClusterMonitor

# A cluster that is up has this long to start its workers. Any longer is not the budget's time.
_WORKER_START_SECONDS = 10.0


@dataclass(frozen=True)
class _Job:
    """What the stages share. `stack` keeps Ray until the files are out."""

    settings: Settings
    families: list[Family]
    run: RunFolder
    clock: Clock
    terminal: Terminal
    interrupts: Interrupts
    stack: ExitStack

    @property
    def searches(self) -> bool:
        """False for a run that has finished, or that has no time left."""
        return self.clock.leaves_a_search() and not self.run.has_finished(self.settings)


@dataclass(frozen=True)
class _Cluster:
    scratch: Path
    embedded: bool
    probe: Probe


def run_job(settings: Settings, began: float, *, quiet: bool, origin: Origin | None = None) -> Run:
    """`origin` is for a new run of `retrain`."""
    with (
        handling_interrupts() as interrupts,
        _claimed(settings, began, Terminal(quiet=quiet), interrupts, origin) as job,
    ):
        connect = cache(partial(_connect, job))
        with interrupts.aborting():
            tables = _prepare(job, meanwhile=connect)
        if searched := job.searches:
            recorder, interrupted = _search(job, tables, connect())
        else:
            recorder, interrupted = _reopen(job, tables), False
        recorder.select()
        recorder.export()
        recorder.report(stopped=interrupted)
    if interrupts.requested():
        raise Stopped(f"The run so far is in {job.run.folder.location}")
    if not searched:
        advice = "" if job.run.origin else " To extend it, resume it with --budget or --trials."
        job.terminal.say(f"This run is over.{advice}")
    return Run(job.run.folder.uri)


@contextmanager
def _claimed(
    settings: Settings,
    began: float,
    terminal: Terminal,
    interrupts: Interrupts,
    origin: Origin | None,
) -> Iterator[_Job]:
    """Check what needs no data, and lock the run folder."""
    # Arrow ignores a container's limit, and Ray tells a job's driver to use one thread.
    pa.set_cpu_count(joblib.cpu_count())
    families = [] if settings.retrained_from else choose_families(settings)
    settings, skipped = with_present_tables(settings)
    terminal.say(*skipped, style="yellow")
    folder = choose_folder(settings)
    if settings.log_to:
        from danetune.cluster.tracking import check_trackers

        check_trackers(settings.log_to, folder)
    with claim(folder, resume=settings.resume, origin=origin) as run, ExitStack() as stack:
        run.require_same_origin(settings)
        if run.origin:
            families = planned_families(settings, run.origin)
        budget = None if settings.seconds is None else settings.seconds - run.spent
        clock = Clock(began, budget)
        stack.enter_context(run.counting_seconds(clock.elapsed))
        try:
            yield _Job(settings, families, run, clock, terminal, interrupts, stack)
        except StorageError as error:
            if not (run.journals or run.earlier):
                raise
            advice = f"mend that, then `danetune resume {folder.location}`"
            raise RunError(f"{error} Nothing that was recorded is lost: {advice}.") from error
        finally:
            # Ray may crash, or leave processes behind, if its shutdown is interrupted.
            interrupts.defer()


def _prepare(job: _Job, meanwhile: Callable[[], object]) -> list[PreparedTable]:
    """Read, type and split the tables. If that is slow, Ray starts `meanwhile`."""
    settings, legacy = job.settings, job.run.format_version == 1
    # A run that has ended is still read, with no time limit, to be checked and published.
    clock = Clock(job.clock.began, None) if job.run.earlier and not job.searches else job.clock
    folders = job.run.earlier.table_folders(job.run.folder) if job.run.earlier else []
    recorded = {place: read_info(folder).table for place, folder in enumerate(folders)}
    # Ray forks as it starts, and OpenBLAS deadlocks in a fork if its threads are at work.
    with threadpool_limits(None if clock.budget is None else 1, "blas"):
        tables = clock.within(
            "reading",
            lambda: [
                prepare_table(
                    table,
                    settings,
                    job.families,
                    legacy=legacy,
                    earlier=recorded.get(place),
                    origin=job.run.origin,
                )
                for place, table in enumerate(settings.tables)
            ],
            meanwhile=lambda: job.searches and meanwhile(),
        )
    job.run.verify(settings, _with_metrics(tables))
    for table in tables:
        metric = table.problem.metric.name
        job.terminal.inferred(table.dataset.info, metric, chosen=bool(table.settings.asked_metric))
        job.terminal.say(*table.notices, style="yellow")
    return tables


def _connect(job: _Job) -> _Cluster:
    with job.interrupts.deferred():
        probe = job.stack.enter_context(start_probe(job.settings, job.families))
        # Imported here so that bad input does not wait for Ray.
        from danetune.cluster.ray_init import connect
        from danetune.cluster.scratch import scratch_folder

    # Ray may crash or hang if its start is interrupted, except where it calls `check`.
    with job.interrupts.deferred():
        scratch = job.stack.enter_context(scratch_folder())
        connection = connect(job.settings.address, scratch, job.interrupts.check)
        return _Cluster(scratch, job.stack.enter_context(connection), probe)


def _wait_for_workers(job: _Job, cluster: _Cluster) -> "ClusterMonitor":
    from danetune.cluster.monitor import ClusterMonitor

    left = job.clock.left()
    patience = PATIENCE_SECONDS if left is None else min(max(left, 0) / 2, PATIENCE_SECONDS)
    monitor = ClusterMonitor(
        cluster.embedded,
        packages(job.families),
        check_gpus=uses_gpus(job.settings, job.families),
        probe=cluster.probe,
        seconds=patience,
    )
    is_up = any(node.cpus >= 1 for node in monitor.capacity().nodes)
    if not monitor.wait_for_workers(min(_WORKER_START_SECONDS, patience / 2) if is_up else 0):
        free = "" if left is None else " The budget does not count this time."
        job.terminal.say(f"Waiting for a node with a free CPU.{free}")
        job.clock.set_paused(True)
        monitor.wait_for_workers(MAX_PAUSE_SECONDS)
        job.clock.set_paused(False)
    return monitor


def _search(job: _Job, tables: list[PreparedTable], cluster: _Cluster) -> tuple[Recorder, bool]:
    """Run every fit and write its records. Also returns whether a signal stopped the search.

    It empties `tables`, so that the object store holds the only copy of their rows.
    """
    with job.interrupts.deferred():
        # Tune takes seconds to import, which Ray's workers are by now spending on it too.
        from danetune.cluster.coordinator import TrialCoordinator
        from danetune.cluster.object_store import share, share_labelled
        from danetune.cluster.ray_init import LOG
        from danetune.cluster.search import searching
        from danetune.cluster.tracking import tracking

    settings, run, clock, terminal = job.settings, job.run, job.clock, job.terminal
    warn, monitor = partial(terminal.say, style="yellow"), _wait_for_workers(job, cluster)
    capacity = monitor.capacity()
    libraries = MissingLibraries(job.families, monitor.findings)
    tables[:], notices = libraries.leave_out(tables, capacity.nodes, settings, run)
    warn(*monitor.notices(), *notices)
    scheduler = Scheduler(
        [table.problem for table in tables],
        search_options(settings, run.format_version),
        capacity,
        clock.fits_end_at(),
        ArtifactCache(run.files),
        PolicyConfig(),
        pools=Pools(share_labelled),
    )
    terminal.placed(capacity.nodes, scheduler.requests, embedded=cluster.embedded)
    terminal.planned(settings, [t.dataset.info for t in tables], clock.left(), run.folder.location)
    shared = [share(table.dataset, scheduler.ends_at) for table in tables]

    recorder, interrupted = _open(job, tables), job.interrupts.requested
    tables.clear()
    coordinator = TrialCoordinator(scheduler)
    for index, journal in enumerate(run.journals):
        coordinator.restore(index, journal.fits.values())

    def logging_ends_at() -> float | None:
        return 0.0 if interrupted() else clock.fits_end_at()

    track = job.stack.enter_context(tracking(settings.log_to, run, logging_ends_at, warn))
    search = job.stack.enter_context(
        searching(coordinator, shared, cluster.scratch, embedded=cluster.embedded)
    )
    with recorder.copying_log(cluster.scratch / LOG), terminal.following():
        for updates in search.updates(monitor, recorder.fits_end_at, interrupted):
            clock.set_paused(coordinator.stalled)
            warn(*monitor.notices(), *libraries.notices(coordinator.nodes))
            recorder.record(updates)
            track(updates)
    clock.set_paused(False)
    return recorder, interrupted()


def _reopen(job: _Job, tables: list[PreparedTable]) -> Recorder:
    if job.run.earlier is None:
        symptom = "Ray could not have started a fit"
        raise RunError(job.clock.too_short(symptom, job.clock.elapsed()))
    return _open(job, tables)


def _open(job: _Job, tables: list[PreparedTable]) -> Recorder:
    """From here on there are records to publish, so a signal only asks the run to stop."""
    job.interrupts.defer()
    job.run.open(job.settings, _with_metrics(tables))
    for journal, table in zip(job.run.journals, tables, strict=True):
        journal.score_with(table.problem.metric_source)
    families = [[space.family.name for space in table.problem.spaces] for table in tables]
    return Recorder(job.run, families, job.clock, job.terminal)


def _with_metrics(tables: list[PreparedTable]) -> list[tuple[Dataset, str]]:
    return [(table.dataset, table.problem.metric.name) for table in tables]
