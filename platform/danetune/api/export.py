"""Write any trial's model as a bundle."""

from danetune.api.refit import listed_trial, refit_trial
from danetune.api.run import one_table
from danetune.bundles.manifest import GRAPH
from danetune.bundles.onnx_export import save_bundle, with_graph
from danetune.bundles.writing import require_room
from danetune.errors import InputError
from danetune.export.bundler import Bundler
from danetune.report.sheets import shown
from danetune.report.terminal import Terminal
from danetune.runs.bounds import Bounds
from danetune.runs.journal import Journal
from danetune.selection.footprints import Footprints
from danetune.selection.leaderboard import Leaderboard
from danetune.storage import Folder
from danetune.worker.footprints import measure_bundle


def export(run: str, trial: int, out: str, flags: dict[str, object]) -> None:
    """A model that the store has dropped is fitted again.

    `flags` replaces the run's tables for that, and its bounds.
    """
    tables = {name: value for name, value in flags.items() if name not in Bounds.model_fields}
    board, terminal = Leaderboard(journal := Journal(one_table(Folder.at(run)))), Terminal()
    bounds = Bounds.of(journal.info.settings, **{k: flags[k] for k in flags.keys() - tables})
    kept, folder = journal.kept().get(trial), Folder.at(out)
    fit = kept[0] if kept else listed_trial(journal, trial)
    if refusal := board.shipping.refusal(fit.family):
        raise InputError(refusal)
    require_room(folder)
    if kept:
        manifest, files = Bundler(journal).bundle(board.leader(fit))
    else:
        terminal.say(f"The run keeps no model of trial {trial}, so it is fitted again.")
        manifest, files = refit_trial(journal, trial, tables, calibrated=True)
    if bounds:
        recorded = Footprints(journal, bounds).measured([(fit, 1.0)]) if kept else None
        timed = bool(bounds.max_latency) and not recorded
        footprint = measure_bundle(journal.table, *with_graph(manifest, files), timed=timed)
        if recorded:
            footprint = footprint.model_copy(update={"seconds": recorded.seconds})
        if excess := bounds.excess(footprint):
            raise InputError(
                f"Trial {trial} takes {excess}, so it was not written. To export it all the same, "
                f"give {bounds.lifting(footprint)}"
            )
    onnx = save_bundle(folder, manifest, files).onnx
    terminal.say(
        f"Trial {trial} ({fit.family}, validation {journal.metric.name} {shown(fit.valid)}) is in "
        f"{folder.location}{f', with {GRAPH}' if onnx and onnx.sha256 else ''}."
    )
    if onnx and onnx.refused:
        terminal.say(f"It has no {GRAPH}: {onnx.refused}", style="yellow")
    if warning := board.shipping.disclosure(fit.family):
        terminal.say(f"Caution: {warning}", style="yellow")
