"""A leaderboard's entries as bundles."""

from collections.abc import Collection, Sequence

from danetune.bundles.manifest import Manifest, Member, checksums, damaged
from danetune.bundles.onnx_export import with_graph
from danetune.bundles.output import Output
from danetune.export.summaries import entry_summaries
from danetune.families.contract import Files
from danetune.runs.journal import Journal
from danetune.runs.records import Fit
from danetune.selection.bags import model_of
from danetune.selection.entries import Leader, Saved
from danetune.selection.shipping import Shipping


def run_manifest(
    journal: Journal, members: Sequence[Member], output: Output, summaries: bytes | None = None
) -> Manifest:
    """The manifest of a model of this run."""
    shipping = Shipping.of(journal.info.settings, journal.info.format_version)
    refusals = (shipping.refusal(member.predictor) for member in members)
    return Manifest(
        features=journal.table.features,
        target=journal.table.target,
        metric=journal.metric.name,
        members=tuple(members),
        output=output,
        summaries=summaries,
        withheld=next(filter(None, refusals), None),
    )


class Bundler:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._checksums: dict[str, dict[str, str]] = {}

    def bundle(self, entry: Saved, written: Collection[str | None] = ()) -> tuple[Manifest, Files]:
        """The files are by path, and leave out the member folders that this has `written`."""
        members: list[Member] = []
        files: dict[str, bytes] = {}
        for fit, weight in entry.members:
            model = model_of(fit)
            folder = None if isinstance(entry, Leader) else f"{fit.family}-{fit.number}"
            own = {} if folder and folder in written else self._read(fit)
            members.append(
                Member(
                    predictor=fit.family,
                    weight=weight,
                    folder=folder,
                    files=self._checksums[model.key],
                    params=fit.params,
                    facts=model.facts,
                )
            )
            files |= {members[-1].path(name): content for name, content in own.items()}
        summaries = entry_summaries(self._journal, entry)
        return run_manifest(self._journal, members, entry.output, summaries), files

    def with_onnx(self, entry: Leader) -> tuple[Manifest, Files]:
        """The bundle, with `model.onnx` if its family supports one."""
        return with_graph(*self.bundle(entry))

    def _read(self, fit: Fit) -> Files:
        model = model_of(fit)
        files = self._journal.files(model)
        # The checksums are made here, and must not vouch for a file that was cut short.
        if sum(map(len, files.values())) != model.bytes:
            raise damaged(self._journal.folder, f"store/{model.key} is not what was saved")
        self._checksums[model.key] = checksums(files)
        return files
