"""Under bounds, measure each bundle before it is delivered, and record the result."""

import time
from collections.abc import Callable
from statistics import median

from danetune.bundles.manifest import Manifest
from danetune.families import find_family
from danetune.families.contract import Files
from danetune.runs.retention import kept_keys
from danetune.selection.entries import Ensemble, Leader
from danetune.selection.leaderboard import Leaderboard
from danetune.worker.footprints import measure_bundle, measure_model

# To time a family's first bundle, the driver must import its library.
_IMPORT_SECONDS = 2.0


class Measurer:
    """`seconds` has the duration of every measurement so far."""

    def __init__(self, board: Leaderboard) -> None:
        self._board, self._journal, self._bounds = board, board.journal, board.shipping.bounds
        self._loaded: set[str] = set()
        self.seconds: list[float] = []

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
            if not self._bounds.can_judge((model := fit.model).serving and model.serving.alone):
                saved = find_family(fit.family), journal.files(model), fit.params, model.facts
                serving = measure_model(journal.table, *saved, self._bounds)
                if model.serving:
                    # Which models the store has dropped depends on the size that was recorded.
                    alone = serving.alone.model_copy(update={"bytes": model.serving.alone.bytes})
                    serving = serving.model_copy(update={"alone": alone})
                journal.amend(fit.replace(model=model.model_copy(update={"serving": serving})))

    def settle(self, bundle: Callable[[Leader | Ensemble], tuple[Manifest, Files]]) -> None:
        """A bundle that proves to be over a bound changes the selection, which is then measured.

        If nothing can ship, the nearest model is measured, so that a bound of its figure admits it.
        """
        board = self._board
        while self._bounds:
            entries = filter(None, board.models().values() or [board.nearest()])
            entry = next((e for e in entries if not board.footprints.measured(e.members)), None)
            if entry is None:
                return
            (manifest, files), began = bundle(entry), time.monotonic()
            footprint = measure_bundle(self._journal.table, manifest, files, self._bounds)
            self._journal.commit_footprint(entry.key, footprint)
            self._loaded |= {fit.family for fit, _ in entry.members}
            self.seconds.append(time.monotonic() - began)

    @property
    def usual_seconds(self) -> float:
        """For one bundle, once its libraries are imported."""
        return median(self.seconds[1:] or [0.0])

    def expected_seconds(self, families: set[str]) -> float:
        """If each of these has a new best model, and the ensemble takes two tries."""
        new = any(map(self._board.shipping.ships, families - self._loaded))
        imports = _IMPORT_SECONDS * bool(new and self._bounds.max_latency)
        return imports + self.usual_seconds * (len(families) + 2)
