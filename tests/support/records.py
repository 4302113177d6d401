"""Records of trials that never ran, for reports of searches too long to make in a test."""

import numpy as np

from danetune.families.contract import RUNGS
from danetune.report.chapters.contents import table_page
from danetune.report.chapters.subject import Subject
from danetune.report.reporter import Reporter
from danetune.runs.journal import Journal
from danetune.runs.records import Fit, Point, StoredModel
from danetune.selection.leaderboard import Leaderboard
from danetune.storage import Folder


def journal_of(run):
    return Journal(Folder.at(run))


def rewrite(journal):
    """The report of a journal as it stands in memory."""
    Reporter(journal.folder, [Leaderboard(journal)]).write()
    return journal.folder.read("report.html").decode()


def page_of(journal):
    return table_page(Subject(Leaderboard(journal)))


def chapter(page, name):
    return next(own for own in page.chapters if own.name == name)


def block(page, title):
    return next(b for own in page.chapters for b in own.blocks if b.title == title)


def made_fit(number, valid=0.5, *, started=1.0, seconds=1.0, steps=9, **fields):
    """Each step is a ninth of its plan."""
    curve = tuple(
        Point(
            work=n,
            progress=n / 9,
            score=valid,
            seconds=seconds * n / steps,
        )
        for n in range(1, steps + 1)
    )
    given = {"family": "lightgbm", "params": {}, "seed": number, "status": "complete"} | fields
    return Fit(number=number, valid=valid, started=started, seconds=seconds, curve=curve, **given)


def modelled_fit(number, valid=0.5, *, work=9, test=0.5, **fields):
    """With a model whose key is its number, and which has no files."""
    sizes = {"bytes": 1000, "rows_per_second": 1000.0}
    model = StoredModel(key=str(number), files=(), work=work, valid=valid, test=test, **sizes)
    return made_fit(number, valid, model=model, **fields)


def add_trials(journal, count, nodes=4, gpus=4):
    """On a cluster, with ASHA's stops and some failures. Only `rate` matters to their scores."""
    rng, real = np.random.default_rng(0), list(journal.fits.values())
    free_at = np.full(2 * nodes * gpus, real[0].started)
    for number in range(len(real), len(real) + count):
        like, slot = real[number % len(real)], int(free_at.argmin())
        params = {name: float(rng.random()) for name in ("rate", *(f"knob{n}" for n in range(15)))}
        worse = 0.2 * (abs(params["rate"] - 0.3) + 0.3 * rng.random())
        steps = int(rng.choice([9 * RUNGS[0], 9 * RUNGS[1], 9]))
        ending = {"status": "stopped", "cause": "asha"} if steps < 9 else {}
        if number % 50 == 0:
            ending = {"status": "failed", "cause": f"out of memory: tried for {number} <MB>"}
        journal.fits[number] = fit = made_fit(
            number,
            like.valid * (1 + journal.metric.loss(worse)),
            started=free_at[slot],
            seconds=steps * rng.uniform(1, 4),
            steps=steps,
            family=like.family,
            params=params,
            node=f"node-{slot // (2 * gpus)}",
            device=f"cuda:{slot // 2 % gpus}",
            **ending,
        )
        free_at[slot] += fit.seconds
    return journal
