import os

import pytest

from faults import fault_run


@pytest.mark.ray
def test_no_kill_loses_or_repeats_an_ended_trial(tmp_path, toys):
    """`make test-faults` asks for many more kills."""
    kills, trials, from_checkpoints = fault_run(tmp_path, int(os.environ.get("KILLS", 4)), seed=0)
    print(f"{dict(kills)}: {trials} trials, {from_checkpoints} attempts went on from a checkpoint")
    assert set(kills) == {"driver", "worker", "node", "write"}
    assert from_checkpoints > 0
