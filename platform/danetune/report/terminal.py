"""What a run prints as it goes: live on a terminal, and in plain lines anywhere else."""

import shlex
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from danetune.report.chapters.contents import REPORT
from danetune.report.chapters.subject import Subject
from danetune.report.chapters.verdict import headline, is_doubted
from danetune.report.comparison import Comparison
from danetune.report.provenance import describe_bagging, describe_sampling
from danetune.report.sheets import Sheet, printable, shown
from danetune.report.summary import (
    Section,
    describe_target,
    follow_up_fits,
    ranking_section,
    table_sections,
)
from danetune.runs.journal import Journal
from danetune.runs.records import ranked
from danetune.scheduling.placement import Node, Request
from danetune.selection.entries import BEST
from danetune.selection.leaderboard import Leaderboard
from danetune.settings import Settings
from danetune.storage import Folder
from danetune.tables.dataset import TableInfo
from danetune.tables.monotone import describe_constraints
from danetune.tables.wording import counted, listed

_PLAIN_SECONDS = 10.0


class Terminal:
    def __init__(self, *, quiet: bool = False) -> None:
        self._console = Console(quiet=quiet, markup=False, highlight=False, emoji=False)
        if not self._console.is_terminal:
            self._console.width = 10_000
        self._live: Live | None = None
        self._printed_at = time.monotonic()
        self._sample_announced: set[str] = set()

    def say(self, *sentences: str, style: str = "") -> None:
        for sentence in sentences:
            self._console.print(Text(printable(sentence), style), soft_wrap=True)

    def show(self, sheet: Sheet) -> None:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for name in sheet.columns:
            text = any(isinstance(row.get(name), str) for row in sheet.rows)
            heading = printable(name).replace("_", " " if self._console.is_terminal else "_")
            table.add_column(Text(heading), justify="left" if text else "right", overflow="fold")
        for row in sheet.rows:
            table.add_row(*(Text(shown(row.get(name))) for name in sheet.columns))
        self._console.print(table)

    def section(self, section: Section) -> None:
        self.say("")
        self.say(section.title, style="bold")
        self.show(section.sheet)
        self.say(*section.sentences)

    def inferred(self, table: TableInfo, metric: str, *, chosen: bool) -> None:
        """`chosen` says that the user named the metric."""
        kinds = Counter(column.read_as for column in table.features.columns)
        columns = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
        why = "as asked" if chosen else "the default for this task"
        self.say(f"{table.name}: learning {table.target.name!r}", style="bold")
        self.say(
            f"{counted(kinds.total(), 'feature')}: {columns}.",
            describe_target(table.target),
            *describe_constraints(table.features, table.target),
            f"The metric is {metric}, {why}.",
            f"{table.train_rows:,} rows train, {table.valid_rows:,} validate and "
            f"{table.test_rows:,} test. {table.split}",
        )
        self.say(*table.notices, style="yellow")

    def placed(
        self, nodes: Sequence[Node], requests: Iterable[tuple[str, Request]], *, embedded: bool
    ) -> None:
        """`requests` is by family."""
        cpus, gpus = int(sum(n.cpus for n in nodes)), int(sum(n.gpus for n in nodes))
        where = "this machine" if embedded else counted(len(nodes), "node")
        sizes: dict[Request, dict[str, None]] = {}
        for family, request in requests:
            sizes.setdefault(request, {})[family] = None
        self.say(
            "",
            f"Ray runs on {where}, with {counted(cpus, 'CPU')} and {counted(gpus, 'GPU')}.",
            *(f"Each trial of {listed(names)} gets {size}." for size, names in sizes.items()),
        )

    def planned(
        self, settings: Settings, tables: Sequence[TableInfo], left: float | None, out: str
    ) -> None:
        self.say(f"{_plan(settings, left)}, into {out}")
        if settings.runs_follow_ups and not settings.retrained_from:
            self.say(*(_named(table, describe_bagging(table), len(tables) > 1) for table in tables))

    @contextmanager
    def following(self) -> Iterator[None]:
        if not self._console.is_terminal:
            yield
            return
        with Live(console=self._console, transient=True, auto_refresh=False) as self._live:
            yield

    def progress(self, journals: Sequence[Journal], left: float | None) -> None:
        if time.monotonic() - self._printed_at < (_PLAIN_SECONDS if self._live is None else 0.5):
            return
        self._printed_at = time.monotonic()
        for journal in journals:
            sample = describe_sampling(journal.table, journal.fits.values())
            if sample and journal.table.name not in self._sample_announced:
                self._sample_announced.add(journal.table.name)
                self.say(_named(journal.table, sample, len(journals) > 1))
        clock = "" if left is None else f"{max(left, 0):.0f} s left. "
        lines = [
            clock + _named(own.table, _progress_line(own), len(journals) > 1) for own in journals
        ]
        if self._live is None:
            self.say(*lines)
        else:
            self._live.update(Text("\n".join(map(printable, lines))), refresh=True)

    def results(self, boards: Sequence[Leaderboard], root: str, *, stopped: bool = False) -> None:
        """The verdicts and cautions lead. A doubt is repeated last, where it cannot scroll away."""
        subjects, several = [Subject(board) for board in boards], len(boards) > 1
        for subject in subjects:
            self.say("", _named(subject.table, f"{headline(subject)}.", several), style="bold")
            self.say(*(f"Caution: {own.message}" for own in subject.cautions), style="yellow")
        for board in boards:
            for section in table_sections(board):
                self.section(section)
        if several:
            self.section(ranking_section(boards))
        if boards[0].journal.info.settings.is_comparison:
            self.section(Comparison([board.journal for board in boards]).section())
        self.say("", f"The run is in {root}")
        if stopped:
            self.say(
                f"It was stopped. To continue: danetune resume {shlex.quote(root)}",
                "A job can also be submitted again, with that folder as --out and with --resume.",
            )
        for board in boards:
            models = board.journal.folder / "models"
            if names := [name for name in board.models() if name != BEST]:
                self.say(
                    f"Its models, {listed([BEST, *names], 20)}, are in {models.location}",
                    f"  danetune predict {shlex.quote((models / BEST).location)} NEW_ROWS.csv",
                )
        for subject in filter(is_doubted, subjects):
            doubt = f"{headline(subject)}. {subject.cautions[0].message}"
            self.say(_named(subject.table, doubt, several), style="bold yellow")

    def reported(self, root: Folder) -> None:
        self.say(f"The report is {(root / REPORT).location}")


