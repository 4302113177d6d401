"""Kill the driver, workers and nodes of one run at random, and check the folder after each."""

import os
import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, suppress

import danetune
from danetune.runs.journal import Journal
from danetune.storage import Folder
from support.commands import (
    WITH_TOYS,
    diary_of,
    finish,
    rows_of,
    start,
    status_of,
    toy_flags,
    wait_until,
    write_line,
)
from support.simulated_cluster import simulated_cluster

WRITES = [
    r"\.end\.json",
    r"models/best/manifest",
    r"\.start\.json",
    r"store/.*/slope",
    r"store/.*/place",
    r"store/.*/predictions",
    r"models/toy/encoder",
    r"run\.json",
    r"held_out",
    r"trials\.csv",
    r"leaderboard\.csv",
    r"leaderboard\.md",
    r"scored\.parquet",
]


def choose_kills(count, rng):
    """Every kind in turn, so that a short run has each and a long one has every write."""
    writes = iter(WRITES * count)
    kinds = ["driver", "worker", "write", "node", "write"]
    kills = [next(writes) if kind == "write" else kind for kind in (kinds * count)[:count]]
    rng.shuffle(kills)
    return kills


class FaultRun:
    def __init__(self, folder, cluster, rng):
        self.cluster, self.rng = cluster, rng
        self.out, self.diary = folder / "run", folder / "diary"
        self.table = write_line(folder / "line.csv")
        self.ended = {}
        self._driver, self._stack = None, ExitStack()
        cluster.add(0)
        self.nodes = [cluster.add(1), cluster.add(1)]

    def command(self, trials):
        flags = toy_flags(self.table, self.out, sleep=0.25, diary=self.diary)
        return [
            *WITH_TOYS,
            *flags,
            "--trials",
            trials,
            "--resume",
            "--address",
            self.cluster.address,
        ]

    def restart(self, trials=10_000, **variables):
        self._stack.close()
        environment = self.cluster.environment | variables
        self._driver = self._stack.enter_context(start(self.command(trials), environment))
        return self._driver

    def at_a_random_moment(self):
        """Returns the fit that started last."""
        if self._driver is None or self._driver.poll() is not None:
            self.restart()
        seen = len(diary_of(self.diary, "start"))
        wait_until(lambda: len(diary_of(self.diary, "start")) > seen, self._driver)
        time.sleep(self.rng.uniform(0, 3))
        return diary_of(self.diary, "start")[-1]

    def kill(self, what):
        latest = self.at_a_random_moment()
        if what == "worker":
            with suppress(ProcessLookupError):
                os.kill(latest["pid"], signal.SIGKILL)
        elif what == "node":
            self.cluster.kill(self.nodes.pop(self.rng.randrange(2)))
            self.nodes.append(late := self.cluster.add(1))
            wait_until(lambda: late in {fit.node for fit in self.check().values()}, self._driver)
        else:
            self._driver.kill()
            finish(self._driver, -signal.SIGKILL)
            if what != "driver":
                self.check()
                finish(self.restart(DIE_WRITING=what), -signal.SIGKILL)
        if self._driver.poll() is not None or what in ("worker", "node"):
            self.check()

    def check(self):
        """The folder opens, its best model predicts, and every ended trial is as it was."""
        fits = Journal(Folder.at(self.out)).fits
        now = {number: fit for number, fit in fits.items() if fit.ended}
        assert {number: now.get(number) for number, _ in self.ended.items()} == {
            number: fit for number, (fit, _) in self.ended.items()
        }
        for number in now.keys() - self.ended.keys():
            self.ended[number] = (now[number], time.time())
        if any(fit.model for fit in fits.values()):
            assert len(danetune.load(self.out / "models/best").predict(self.table)) == 200
        return fits

    def complete(self):
        """Let the run finish, and return how many fits went on from a checkpoint."""
        self.at_a_random_moment()
        self._driver.terminate()
        finish(self._driver)
        assert status_of(self.out) == "stopped"
        trials = len(self.check()) + 2
        finish(self.restart(trials))
        self._stack.close()
        self.check()
        rows = rows_of(self.out / "trials.csv")
        assert [int(row["trial"]) for row in rows] == list(range(trials))
        assert "failed" not in {row["status"] for row in rows}
        assert len({row["quality"] for row in rows}) == trials
        assert status_of(self.out) == "finished"
        assert len(list((self.out / "store").iterdir())) == 3
        starts = diary_of(self.diary, "start")
        ended_at = {fit.seed: at for fit, at in self.ended.values()}
        assert not [entry for entry in starts if entry["at"] > ended_at[entry["seed"]]], "repeated"
        return trials, sum(entry["work"] > 0 for entry in starts)


def fault_run(folder, count, seed):
    rng = random.Random(seed)
    kills = choose_kills(count, rng)
    with simulated_cluster() as cluster:
        run = FaultRun(folder, cluster, rng)
        for what in kills:
            run.kill(what)
        return Counter(what if what not in WRITES else "write" for what in kills), *run.complete()
