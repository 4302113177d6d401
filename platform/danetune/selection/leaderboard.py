"""Each family's best model, as a bundle with its scores. The test rows influence no choice."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from danetune.bundles.manifest import Manifest, Member, checksums
from danetune.bundles.output import Output
from danetune.families.contract import Files
from danetune.metrics import Truth, find_metric
from danetune.runs.journal import Journal
from danetune.runs.records import Fit, StoredModel, ranked
from danetune.selection.calibration import fit_output
from danetune.selection.intervals import interval
from danetune.tables.dataset import FOLD, TEST

CONSTANT = "constant"
BEST = "best"


@dataclass(frozen=True)
class Entry:
    """A row of the leaderboard. `predictions` is by split, after the output step."""

    name: str
    output: Output
    predictions: dict[str, np.ndarray]
    scores: dict[str, float]
    number: int | None = None
    model: StoredModel | None = None


class Leaderboard:
    """Follows a journal. A model is calibrated and scored once, when it takes the lead."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._entries: dict[str, Entry] = {}
        held_out, positive = journal.held_out, journal.table.target.positive
        tested = pc.field(FOLD) == TEST
        self.rows = {"valid": held_out.filter(~tested), "test": held_out.filter(tested)}
        self.truth = {split: Truth.of(rows, positive) for split, rows in self.rows.items()}

    def leaders(self) -> list[Entry]:
        """Best first, by the validation score."""
        journal = self.journal
        leading: dict[str, tuple[Fit, StoredModel]] = {}
        for fit, model in ranked(journal.fits.values(), journal.metric):
            leading.setdefault(fit.family, (fit, model))
        self._entries = {
            model.key: self._entries.get(model.key)
            or self._entry(fit.family, journal.predictions(model), fit.number, model)
            for fit, model in leading.values()
        }
        return sorted(self._entries.values(), key=lambda e: journal.metric.loss(e.scores["valid"]))

    def models(self) -> dict[str, Entry]:
        """What `models/` holds, by folder."""
        leaders = self.leaders()
        return {entry.name: entry for entry in leaders} | ({BEST: leaders[0]} if leaders else {})

    @cached_property
    def constant(self) -> Entry:
        """The validation rows' mean, or their share of each class, for every row."""
        valid, classes = self.truth["valid"], len(self.journal.table.target.classes)
        value = np.average(valid.labels, weights=valid.weights)
        if classes:
            # Half a row for each class, so that one absent from these rows is not impossible.
            counts = np.bincount(valid.labels.astype(int), valid.weights, classes)
            counts += valid.weights.mean() / 2
            value = counts / counts.sum()
        predictions = {
            split: np.broadcast_to(value, (len(rows), *value.shape))
            for split, rows in self.rows.items()
            if len(rows)
        }
        return self._entry(CONSTANT, predictions)

    def bundle(self, entry: Entry) -> tuple[Manifest, Files]:
        assert entry.model is not None
        assert entry.number is not None
        journal = self.journal
        fit, files = journal.fits[entry.number], journal.files(entry.model)
        member = Member(
            predictor=fit.family, files=checksums(files), params=fit.params, facts=entry.model.facts
        )
        manifest = Manifest(
            features=journal.table.features,
            target=journal.table.target,
            metric=journal.metric.name,
            members=(member,),
            output=entry.output,
        )
        return manifest, files

    def _entry(
        self,
        name: str,
        raw: dict[str, np.ndarray],
        number: int | None = None,
        model: StoredModel | None = None,
    ) -> Entry:
        metric = self.journal.metric
        output = fit_output(self.truth["valid"], raw["valid"], metric)
        predictions = {split: output(predicted) for split, predicted in raw.items()}
        scores = {}
        for split, predicted in predictions.items():
            truth = self.truth[split]
            scores[split] = metric.weighted(truth, predicted, output.threshold)(truth.weights)
            for other in ("log_loss", "brier") if predicted.ndim == 2 else ():
                scores[f"{split}_{other}"] = find_metric(other)(truth, predicted)
        if "test" in predictions:
            ends = interval(metric, self.truth["test"], predictions["test"], output.threshold)
            scores["test_low"], scores["test_high"] = ends
        return Entry(name, output, predictions, scores, number, model)
