"""Whole runs with no budget, as the planner orders them, but in this process and without Ray."""

import tempfile
from itertools import islice
from pathlib import Path

from danetune.api.prepare import choose_families, prepare_table
from danetune.api.publisher import Publisher
from danetune.features.cache import Cache
from danetune.features.fold import Fold
from danetune.runs.folder import claim
from danetune.scheduling.planner import Planner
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


def planned_run(out, table, *, fits=None, **keys):
    """Gives the leaderboard. It stops after so many `fits`, and goes on if `out` holds a run."""
    given = {"table": table, "target": "label", "families": "danet,lightgbm", "out": out}
    settings = make_settings(given | {"trials": 2, "folds": 3, "set": SMALL} | keys)
    prepared = prepare_table(settings.tables[0], settings, choose_families(settings))
    dataset, problem = prepared.dataset, prepared.problem
    with claim(Folder.at(out), resume=True) as job, tempfile.TemporaryDirectory() as scratch:
        job.open(settings, [(dataset, problem.metric.name)])
        planner, (journal,) = (
            Planner([problem], settings, ONE_CPU, None, job.checkpoint),
            job.journals,
        )
        planner.recall(0, journal.fits.values())
        fold = Fold(dataset.info, dataset.shards, Cache(Path(scratch)))

        def record(report):
            assert not report.trace, report.trace
            journal.commit(planner.update(0, report.fit), report.files)

        for order in islice(iter(planner.next_task, None), fits):
            run_fit(order, fold, "cpu", record)
            journal.tidy()
        publisher = Publisher(job.folder, job.journals)
        publisher.publish()
    return publisher.boards[0]
