from dataclasses import replace
from functools import partial

import pytest

from danetune.api.prepare import search_options
from danetune.cluster.monitor import version_differences
from danetune.errors import InputError
from danetune.families import find_family
from danetune.scheduling.config import PolicyConfig
from danetune.scheduling.placement import (
    Capacity,
    Node,
    Request,
    choose_request,
    out_of_memory_request,
)
from danetune.search.spaces import load_space
from danetune.settings import make_settings
from support.tables import mixed_fold

GIB = 2**30
LAPTOP = Capacity((Node("laptop", 2, memory=16 * GIB),))
SERVER = Capacity((Node("server", 32, 2, 16 * GIB, 256 * GIB),))


@pytest.fixture
def request_for(tmp_path):
    small = mixed_fold(tmp_path).info

    def choose(name, capacity, rows=400, need=None, **keys):
        settings = make_settings({"table": "t", "target": "y", **keys})
        table, family = small.model_copy(update={"train_rows": rows}), find_family(name)
        if need is not None:
            family = replace(family, memory=lambda *_: need)
        options = search_options(settings)
        return choose_request(load_space(family, table), table, options, capacity, PolicyConfig())

    return choose


@pytest.mark.parametrize(("need", "share"), [(GIB // 2, 0.25), (GIB, 0.5), (50 * GIB, 1.0)])
def test_a_gpu_share_follows_the_estimate_of_memory(request_for, need, share):
    assert request_for("danet", SERVER, need=need) == Request(share, 1)


@pytest.mark.parametrize(("cpus", "share"), [(16, 0.25), (8, 0.5), (4, 1.0)])
def test_shares_are_large_enough_for_a_nodes_cores_to_reach_all_its_gpus(request_for, cpus, share):
    assert request_for("danet", Capacity((Node("four gpus", cpus, 4),))).gpus == share


def test_boosters_get_a_gpu_only_where_the_table_and_the_build_make_it_pay(request_for):
    assert request_for("xgboost", SERVER).gpus == 0
    assert request_for("xgboost", SERVER, rows=5_000_000).gpus > 0
    cpu_build = Capacity((replace(SERVER.nodes[0], versions={"python": "3.11"}),))
    assert request_for("xgboost", cpu_build, rows=5_000_000).gpus == 0


def test_a_family_without_gpu_support_is_never_given_one(request_for):
    assert request_for("lightgbm", SERVER, rows=5_000_000, gpus_per_trial=0.5).gpus == 0


def test_the_settings_override_for_all_families_or_for_one(request_for):
    assert request_for("danet", SERVER, gpus_per_trial=0, cpus_per_trial=3) == Request(0, 3)
    assert request_for("xgboost", SERVER, gpus_per_trial={"xgboost": 1}).gpus == 1
    assert request_for("danet", SERVER, gpus_per_trial={"xgboost": 1}).gpus == 0.25


def test_threads_grow_with_the_table_the_node_and_the_memory_needed(request_for):
    assert request_for("lightgbm", SERVER).cpus == 1
    assert request_for("lightgbm", SERVER, rows=1_000_000).cpus == 8
    assert request_for("lightgbm", LAPTOP, rows=1_000_000).cpus == 1
    assert request_for("lightgbm", LAPTOP, need=10 * GIB).cpus == 2


def test_what_no_single_node_holds_is_refused(request_for):
    capacity = Capacity((Node("a", 4, 1), Node("b", 4, 1)))
    with pytest.raises(InputError, match="no node can hold: the largest has 4 CPUs and 1 GPUs"):
        request_for("danet", capacity, cpus_per_trial=5)


def test_gpus_that_do_not_work_are_left_alone_or_named_if_asked_for(request_for):
    capacity = Capacity((Node("a", 4, gpu_error="the driver is too old"),))
    assert request_for("danet", capacity) == Request(0, 1)
    with pytest.raises(InputError, match="no node's GPUs can be used: the driver is too old"):
        request_for("danet", capacity, gpus_per_trial=0.5)


def test_only_the_nets_get_an_amd_gpu(request_for):
    amd = Capacity((replace(SERVER.nodes[0], rocm=True),))
    assert request_for("danet", amd).gpus > 0
    assert request_for("xgboost", amd, rows=5_000_000).gpus == 0


def test_workers_that_an_autoscaler_may_add_count(request_for):
    capacity = Capacity((Node("head", 0),), (Node("worker", 8, 2),))
    assert request_for("danet", capacity) == Request(0.25, 1)
    assert capacity.slots(Request(0.25, 1)) == 0


def test_slots_are_bound_by_cpus_and_by_whole_fractions():
    capacity = Capacity((Node("a", 16, 2), Node("b", 3, 2)))
    assert capacity.slots(Request(0.25, 1)) == 8 + 3
    assert capacity.slots(Request(0.4, 1)) == 4 + 3
    assert capacity.slots(Request(0, 4)) == 4


def test_a_larger_share_stops_at_what_a_node_has():
    larger = partial(out_of_memory_request, config=PolicyConfig())
    assert larger(Request(0.25, 1), SERVER) == Request(0.5, 1)
    assert larger(Request(1.0, 1), SERVER) == Request(1.0, 1)
    assert larger(Request(0, 1), LAPTOP) == Request(0, 2)
    assert larger(Request(0, 2), LAPTOP) == Request(0, 2)


def test_differing_versions_are_named_and_build_tags_are_not():
    ours = {"danetune": "1", "torch": "2.13.0+cpu", "numpy": "2.4", "xgboost": "3.2"}
    assert version_differences(ours, {"torch": "2.13.0", "numpy": "2.3"}) == (
        "numpy is 2.3 there and 2.4 here, xgboost is missing there and 3.2 here"
    )
