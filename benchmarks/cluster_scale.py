"""How busy a simulated cluster is kept, and what a trial costs the driver.

`slots`: 4 nodes with 2 simulated GPUs each run fits that only sleep for 5 s. The last node joins
in mid-run. `driver`: real TPE over DANet's own space, with fits that take no time.
"""

import argparse
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.commands import (
    WITH_TOYS,
    diary_of,
    finish,
    rows_of,
    start,
    toy_flags,
    wait_until,
    write_line,
)
from support.simulated_cluster import simulated_cluster

SLEEP = 5.0


def slots(folder: Path, share: float, seconds: float) -> None:
    diary, out, each = folder / "diary", folder / "run", round(2 / share)
    flags = toy_flags(write_line(folder / "line.csv"), out, units=1, sleep=SLEEP, diary=diary)
    with simulated_cluster() as cluster:
        for _ in range(3):
            cluster.add(each, gpus=2)
        flags += ["--trials", 10**6, "--gpus-per-trial", share, "--address", cluster.address]
        with start([*WITH_TOYS, *flags], cluster.environment) as process:

            def workers() -> int:
                return len({entry["pid"] for entry in diary_of(diary)})

            launched = time.time()
            wait_until(lambda: workers() >= 3 * each, process)
            print(f"{3 * each} slots were at work {time.time() - launched:.0f} s after the command")
            late, joined = cluster.add(each, gpus=2), time.time()
            wait_until(lambda: workers() >= 4 * each, process)
            began = time.time()
            time.sleep(seconds + SLEEP + 1)
            process.terminate()
            finish(process)
    starts = [entry["at"] for entry in diary_of(diary, "start")]
    busy = sum(max(min(at + SLEEP, began + seconds) - max(at, began), 0) for at in starts)
    on_late = sum(row["node"] == late for row in rows_of(out / "trials.csv"))
    print(f"the late node was full after {began - joined:.0f} s, and ended {on_late} trials")
    print(f"{4 * each} slots slept {busy / (4 * each * seconds):.1%} of the next {seconds:.0f} s")


def driver(folder: Path, trials: int) -> None:
    spaces, out, table = folder / "spaces", folder / "run", write_line(folder / "line.csv")
    spaces.mkdir()
    shutil.copy(Path(__file__).parents[1] / "search_spaces/danet.yaml", spaces / "widetoy.yaml")
    flags = [*toy_flags(table, out, "widetoy"), "--search-spaces", spaces, "--trials", trials + 10]
    with simulated_cluster() as cluster:
        cluster.add(1)
        with start([*WITH_TOYS, *flags, "--address", cluster.address], cluster.environment) as run:

            def cpu_at(number: int) -> float:
                wait_until((out / f"records/{number:06}.end.json").exists, run)
                return sum(psutil.Process(run.pid).cpu_times()[:2])

            for last in range(200, trials + 1, 200):
                before = cpu_at(last - 150)
                print(
                    f"to trial {last}: {(cpu_at(last) - before) / 150 * 1e3:.0f} ms of CPU a trial"
                )
            finish(run)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["slots", "driver"])
    parser.add_argument("--gpus-per-trial", type=float, default=1.0)
    parser.add_argument("--seconds", type=float, default=40.0)
    parser.add_argument("--trials", type=int, default=2000)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        if arguments.what == "slots":
            slots(Path(folder), arguments.gpus_per_trial, arguments.seconds)
        else:
            driver(Path(folder), arguments.trials)


if __name__ == "__main__":
    main()
