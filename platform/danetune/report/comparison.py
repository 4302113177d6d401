"""Mean and standard deviation of test scores over seeds, by method and table (paper, Table 2)."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from danetune.report.sheets import Cell, Sheet, shown
from danetune.report.summary import Section
from danetune.runs.journal import Journal
from danetune.selection.methods import Method, method_name, methods_of
from danetune.selection.ranks import ranks
from danetune.tables.wording import counted, listed


class Comparison:
    def __init__(self, journals: Sequence[Journal]) -> None:
        self._tables = {journal.table.name: (journal, methods_of(journal)) for journal in journals}
        self._seeds = journals[0].info.settings.seeds
        names = {method_name(fit) for journal in journals for fit in journal.fits.values()}
        self._ranks = self._mean_ranks(sorted(names))
        self._names = sorted(names, key=lambda name: (self._ranks.get(name, math.inf), name))

    def sheet(self) -> Sheet:
        """For programs: each figure in a column of its own."""
        figures = ("mean", "deviation", "seeds")
        rows = []
        for name in self._names:
            rows.append(row := self._heading(name))
            for table, method in self._results(name):
                values = method.mean, method.deviation, len(method.tests)
                row |= {f"{f}_{table}": value for f, value in zip(figures, values, strict=True)}
        columns = [f"{figure}_{table}" for table in self._tables for figure in figures]
        return Sheet(["method", "mean_rank", *columns], rows)

    def section(self) -> Section:
        """For people."""
        titles = {
            name: f"{name} ({journal.metric.name})" for name, (journal, _) in self._tables.items()
        }
        rows = [
            self._heading(name)
            | {titles[table]: _with_deviation(method) for table, method in self._results(name)}
            for name in self._names
        ]
        sentences = [
            "Each cell is the mean ± standard deviation of the test score over "
            f"{counted(self._seeds, 'seed')}. Configurations were chosen on the validation rows.",
            "Ranks are averaged over the tables. Only methods with a score on every table are "
            "ranked.",
            *self._incomplete_results(),
        ]
        sheet = Sheet(["method", "mean_rank", *titles.values()], rows)
        return Section("Comparison of methods", sheet, sentences)

    def _heading(self, name: str) -> dict[str, Cell]:
        return {"method": name, "mean_rank": self._ranks.get(name)}

    def _results(self, name: str) -> list[tuple[str, Method]]:
        return [
            (table, methods[name])
            for table, (_, methods) in self._tables.items()
            if name in methods
        ]

    def _mean_ranks(self, names: Sequence[str]) -> dict[str, float]:
        losses = {
            name: [
                self._tables[table][0].metric.loss(method.mean)
                for table, method in self._results(name)
                if method.mean is not None
            ]
            for name in names
        }
        complete = {
            name: values for name, values in losses.items() if len(values) == len(self._tables)
        }
        ranked = ranks(np.array(list(complete.values())))
        return {name: float(values.mean()) for name, values in zip(complete, ranked, strict=True)}

    def _incomplete_results(self) -> Iterator[str]:
        for table, (_, methods) in self._tables.items():
            for name, method in methods.items():
                causes = dict.fromkeys(fit.cause for fit in method.fits if fit.cause)
                if causes or len(method.tests) < self._seeds:
                    why = f" Fits ended early because of: {listed(causes, 3)}." if causes else ""
                    yield f"{name} has {counted(len(method.tests), 'test score')} on {table}.{why}"


def _with_deviation(method: Method) -> str:
    spread = "" if method.deviation is None else f" ± {method.deviation:.2g}"
    return shown(method.mean) + spread
