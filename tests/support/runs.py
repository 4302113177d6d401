"""Real run folders, made in this process with tiny fits and no Ray, and the command run on them."""

import io
import tempfile
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from danetune.api.family_choice import choose_families
from danetune.api.prepare import prepare_table
from danetune.api.publisher import Publisher
from danetune.cli import main
from danetune.families import all_families
from danetune.features.cache import Cache
from danetune.features.fold import Fold
from danetune.report.reporter import Reporter
from danetune.runs.folder import claim
from danetune.runs.records import FitSpec
from danetune.selection.shipping import Shipping
from danetune.settings import make_settings
from danetune.storage import Folder
from danetune.tables.dataset import ALL_ROWS
from danetune.worker.fit import FitTask, run_fit
from support.tables import mixed_columns

FAMILIES = list(all_families())
# A family takes the first of these whose parameters it has.
TINY = (
    {"rounds": 15, "learning_rate": 0.3},
    {
        "epochs": 4,
        "depth": 2,
        "width": 2,
        "features": 32,
        "learning_rate": 0.03,
        "weight_decay": 0.1,
    },
    {"levels": 2, "trees": 3, "feature_power": 1.0},
    {"epochs": 8, "steps": 1, "width": 16},
    {"epochs": 8},
)
MARKUP = {
    "table": "</title><script>alert(1)</script>",
    "target": "<img src=x onerror=alert(2)>",
    "column": '<b>"x"</b> &amp; %{y} $z$',
    "label": "<a href='//x'>gone</a><br>",
}


def make_run(
    out, table=None, target="label", *, families="lightgbm", sweep=False, refined=False, **keys
):
    """One fit of each family, or of each cell of a sweep. `keys` are further settings.

    In a `refined` run each has its further folds too, and a refit.
    """
    given = {"table": table, "target": target, "families": families, "out": out}
    settings = make_settings(given | keys, sweep=sweep)
    tables = [prepare_table(own, settings, choose_families(settings)) for own in settings.tables]
    with claim(Folder.at(out), resume=False) as job, tempfile.TemporaryDirectory() as scratch:
        job.open(settings, [(table.dataset, table.problem.metric.name) for table in tables])
        for place, (table, journal) in enumerate(zip(tables, job.journals, strict=True)):
            fold = Fold(table.dataset.info, table.dataset.shards, Cache(Path(scratch)))
            for fit in _fits(table.problem, journal, refined):
                # A refit is not told its parent's score, and so is never withheld for a worse one.
                family, metric = all_families()[fit.family], table.problem.metric.name
                keep_rare = Shipping.of(settings).keeps_rare_levels(fit.family)
                order = FitTask(place, fit, family, metric, keep_rare_levels=keep_rare)
                run_fit(order, fold, "cpu", lambda r, j=journal: j.commit(r.fit, r.files))
                assert journal.fits[fit.number].status == "complete", journal.fits[fit.number].cause
        publisher = Publisher(job.folder, job.journals)
        publisher.publish()
        job.note(0.0, "finished")
        Reporter(job.folder, publisher.boards).write()
    return Path(out)


def _fits(problem, journal, refined):
    numbers = count()
    for space in problem.spaces:
        name = space.family.name
        for spec in problem.fixed[name] or [FitSpec(family=name, params=_tiny(space), seed=0)]:
            yield (fit := spec.numbered(next(numbers)))
            for changes in _refinements(journal, fit.number) if refined else ():
                yield fit.replace(number=next(numbers), parent=fit.number, **changes)


def _refinements(journal, number):
    for fold in range(1, journal.table.folds):
        yield {"kind": "fold", "fold": fold, "seed": fold}
    if all_families()[(fit := journal.fits[number]).family].refits:
        yield {"kind": "refit", "fold": ALL_ROWS, "work": fit.model.facts["best_work"]}


def _tiny(space):
    fields = space.family.params.model_fields.keys()
    small = next((sizes for sizes in TINY if sizes.keys() <= fields), {})
    return space.overridden({**space.portfolio[0], **small})


def mixed_frame(rows=600, task="binary", seed=0):
    """`tables.mixed_columns` with an id of leading zeros, and classes that are words."""
    columns, label = mixed_columns(rows, task, seed)
    if task != "regression":
        label = np.array(["stayed", "churned", "paused"])[label]
    frame = pd.DataFrame({"id": [f"{n:05}" for n in range(rows)], **columns, "label": label})
    return frame.round(4)


def marked_frame(task):
    """With names and a label that HTML, Plotly or a terminal might obey."""
    frame = mixed_frame(400, task).rename(
        columns={"x": MARKUP["column"], "label": MARKUP["target"]}
    )
    return frame.replace({"churned": MARKUP["label"]})


def saved(frame, path):
    frame.to_csv(path, index=False)
    return path


@dataclass(frozen=True)
class Said:
    status: int
    out: str
    err: str

    def frame(self):
        """The CSV on standard output, with every cell as written."""
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out), dtype=str, keep_default_na=False)


def command(capture, *arguments):
    """Run `danetune` in this process. `capture` is pytest's capfd."""
    capture.readouterr()
    try:
        main(list(map(str, arguments)))
    except SystemExit as ending:
        return Said(ending.code, *capture.readouterr())
    raise AssertionError("The command did not exit.")
