"""Simulated runs of a made-up regression, whose families differ in error and in speed."""

from dataclasses import replace

import numpy as np

from danetune.api.prepare import search_options
from danetune.families import find_family
from danetune.runs.bounds import Bounds
from danetune.scheduling.config import PolicyConfig
from danetune.scheduling.placement import Node
from danetune.scheduling.simulator.engine import Simulator
from danetune.scheduling.simulator.nodes import SimulatedNode
from danetune.scheduling.simulator.scaling import ScalingLaw
from danetune.scheduling.simulator.workload import ROWS, Assumptions, Profile, Workload
from danetune.selection.shipping import Shipping
from danetune.settings import make_settings
from support.scheduling import made_info, made_problem

# Each family's error, and so its worth to the ensemble.
ERRORS = {"danet": 1.2, "lightgbm": 1.0, "xgboost": 9.0}
NO_OVERHEAD = Assumptions(worker_start_seconds=0, torch_import_seconds=0, driver_seconds=0)


def node(cpus, gpus=0, name="node", **times):
    return SimulatedNode(Node(name, cpus, gpus), **times)


def simulated(
    budget,
    nodes=None,
    *,
    table=None,
    tables=1,
    seconds_a_row=3e-4,
    errors=ERRORS,
    rates=None,
    teacher_only=(),
    law=None,
    assumptions=NO_OVERHEAD,
    **keys,
):
    """`table` changes the table's description, `rates` the rows that a family predicts a second,
    and `keys` the settings. The default cluster is two cores.
    """
    settings = make_settings({"table": "t", "target": "y", "families": list(errors)} | keys)
    info = made_info(**{"train_rows": 4000, "valid_rows": 1000, "folds": 5} | (table or {}))
    problem = made_problem(settings, info, list(map(find_family, errors)))
    profiles = [
        Profile(
            family=(name := space.family.name),
            kind="trial",
            params=space.portfolio[0],
            rows=info.train_rows,
            setup_seconds=0.0,
            train_seconds=seconds_a_row * info.train_rows,
            work=900,
            best_share=1.0,
            shares=(0.0, 1.0),
            errors=(1.5 * errors[name], errors[name]),
            row_errors=np.random.default_rng(place).normal(size=ROWS),
            rows_per_second=(rates or {}).get(name, 1.0),
            law=law or ScalingLaw(),
        )
        for place, space in enumerate(problem.spaces)
    ]
    workloads = [Workload(problem, profiles, assumptions)] * tables
    shipping = Shipping(frozenset(teacher_only), bounds=Bounds.of(settings))
    options = replace(search_options(settings), shipping=shipping)
    nodes = nodes or [node(2)]
    return Simulator(workloads, nodes, budget, options, PolicyConfig(), assumptions).run()


def of(fits, kind, family=None):
    return [fit for fit in fits if fit.kind == kind and family in (None, fit.family)]
