"""One table's run, with the lookups and formatting that the chapters share."""

import math
from dataclasses import replace
from functools import cached_property
from itertools import cycle

from danetune.families import all_families
from danetune.report.cautions import find_cautions
from danetune.report.chapters.formatting import family_title, metric_title, to_places
from danetune.report.pages.blocks import Item
from danetune.report.pages.figures import COLOURS, GREY
from danetune.runs.findings import Findings
from danetune.runs.records import Fit
from danetune.selection.entries import ENSEMBLE, UNBOUNDED, Ensemble, Entry, Leader, Saved
from danetune.selection.gaps import Gap, gap
from danetune.selection.leaderboard import Leaderboard
from danetune.tables.cautions import Caution

_ENSEMBLE_COLOUR = "var(--ensemble)"


class Subject:
    """`primary` is the compressed DANet, if the run ships one.

    `split` names the rows that models are compared on: "test" if the best has a test score.
    """

    def __init__(self, board: Leaderboard) -> None:
        self.board, self.journal, self.entries = board, board.journal, board.entries()
        self.leaders = [entry for entry in self.entries if isinstance(entry, Leader)]
        self.ensemble = next((e for e in self.entries if isinstance(e, Ensemble)), None)
        self.table, self.metric = self.journal.table, self.journal.metric
        self.metric_title = metric_title(self.metric)
        families = all_families()
        self._titles = {name: family_title(family) for name, family in families.items()}
        self._titles |= {ENSEMBLE: "Ensemble", UNBOUNDED: "Unbounded"}
        primaries = [name for name, family in families.items() if family.primary]
        self.primary = next((e for e in self.leaders if e.name in primaries and e.ships), None)
        self.split = "test" if self.leaders and "test" in self.best.scores else "valid"
        others = sorted({fit.family for fit in self.journal.fits.values()} - set(primaries))
        self._colours = dict(zip([*primaries, *others], cycle(COLOURS)))
        self._colours[ENSEMBLE] = _ENSEMBLE_COLOUR

    @property
    def best(self) -> Leader | Ensemble:
        return self.entries[0]

    @property
    def featured(self) -> list[Leader | Ensemble]:
        """The models that are shown in detail: the best, and the DANet."""
        return [e for e in self.entries if e is self.best or e is self.primary]

    @property
    def split_name(self) -> str:
        return "test" if self.split == "test" else "validation"

    @property
    def direction(self) -> str:
        return f"{'higher' if self.metric.higher_is_better else 'lower'} is better"

    @cached_property
    def cautions(self) -> tuple[Caution, ...]:
        return find_cautions(self.board)

    @cached_property
    def shipped(self) -> list[Leader]:
        """The leaders that have a folder in `models/`."""
        folders = self.board.models()
        return [entry for entry in self.leaders if entry.name in folders]

    @cached_property
    def fits(self) -> dict[str, list[Fit]]:
        """The fits that were sent to a worker, by family, in the leaderboard's order."""
        fits: dict[str, list[Fit]] = {entry.name: [] for entry in self.leaders}
        for _, fit in sorted(self.journal.fits.items()):
            if not fit.refused_bytes:
                fits.setdefault(fit.family, []).append(fit)
        return fits

    @cached_property
    def trials(self) -> dict[str, list[Fit]]:
        trials = {name: [fit for fit in fits if fit.is_trial] for name, fits in self.fits.items()}
        return {family: fits for family, fits in trials.items() if fits}

    @cached_property
    def primary_findings(self) -> Findings:
        return self.journal.findings(self.primary.model) if self.primary else Findings()

    def title(self, name: str) -> str:
        return self._titles.get(name, name)

    def name_in_sentence(self, entry: Saved) -> str:
        return "the ensemble" if entry is self.ensemble else self.title(entry.name)

    def colour(self, name: str) -> str:
        return self._colours.get(name, GREY)

    def model_item(self, name: str, badge: str = "") -> Item:
        return Item(self.title(name), colour=self.colour(name), badge=badge)

    def gap(self, entry: Entry, reference: Entry | None = None) -> Gap | None:
        """The entry's score minus that of `reference`, which defaults to the best model."""
        return gap(self.board, entry, reference or self.best, self.split)

    def score(self, value: float | None, *, signed: bool = False) -> str:
        """All of a run's scores get the same decimal places, so that they compare at a glance."""
        if value is None or not math.isfinite(value):
            return ""
        return to_places(value, self._typical or value, signed=signed)

    def score_item(self, value: float | None) -> Item:
        return Item(text, value) if (text := self.score(value)) else Item()

    def validation_item(self, value: float, *, refitted: bool) -> Item:
        """A refit trained on the validation rows, and so shows its parent's score."""
        return replace(self.score_item(value), footnote="*" * refitted)

    def interval(self, entry: Entry) -> str:
        ends = [self.score(entry.scores.get(end)) for end in ("test_low", "test_high")]
        return " to ".join(ends) if all(ends) else ""

    @cached_property
    def _typical(self) -> float:
        scores = (entry.scores["valid"] for entry in self.leaders)
        return next((score for score in scores if score and math.isfinite(score)), 0.0)
