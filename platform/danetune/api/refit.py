"""Reproduce the model of any listed trial, from its record and the run's table."""

from pathlib import Path
from tempfile import TemporaryDirectory

from danetune.bundles.manifest import Manifest, Member, checksums
from danetune.bundles.output import Output
from danetune.errors import InputError
from danetune.export.bundler import run_manifest
from danetune.export.summaries import model_summaries
from danetune.families.contract import Files
from danetune.features.cache import Cache
from danetune.features.fold import Fold
from danetune.metrics import task_hint
from danetune.metrics.recorded import RecordedScores, table_metric
from danetune.runs.folder import require_same_data
from danetune.runs.journal import Journal
from danetune.runs.records import Fit
from danetune.selection.calibration import fit_output
from danetune.selection.shipping import Shipping
from danetune.settings import IN_MEMORY
from danetune.tables.prepare import prepare
from danetune.worker.replay import refit


def listed_trial(journal: Journal, trial: int) -> Fit:
    fit = journal.fits.get(trial)
    if not (fit and fit.is_trial and fit.ended and fit.status != "failed" and fit.curve):
        raise InputError(
            f"{journal.folder.location} lists no score for a trial {trial}. Its trials.csv has "
            "the numbers."
        )
    return fit


def refit_trial(
    journal: Journal, trial: int, tables: dict[str, object], *, calibrated: bool = False
) -> tuple[Manifest, Files]:
    """`tables` replaces the run's `table`, `valid` or `test`."""
    fit, settings = listed_trial(journal, trial), journal.info.settings
    own = settings.tables[0].model_copy(update=tables)
    for name in ("table", "valid", "test"):
        if isinstance(given := getattr(own, name), str) and given == IN_MEMORY:
            raise InputError(
                f"The run's {name} was given in Python. Pass it again as {name}= to `Run.refit`, "
                "whose model can be saved."
            )
    hint = task_hint(own.asked_metric)
    legacy = journal.info.format_version == 1
    dataset = prepare(own, seed=settings.seed, task_hint=hint, legacy=legacy, earlier=journal.table)
    require_same_data(journal.info, dataset, journal.folder)
    keep_rare = Shipping.of(settings, journal.info.format_version).keeps_rare_levels(fit.family)
    with TemporaryDirectory() as cache:
        fold = Fold(dataset.info, dataset.shards, Cache(Path(cache)), keep_rare_levels=keep_rare)
        # A user's own metric is not imported: the trial's recorded scores choose the same step.
        scores = RecordedScores(fit.scores, nearest=True)
        fitted = refit(fit, fold, table_metric(journal.metric.name, journal.table, scores))
        labels = fold.labels(fold.valid_rows())
    output = Output(threshold=journal.metric.fixed_threshold)
    if calibrated or not journal.table.target.classes:
        output = fit_output(labels, fitted.valid, journal.metric, journal.table)
    files, facts = checksums(fitted.files), dict(fitted.facts)
    member = Member(predictor=fit.family, files=files, params=fit.params, facts=facts)
    summaries = model_summaries(journal, output(fitted.valid))
    return run_manifest(journal, [member], output, summaries), fitted.files
