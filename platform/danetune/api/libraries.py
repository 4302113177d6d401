"""Leave out the families whose libraries cannot be loaded, and say what to install."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from danetune.api.prepare import PreparedTable
from danetune.errors import InputError
from danetune.families.contract import Family
from danetune.families.outside import TEACHER
from danetune.families.probe import ALL_GPUS, Findings, Probe, has_gpu_driver, install_advice
from danetune.runs.folder import RunFolder
from danetune.runs.journal import Journal
from danetune.scheduling.placement import Node
from danetune.settings import Settings
from danetune.tables.wording import listed


def uses_gpus(settings: Settings, families: Sequence[Family]) -> bool:
    asked = settings.gpus_per_trial
    shares = asked if isinstance(asked, Mapping) else {family.name: asked for family in families}
    return any(f.gpu_cells is not None and shares.get(f.name) != 0 for f in families)


def packages(families: Sequence[Family]) -> list[str]:
    return [family.package for family in families if family.package]


def start_probe(settings: Settings, families: Sequence[Family]) -> Probe:
    """Check this machine while Ray starts, unless the run joins a cluster."""
    if settings.address not in (None, "local"):
        return Probe()
    gpus = ALL_GPUS if uses_gpus(settings, families) and has_gpu_driver() else 0
    return Probe(packages(families), gpus)


class MissingLibraries:
    """A family is left out if no node that is up at the start can load its library."""

    def __init__(self, families: Sequence[Family], findings: Callable[[Node], Findings]) -> None:
        self._families, self._findings = families, findings
        self._left_out: set[str] = set()
        self._reported: set[tuple[str, str]] = set()

    def leave_out(
        self,
        tables: Sequence[PreparedTable],
        nodes: Sequence[Node],
        settings: Settings,
        run: RunFolder,
    ) -> tuple[list[PreparedTable], list[str]]:
        """The tables without those families, and the notices. Refuses if the run needs one."""
        errors, notices = self._errors(nodes), []
        needed = {*settings.families, *settings.fixed, *_fitted_earlier(run)} if errors else set()
        needed |= {planned.spec.family for table in tables for planned in table.problem.plan}
        remaining = list(tables)
        for package, error in errors.items():
            names = [family.name for family in self._families if family.package == package]
            remaining = [_without(table, names) for table in remaining]
            cause = f"{package} cannot be loaded: {error}. {install_advice(package, error)}"
            if needed.intersection(names) or not all(map(_has_family, remaining)):
                raise InputError(f"The run needs {listed(names)}, but {cause}")
            notices.append(f"The run leaves out {listed(names)}, because {cause}")
        self._left_out = set(errors)
        return remaining, [*notices, *self.notices(nodes)]

    def notices(self, nodes: Sequence[Node]) -> Iterator[str]:
        """One for each node that lacks a library that the run uses, the first time it is seen."""
        for node in nodes:
            for package in sorted(node.unloadable - self._left_out):
                if (node.key, package) not in self._reported:
                    self._reported.add((node.key, package))
                    error = self._findings(node).load_errors[package]
                    yield (
                        f"Node {node.name} cannot load {package}, so other nodes run the fits that "
                        f"need it: {error}. {install_advice(package, error)}"
                    )

    def _errors(self, nodes: Sequence[Node]) -> dict[str, str]:
        workers = [self._findings(node).load_errors for node in nodes if node.cpus >= 1]
        return {
            package: error
            for own in workers[:1]
            for package, error in own.items()
            if all(package in other for other in workers)
        }


def _fitted_earlier(run: RunFolder) -> set[str]:
    folders = run.earlier.table_folders(run.folder) if run.earlier else []
    return {fit.family for folder in folders for fit in Journal(folder).fits.values() if fit.model}


def _without(table: PreparedTable, names: Sequence[str]) -> PreparedTable:
    spaces = [space for space in table.problem.spaces if space.family.name not in names]
    fixed = {name: specs for name, specs in table.problem.fixed.items() if name not in names}
    return replace(table, problem=replace(table.problem, spaces=spaces, fixed=fixed))


def _has_family(table: PreparedTable) -> bool:
    return any(space.family.name != TEACHER.name for space in table.problem.spaces)
