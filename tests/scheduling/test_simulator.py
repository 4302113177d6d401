"""The simulator itself: its nodes, its accounts, its stand-in for ASHA, and recorded workloads."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from danetune.cluster.asha import AshaPruner
from danetune.metrics import find_metric
from danetune.runs.records import Fit
from danetune.scheduling.config import PolicyConfig
from danetune.scheduling.placement import Node, Request
from danetune.scheduling.simulator.nodes import LiveNode
from danetune.scheduling.simulator.scaling import Observation, ScalingLaw
from danetune.scheduling.simulator.search import Asha
from danetune.scheduling.simulator.workload import Assumptions, Workload
from support.commands import REPOSITORY
from support.runs import mixed_frame
from support.scheduled_runs import scheduled_run
from support.scheduling import made_problem
from support.simulations import NO_OVERHEAD, node, of, simulated


def test_it_repeats_exactly():
    assert simulated(30).fits == simulated(30).fits != simulated(30, seed=1).fits


def test_the_accounts_add_up_and_name_the_start_up():
    simulation = simulated(40, [node(4, 1)], assumptions=Assumptions())
    (fits,) = simulation.fits
    for resource, offered in (("cpus", 4 * 40), ("gpus", 40)):
        usage = simulation.usage(resource)
        held = sum(getattr(fit, resource) * fit.seconds for fit in fits)
        assert simulation.busy(resource) == pytest.approx(held / offered, abs=0.01)
        assert usage["start-up"] > 2 / 40 / 4
        assert usage["idle"] >= 0
    assert "GPUs: " in str(simulation)


def test_a_node_that_joins_is_used_and_the_first_gpu_too():
    (fits,) = simulated(60, [node(1), node(8, 1, "late", joins_at=20)]).fits
    late = [fit for fit in fits if fit.node == "late"]
    assert min(fit.started for fit in late) == 20
    assert {(fit.family, fit.gpus) for fit in late if fit.gpus} == {("danet", 0.25), ("danet", 1)}


def test_a_dead_nodes_fits_go_on_elsewhere_from_their_checkpoints():
    nodes = [node(2, name="dies", dies_at=50), node(2, name="spare", joins_at=50)]
    keys = {"seconds_a_row": 0.025, "trials": 2, "refine": False, "errors": {"lightgbm": 1}}
    whole, broken = (simulated(None, cluster, asha=False, **keys) for cluster in ([node(2)], nodes))
    assert [(fit.status, fit.node) for fit in broken.fits[0]] == [("complete", "spare")] * 2
    # The last checkpoint was at 40 s.
    assert broken.seconds == pytest.approx(whole.seconds + 10, abs=0.2)
    assert broken.usage("cpus")["lost"] == pytest.approx(10 / broken.seconds)


def test_fractions_are_packed_and_a_freed_worker_is_reused():
    live = LiveNode(Node("node", 6, 2))
    workers = [live.acquire(Request(0.25, 1)) for _ in range(5)]
    assert [worker.gpus for worker in workers] == [(0,)] * 4 + [(1,)]
    assert live.acquire(Request(1, 1)) is live.acquire(Request(0, 2)) is None
    live.release(workers[0])
    assert live.acquire(Request(0.25, 1)) is workers[0]


def test_its_asha_agrees_with_tunes():
    ours, tunes, verdicts = Asha(), AshaPruner(), Counter()
    for number, loss in enumerate(np.random.default_rng(0).normal(size=200)):
        fit = Fit(number=number, family="toy", params={}, seed=0, rungs=(loss,))
        verdicts[ours.passes("toy", 1, loss), tunes.passes(0, fit, find_metric("rmse"))] += 1
    assert verdicts.keys() == {(True, True), (False, False)}


def test_asha_stops_most_simulated_trials_but_none_sooner_than_the_driver_could_replace_it():
    trials = of(simulated(200, [node(4)], seconds_a_row=1e-3).fits[0], "search")
    assert 0.4 < np.mean([fit.cause == "asha" for fit in trials]) < 0.95
    busy = [fit for fit in trials if fit.cause == "asha" and 10 < fit.started < 190]
    assert min(fit.seconds for fit in busy) >= 4 * PolicyConfig.start_seconds


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return scheduled_run(tmp_path_factory.mktemp("recorded"), mixed_frame()).journal


def test_a_recorded_fit_is_simulated_with_its_own_seconds_and_score(recorded):
    exact = Assumptions(**vars(NO_OVERHEAD) | {"seconds_noise": 0, "error_noise": 0})
    problem = made_problem(recorded.info.settings, recorded.table, metric="auc")
    workload = Workload.recorded(problem, [recorded], exact)
    for fit in (fit for fit in recorded.fits.values() if fit.competes):
        profile = workload.profile(fit, recorded.fits)
        assert profile.work == fit.curve[-1].work
        assert profile.setup_seconds + profile.train_seconds == pytest.approx(fit.seconds, rel=0.2)
        assert profile.error(1) == pytest.approx(1 - max(point.score for point in fit.curve))


def test_the_command_simulates_a_recorded_run_on_a_cluster(recorded):
    run, script = recorded.folder.path, REPOSITORY / "benchmarks/simulate.py"
    command = [sys.executable, script, run, "--nodes", "2x4:1", "4@5-9", "--against", run]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    starts = {line.split()[0] for line in printed.splitlines() if line}
    assert {"CPUs:", "GPUs:", "real", "simulated,"} <= starts


def test_a_scaling_law_is_recovered_from_noisy_fits_with_a_poor_one_among_them():
    true, rng = ScalingLaw(0.4, 0.7, 0.3, 1e-3), np.random.default_rng(0)
    seen = [
        Observation(rows, effort, (teachers or rows**-0.4) * (1 + true.excess(effort)), teachers)
        for rows, teachers in [(10**4, None), (10**5, None), (10**6, None), (10**6, 0.01)]
        for effort in np.geomspace(1e-4, 1e-2, 7)
    ]
    seen = [one._replace(error=one.error * rng.lognormal(0, 0.01)) for one in seen]
    fitted = ScalingLaw.fitted([*seen, seen[3]._replace(error=2 * seen[3].error)])
    assert fitted == pytest.approx(true, rel=0.2)


def test_one_fit_leaves_the_laws_prior_as_it_is():
    fitted = ScalingLaw.fitted([Observation(1000, 1e-3, 0.5, None)])
    assert fitted[:3] == pytest.approx(ScalingLaw()[:3])
