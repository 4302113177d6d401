"""Reproduce the model of any listed trial, from its record and the run's table."""

from pathlib import Path
from tempfile import TemporaryDirectory

from danetune.bundles.manifest import Manifest, Member, checksums
from danetune.bundles.model import Model
from danetune.bundles.output import Output
from danetune.errors import InputError
from danetune.features.cache import Cache
from danetune.features.fold import Fold
from danetune.runs.folder import require_same_data
from danetune.runs.journal import Journal
from danetune.selection.shipping import Shipping
from danetune.settings import IN_MEMORY
from danetune.tables.prepare import prepare
from danetune.worker.replay import refit


def refit_trial(journal: Journal, trial: int, tables: dict[str, object]) -> Model:
    """`tables` replaces the run's `table`, `valid` or `test`."""
    fit, settings = journal.fits.get(trial), journal.info.settings
    if not (fit and fit.is_trial and fit.ended and fit.status != "failed" and fit.curve):
        raise InputError(f"{journal.folder.location} lists no score for a trial {trial}.")
    own = settings.tables[0].model_copy(update=tables)
    for name in ("table", "valid", "test"):
        if isinstance(given := getattr(own, name), str) and given == IN_MEMORY:
            raise InputError(f"The run's {name} was given in Python. Pass it again as {name}=.")
    hint = journal.metric.needs if own.metric else None
    legacy = journal.info.format_version == 1
    dataset = prepare(own, seed=settings.seed, task_hint=hint, legacy=legacy, earlier=journal.table)
    require_same_data(journal.info, dataset, journal.folder)
    keep_rare = Shipping.of(settings, journal.info.format_version).keeps_rare_levels(fit.family)
    with TemporaryDirectory() as cache:
        fold = Fold(dataset.info, dataset.shards, Cache(Path(cache)), keep_rare_levels=keep_rare)
        fitted = refit(fit, fold, journal.metric)
    table = journal.table
    member = Member(predictor=fit.family, files=checksums(fitted.files), params=fit.params)
    manifest = Manifest(
        features=table.features,
        target=table.target,
        metric=journal.metric.name,
        members=(member,),
        output=Output(non_negative=table.target.non_negative),
    )
    return Model(manifest, [fitted.files])
