"""Under bounds, measure each bundle before it is delivered, and record the result."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module

from danetune.bundles.manifest import Manifest
from danetune.families import find_family
from danetune.families.contract import Files
from danetune.runs.bounds import Footprint
from danetune.runs.retention import kept_keys
from danetune.selection.entries import Ensemble, Leader
from danetune.selection.leaderboard import Leaderboard
from danetune.worker.footprints import measure_bundle, measure_model

# A manifest, and all of its bundle's files by path.
_Contents = tuple[Manifest, Files]

# At least this is expected for timing an ensemble. The time that is kept for the run's end must not
# jump when a first or larger one comes, or a fit that was planned up to that end would be killed.
_TIMING_SECONDS = 0.6
# Of so many of the latest measurements, the quickest is like a single model's, and the slowest like
# the ensemble's.
_REMEMBERED = 6


class Measurer:
    """`seconds` is the time spent so far on measuring, and `import_seconds` that on libraries."""

    def __init__(self, board: Leaderboard) -> None:
        self._board, self._journal, self._bounds = board, board.journal, board.shipping.bounds
        self._durations: list[float] = []
        self.seconds = self.import_seconds = 0.0

    def measure_store(self) -> None:
        """The models that were fitted before a bound was set. A worker measures all others."""
        if not self._bounds:
            return
        journal = self._journal
        keys = kept_keys(journal.fits.values(), journal.metric)
        keys |= {model.key for _, model in journal.kept().values()}
        for fit in list(journal.fits.values()):
            if not (fit.model and fit.model.key in keys and self._board.shipping.ships(fit.family)):
                continue
            if not ((model := fit.model).serving and self._bounds.can_judge(model.served.alone)):
                saved = find_family(fit.family), journal.files(model), fit.params, model.facts
                serving = measure_model(journal.table, *saved, self._bounds)
                if model.serving:
                    # Which models the store has dropped depends on the size that was recorded.
                    alone = serving.alone.model_copy(update={"bytes": model.serving.alone.bytes})
                    serving = serving.model_copy(update={"alone": alone})
                journal.amend(fit.replace(model=model.model_copy(update={"serving": serving})))

    def settle(
        self, bundle: Callable[[Leader | Ensemble], _Contents], written: Mapping[str, str]
    ) -> dict[str, _Contents]:
        """The bundles to write, by key. `written` has the key of each that `models/` holds.

        One that proves to be over a bound changes the selection, which is then measured in turn.
        If nothing can ship, the nearest model is measured, so that a bound of its figure admits it.
        """
        board, bundles = self._board, dict[str, _Contents]()
        while self._bounds:
            due = [e for name, e in board.models().items() if written.get(name) != e.key]
            nearest = board.nearest()
            due += [nearest] if nearest and not board.footprints.measured(nearest.members) else []
            if (entry := next((e for e in due if e.key not in bundles), None)) is None:
                break
            bundles[entry.key] = bundle(entry)
            self._measure(entry, *bundles[entry.key])
        return bundles

    def _measure(self, entry: Leader | Ensemble, manifest: Manifest, files: Files) -> None:
        """A bundle is timed only once, so that its records always select the same models."""
        journal = self._journal
        recorded = journal.footprints.get(entry.key, Footprint())
        if timed := bool(self._bounds.max_latency) and recorded.seconds is None:
            self._import_libraries()
        began = time.monotonic()
        found = measure_bundle(journal.table, manifest, files, timed=timed)
        footprint = Footprint(bytes=found.bytes, seconds=recorded.seconds or found.seconds)
        if footprint != recorded:
            journal.commit_footprint(entry.key, footprint)
        self._durations.append(time.monotonic() - began)
        self.seconds += self._durations[-1]

    def _import_libraries(self) -> None:
        """Those of every family so far, so that the run's end need not wait for one."""
        began = time.monotonic()
        for name in {fit.family for fit in self._journal.fits.values()}:
            if self._board.shipping.ships(name) and (package := find_family(name).package):
                # A family whose library is missing has no model to time.
                with suppress(Exception):
                    import_module(package)
        self.import_seconds += time.monotonic() - began

    def expected_seconds(self, families: int) -> float:
        """If so many have a new best model, and the ensemble takes two tries."""
        latest = self._durations[-_REMEMBERED:] or [0.0]
        ensemble = max(*latest, _TIMING_SECONDS * bool(self._bounds.max_latency))
        return min(latest) * families + 2 * ensemble
