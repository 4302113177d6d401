"""Runs whose models are made up, so that a test decides what each one predicts."""

import numpy as np
import pytest

from danetune.api.family_choice import choose_families
from danetune.api.prepare import prepare_table
from danetune.runs.journal import Journal
from danetune.runs.records import RunInfo
from danetune.selection.leaderboard import Leaderboard
from danetune.settings import make_settings
from danetune.storage import Folder
from danetune.tables.dataset import ALL_ROWS, FOLD, LABEL, TEST
from danetune.tables.folds import validation_mask
from support.records import modelled_fit
from support.runs import mixed_frame


class Staged:
    """A regression. A model is required by its errors: one number for each held-out row."""

    def __init__(self, folder, rows, **keys):
        required = {"table": mixed_frame(rows, "regression"), "target": "label", "out": folder}
        settings = make_settings(required | {"families": "lightgbm"} | keys)
        dataset = prepare_table(settings.tables[0], settings, choose_families(settings)).dataset
        info = RunInfo(settings=settings, versions={}, metric="rmse", table=dataset.info)
        self.journal = Journal.start(Folder.at(folder), info, dataset.held_out)
        self.table, self._rng, self._predicted = dataset.info, np.random.default_rng(0), {}
        self.journal.predictions = lambda model: self._predicted[model.key]
        self.tested = dataset.held_out[FOLD].to_numpy() == TEST

    def rows(self, fold):
        return validation_mask(self.journal.held_out, self.table, fold)

    def noise(self, size=1.0):
        return size * self._rng.normal(size=len(self.tested))

    def add(self, errors, family="lightgbm", *, fold=0, **fields):
        predicted, number = self.journal.held_out[LABEL].to_numpy() + errors, len(self._predicted)
        splits = {"test": self.tested} | ({} if fold == ALL_ROWS else {"valid": self.rows(fold)})
        self._predicted[str(number)] = {split: predicted[rows] for split, rows in splits.items()}
        valid = float(np.sqrt(np.mean(errors[self.rows(max(fold, 0))] ** 2)))
        self.journal.fits[number] = modelled_fit(number, valid, family=family, fold=fold, **fields)
        return number

    def add_bag(self, errors, family="lightgbm", folds=None):
        base = self.add(errors, family)
        for fold in range(1, folds or self.table.folds):
            self.add(errors, family, fold=fold, kind="fold", parent=base)
        return base

    def add_refit(self, errors, parent):
        family = self.journal.fits[parent].family
        return self.add(errors, family, fold=ALL_ROWS, kind="refit", parent=parent)

    def board(self):
        return Leaderboard(self.journal)

    def weights(self):
        """The ensemble's weights, by the number of each member's fold-0 fit."""
        return {bag.base.number: weight for bag, weight in self.board().ensemble().blend}


@pytest.fixture
def staged(tmp_path):
    return lambda rows=1000, **keys: Staged(tmp_path / "run", rows, **keys)
