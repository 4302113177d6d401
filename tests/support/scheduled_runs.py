"""Whole runs as the scheduler runs them, but in this process, without Ray and without a clock."""

import tempfile
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

from danetune.api.family_choice import choose_families, planned_families
from danetune.api.prepare import prepare_table, search_options
from danetune.api.publisher import Publisher
from danetune.api.retraining import retraining
from danetune.features.cache import Cache
from danetune.features.fold import Fold
from danetune.runs.folder import claim
from danetune.scheduling.artifact_cache import ArtifactCache
from danetune.scheduling.config import PolicyConfig
from danetune.scheduling.scheduler import Scheduler
from danetune.settings import make_settings
from danetune.storage import Folder
from danetune.worker.fit import run_fit
from support.scheduling import ONE_CPU

SMALL = {
    "danet.epochs": 4,
    "danet.depth": 2,
    "danet.width": 2,
    "danet.features": 32,
    "lightgbm.rounds": 40,
    "lightgbm.learning_rate": 0.3,
}


def _briefly(task):
    """With no deadline but a short plan. Labelling has only its time to end it."""
    if task.fit.kind == "labels":
        return replace(task, seconds=0.1, ends_at=time.time() + 60)
    fit = task.fit.replace(work=12) if task.fit.teachers else task.fit
    return replace(task, fit=fit, seconds=None, ends_at=None)


def scheduled_run(out, table, *, fits=None, sweep=False, seconds=None, policy=None, **keys):
    """Gives the leaderboard. It stops after so many `fits`, and goes on if `out` holds a run.

    `seconds` is a budget in simulated time, in which a fit takes all that it is allowed.
    """
    given = {"table": table, "target": "label", "families": "danet,lightgbm", "out": out}
    settings = make_settings(given | {"trials": 2, "folds": 3, "set": SMALL} | keys, sweep=sweep)
    return _run(out, settings, choose_families(settings), None, fits, seconds, policy)


def scheduled_retrain(run, table, out, *, fits=None, **keys):
    """The same for `retrain`."""
    settings, origin = retraining(str(run), table, keys | {"out": out})
    return _run(out, settings, planned_families(settings, origin), origin, fits)


def _run(out, settings, families, origin, fits, seconds=None, policy=None):
    prepared = prepare_table(settings.tables[0], settings, families, origin=origin)
    dataset, problem = prepared.dataset, prepared.problem
    with (
        claim(Folder.at(out), resume=True, origin=origin) as job,
        tempfile.TemporaryDirectory() as scratch,
    ):
        job.open(settings, [(dataset, problem.metric.name)])
        (journal,) = job.journals
        journal.score_with(problem.metric_source)
        options = search_options(settings, journal.info.format_version)
        artifacts = ArtifactCache(job.files)
        now = 0.0
        arguments = [problem], options, ONE_CPU, seconds, artifacts, policy or PolicyConfig()
        scheduler = Scheduler(*arguments, clock=lambda: now)
        scheduler.restore(0, journal.fits.values())
        fold = Fold(dataset.info, dataset.shards, Cache(Path(scratch)))

        def record(update):
            assert not update.trace, update.trace
            scheduler.share(0, update.fit, update.labelled)
            journal.commit(scheduler.update(0, update.fit), update.files)

        for task in islice(iter(scheduler.next_task, None), fits):
            run_fit(_briefly(task) if seconds else task, fold, "cpu", record)
            now += task.seconds or 0
            journal.tidy()
        publisher = Publisher(job.folder, job.journals)
        publisher.publish()
    return publisher.boards[0]
