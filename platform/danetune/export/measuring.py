"""Under bounds, measure each bundle before it is delivered, and record the result."""

import time
from collections.abc import Callable, Mapping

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

# To time a family's first bundle, the driver must import its library.
_IMPORT_SECONDS = 2.0
# Of so many of the latest measurements, the quickest is like a single model's, and the slowest like
# the ensemble's.
_REMEMBERED = 6


class Measurer:
    """`import_seconds` is the time so far of the measurements that were a family's first, and
    `seconds` that of the others.
    """

    def __init__(self, board: Leaderboard) -> None:
        self._board, self._journal, self._bounds = board, board.journal, board.shipping.bounds
        self._loaded: set[str] = set()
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
        began, journal = time.monotonic(), self._journal
        recorded = journal.footprints.get(entry.key, Footprint())
        timed = bool(self._bounds.max_latency) and recorded.seconds is None
        found = measure_bundle(journal.table, manifest, files, timed=timed)
        footprint = Footprint(bytes=found.bytes, seconds=recorded.seconds or found.seconds)
        if footprint != recorded:
            journal.commit_footprint(entry.key, footprint)
        took = time.monotonic() - began
        if new := {fit.family for fit, _ in entry.members if timed} - self._loaded:
            self._loaded |= new
            self.import_seconds += took
        else:
            self._durations.append(took)
            self.seconds += took

    def expected_seconds(self, families: set[str]) -> float:
        """If each of these has a new best model, and the ensemble takes two tries."""
        new = any(map(self._board.shipping.ships, families - self._loaded))
        imports = _IMPORT_SECONDS * bool(new and self._bounds.max_latency)
        latest = self._durations[-_REMEMBERED:] or [0.0]
        return imports + min(latest) * len(families) + 2 * max(latest)
