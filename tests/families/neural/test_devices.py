import gc

import pytest

from danetune.danet.network import DANet
from danetune.families import find_family
from danetune.families.contract import FitJob
from danetune.metrics import find_metric
from support.tables import mixed_fold


def networks():
    gc.collect()
    return sum(type(thing) is DANet for thing in gc.get_objects())


@pytest.mark.parametrize("ending", [SystemExit, MemoryError])
def test_a_fit_that_is_stopped_or_out_of_memory_frees_its_tensors(tmp_path, ending):
    job, before = FitJob({"depth": 2}, mixed_fold(tmp_path), find_metric("auc")), networks()

    def on_step(_):
        assert networks() == before + 1
        raise ending

    with pytest.raises(ending) as still_held:
        find_family("danet").fit(job, on_step)
    assert still_held.tb is not None
    assert networks() == before
