"""Limit torch to the device, the threads and the memory that a fit was given."""

import gc
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from danetune.families.contract import CONTEXT_BYTES, FitJob

_CPU_WINDOW_BYTES = 192 * 2**20
_GPU_WINDOW_SHARE = 0.3


def wants_graph(device: str) -> bool:
    """Whether a step there spends its time on launches, unless it is captured as a graph."""
    return torch.device(device).type == "cuda"


class PeakGpuMemory:
    """What is allocated from now on, at its most. It is 0 for a CPU."""

    def __init__(self, device: str) -> None:
        self._on_gpu, self._before = device != "cpu", 0
        if self._on_gpu:
            torch.cuda.reset_peak_memory_stats()
            self._before = torch.cuda.memory_allocated()

    @property
    def bytes(self) -> int:
        return torch.cuda.max_memory_allocated() - self._before if self._on_gpu else 0


@contextmanager
def matmul_precision(precision: str) -> Iterator[None]:
    """That of float32 products on a GPU: "ieee", or "tf32", which has 10 bits of mantissa."""
    settings = torch.backends.cuda.matmul
    before, settings.fp32_precision = settings.fp32_precision, precision
    try:
        yield
    finally:
        settings.fp32_precision = before


@contextmanager
def resource_limits(job: FitJob) -> Iterator[int]:
    """Yields the memory window: the bytes of training rows that the device may hold at once."""
    device, threads = torch.device(job.device), torch.get_num_threads()
    window, gpus = _CPU_WINDOW_BYTES, []
    if device.type == "cuda":
        if (device.index or 0) >= torch.cuda.device_count():
            raise RuntimeError(
                f"The fit was given the GPU {job.device}, which torch {torch.__version__} cannot "
                "use. Install a CUDA build, or train on the CPU: --gpus-per-trial 0, or an "
                "estimator's device='cpu'."
            )
        if device.index is None:
            device = torch.device("cuda", torch.cuda.current_device())
        # Ray packs fractions of a GPU, but enforces none.
        memory = torch.cuda.get_device_properties(device).total_memory
        own = max(job.gpu_share * memory - CONTEXT_BYTES, 0)
        torch.cuda.set_per_process_memory_fraction(own / memory, device)
        window, gpus = int(_GPU_WINDOW_SHARE * own), [device]
    torch.set_num_threads(job.threads)
    # Masks and moments decay toward zero, and denormal numbers slow a CPU many times over.
    torch.set_flush_denormal(True)
    try:
        with (
            torch.cuda.device(device) if gpus else nullcontext(),
            # Whatever the caller has set, validation must agree with the exported model.
            matmul_precision("ieee"),
            torch.random.fork_rng(devices=gpus),
        ):
            torch.manual_seed(job.seed)
            yield window
    except BaseException as error:
        # Its frames hold the fit's tensors, whose memory the GPU's other fits may need.
        traceback.clear_frames(error.__traceback__)
        raise
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
        if gpus:
            torch.cuda.set_per_process_memory_fraction(1.0, device)
            gc.collect()
            torch.cuda.empty_cache()
