"""Whole runs with no budget, as the scheduler runs them, but in this process and without Ray."""

import tempfile
from itertools import islice
from pathlib import Path

from danetune.api.family_choice import choose_families
from danetune.api.prepare import prepare_table, search_options
from danetune.api.publisher import Publisher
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


def scheduled_run(out, table, *, fits=None, sweep=False, **keys):
    """Gives the leaderboard. It stops after so many `fits`, and goes on if `out` holds a run."""
    given = {"table": table, "target": "label", "families": "danet,lightgbm", "out": out}
    settings = make_settings(given | {"trials": 2, "folds": 3, "set": SMALL} | keys, sweep=sweep)
    prepared = prepare_table(settings.tables[0], settings, choose_families(settings))
    dataset, problem = prepared.dataset, prepared.problem
    with claim(Folder.at(out), resume=True) as job, tempfile.TemporaryDirectory() as scratch:
        job.open(settings, [(dataset, problem.metric.name)])
        (journal,) = job.journals
        options = search_options(settings, journal.info.format_version)
        artifacts = ArtifactCache(job.files)
        scheduler = Scheduler([problem], options, ONE_CPU, None, artifacts, PolicyConfig())
        scheduler.restore(0, journal.fits.values())
        fold = Fold(dataset.info, dataset.shards, Cache(Path(scratch)))

        def record(update):
            assert not update.trace, update.trace
            journal.commit(scheduler.update(0, update.fit), update.files)

        for task in islice(iter(scheduler.next_task, None), fits):
            run_fit(task, fold, "cpu", record)
            journal.tidy()
        publisher = Publisher(job.folder, job.journals)
        publisher.publish()
    return publisher.boards[0]
