"""In a worker: which device a fit uses, and which GPUs its process can see."""

import os
from functools import cache

import ray

from danetune.families.probe import ALL_GPUS, Probe

# Tests set this on nodes whose GPUs are only logical Ray resources. Their fits run on the CPU.
SIMULATED = "DANETUNE_SIMULATED_GPUS"
# Ray sets the first for an AMD GPU, and the second for an NVIDIA one.
_VISIBLE = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


def claim_device(*, checked: bool) -> tuple[str, str]:
    """The device's name within this process, and its name on the node, for the records.

    Call before any library uses CUDA, which reads the environment only once. An actor is reused
    only for the same request, so one that has hidden the GPUs never needs them.

    `checked` says that the node's GPUs are known to work. A fit that was queued for a new node
    starts there before the driver knows, so it checks for itself.
    """
    gpu_ids = ray.get_gpu_ids()
    if gpu_ids and os.environ.get(SIMULATED):
        return "cpu", f"cuda:{gpu_ids[0]} (simulated)"
    if not (gpu_ids and (checked or _visible_gpus_work())):
        # Ray leaves them visible, and XGBoost would take 400 MiB of the first, even on a CPU.
        os.environ.update(dict.fromkeys(_VISIBLE, ""))
        return "cpu", "cpu"
    gpu = str(gpu_ids[0])
    lists = (os.environ.get(name, "").split(",") for name in _VISIBLE)
    index = next((visible.index(gpu) for visible in lists if gpu in visible), gpu)
    return f"cuda:{index}", f"cuda:{gpu}"


@cache
def _visible_gpus_work() -> bool:
    with Probe(gpus=ALL_GPUS) as probe:
        return bool(probe.findings().gpus)