def _plan(settings: Settings, left: float | None) -> str:
    if settings.retrained_from:
        within = "" if left is None else f" for at most the {max(left, 0):.0f} s that are left"
        return f"Retraining the configurations of {settings.retrained_from}{within}"
    if settings.grid:
        within = f"the grid seed by seed, for at most the {max(left or 0, 0):.0f} s that are left"
        return f"Running {'the whole grid' if left is None else within}"
    limits = [] if left is None else [f"the {max(left, 0):.0f} s that are left"]
    limits += [counted(settings.trials, "trial")] if settings.trials else []
    if isinstance(each := settings.trials_per_family, dict):
        limits.append(listed(counted(count, f"{name} trial") for name, count in each.items()))
    elif each:
        limits.append(f"{counted(each, 'trial')} a family")
    seeds = f", then fitting {settings.seeds} seeds of each method" if settings.seeds > 1 else ""
    if settings.all_fixed:
        return f"Running the fixed configurations{seeds}"
    return f"Searching for {' or '.join(limits)}{seeds}"


def _named(table: TableInfo, sentence: str, among_others: bool) -> str:
    return f"{table.name}: {sentence}" if among_others else sentence


def _progress_line(journal: Journal) -> str:
    ended = sum(fit.ended for fit in journal.trials)
    follow_ups = sum(fit.ended for fit in follow_up_fits(journal))
    running = sum(not fit.ended for fit in journal.fits.values())
    best: dict[str, float] = {}
    for fit, model in ranked(journal.fits.values(), journal.metric):
        best.setdefault(fit.family, model.valid)
    scores = ", ".join(f"{family} {shown(score)}" for family, score in best.items())
    return (
        f"{counted(ended, 'trial')} "
        + (f"and {counted(follow_ups, 'follow-up fit')} " if follow_ups else "")
        + f"ended, {running} running."
        + (f" Best {journal.metric.name}: {scores}." if scores else "")
    )
