"""Simulate a run on any cluster, with the costs and learning curves of recorded runs.

The first RUN gives the table and the settings. With --against, it is instead that real run which is
simulated, on its own budget, and compared with the mean of several seeds.

    python benchmarks/simulate.py runs/churn --budget 2h --nodes 8x64:8
    python benchmarks/simulate.py runs/churn --budget 10m --nodes 16 16:1@60-300
    python benchmarks/simulate.py runs/churn --against runs/churn-5m --nodes 2
"""

import argparse
import gc
import math
import re
import time
from collections.abc import Iterator
from dataclasses import replace

from pydantic import TypeAdapter

from danetune.api.family_choice import choose_families
from danetune.api.prepare import make_problem, search_options
from danetune.errors import InputError
from danetune.families import find_family
from danetune.runs.journal import Journal
from danetune.scheduling.config import PolicyConfig, Speeds
from danetune.scheduling.placement import Node
from danetune.scheduling.simulator.engine import Simulator
from danetune.scheduling.simulator.nodes import SimulatedNode
from danetune.scheduling.simulator.usage import KINDS, Simulation, time_shares
from danetune.scheduling.simulator.workload import Assumptions, Workload
from danetune.selection.bags import find_bags, model_of
from danetune.settings.values import Seconds
from danetune.storage import Folder

NODES = "[COUNTx]CPUS[:GPUS][@JOINS[-DIES]]"
SEEDS = 20


def nodes_of(groups: list[str], gpu_gb: float) -> Iterator[SimulatedNode]:
    for group in groups:
        if not (match := re.fullmatch(r"(?:(\d+)x)?(\d+)(?::(\d+))?(?:@(\d+)(?:-(\d+))?)?", group)):
            raise InputError(f"Write nodes as {NODES}, not {group}.")
        count, cpus, gpus, joins, dies = match.groups()
        for number in range(int(count or 1)):
            node = Node(f"{group}/{number}", int(cpus), int(gpus or 0), round(gpu_gb * 1e9))
            yield SimulatedNode(node, float(joins or 0), float(dies or "inf"))


def fit_seconds(run: Journal, assumptions: Assumptions) -> float:
    """The time that a real run had for fits, from the start of its first worker."""
    times = [(fit.started, fit.started + fit.seconds) for fit in run.fits.values() if fit.started]
    span = max(end for _, end in times) - min(start for start, _ in times)
    return span + assumptions.worker_start_seconds


def delivered_error(simulation: Simulation, run: Journal) -> float:
    """Without the luck of its validation score, which a simulated `test` leaves out."""
    bags = find_bags(simulation.fits[0], run.metric, run.table)
    bag = next((bag for bag in bags if find_family(bag.base.family).primary), None)
    score = model_of(bag.refit or bag.base).test if bag else None
    return math.nan if score is None else run.metric.error(score)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runs", nargs="+", metavar="RUN", help="finished runs of one table each")
    parser.add_argument("--nodes", nargs="+", required=True, metavar=NODES, help="times in seconds")
    limit = parser.add_mutually_exclusive_group(required=True)
    limit.add_argument("--budget", type=TypeAdapter(Seconds).validate_python, help="for fits")
    limit.add_argument("--against", metavar="RUN")
    parser.add_argument("--gpu-speedup", type=float, default=Speeds.gpu_speedup)
    parser.add_argument("--gpu-memory", type=float, default=40, help="of each GPU, in GB")
    given = parser.parse_args()
    assumptions = Assumptions(Speeds(gpu_speedup=given.gpu_speedup))
    recorded = [Journal(Folder.at(run)) for run in given.runs]
    run = Journal(Folder.at(given.against)) if given.against else recorded[0]
    settings, task = run.info.settings, run.table.target.task
    families = [family for family in choose_families(settings) if task in family.tasks]
    problem = make_problem(
        settings.tables[0], settings, families, run.table, run.held_out, run.metric
    )
    # A long run keeps millions of objects, and scanning them finds no garbage.
    gc.disable()
    workload = Workload.recorded(problem, recorded, assumptions)
    nodes = list(nodes_of(given.nodes, given.gpu_memory))
    budget = given.budget or fit_seconds(run, assumptions)

    def simulate(seed: int) -> Simulation:
        options = replace(search_options(settings), seed=seed)
        return Simulator([workload], nodes, budget, options, PolicyConfig(), assumptions).run()

    print(f"Fitted to the recorded DANets: {workload.laws.get('danet')}")
    began = time.monotonic()
    print(simulation := simulate(settings.seed))
    print(f"The delivered DANet's simulated error is {delivered_error(simulation, run):.4g}.")
    print(f"The simulation took {time.monotonic() - began:.1f} s.")
    if given.against:
        # In a short run, one fit more or less moves a share by ten points.
        simulated = [fit for seed in range(SEEDS) for fit in simulate(seed).fits[0]]
        print(f"\n{'share of time':20}", *(f"{kind:>8}" for kind in KINDS))
        for name, fits in (("real", run.fits.values()), (f"simulated, {SEEDS} seeds", simulated)):
            print(f"{name:20}", *(f"{share:8.0%}" for share in time_shares(fits).values()))


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        raise SystemExit(str(error)) from error
