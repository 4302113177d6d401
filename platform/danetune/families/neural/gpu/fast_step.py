"""A fit's step as a CUDA graph, with the plain step to fall back on."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor

from danetune.danet.gpu import using_kernels
from danetune.families.contract import TrainingPath
from danetune.families.neural.batches import Batch
from danetune.families.neural.devices import matmul_precision
from danetune.families.neural.gpu import cuda_graph
from danetune.families.neural.gpu.comparison import DifferenceError, compare, undone
from danetune.families.neural.step import PLAIN, TrainingStep

GRAPH = "CUDA graph"
COMPARED_STEPS = 3
_Step = Callable[[Batch, float], None]


class _UnusableError(Exception):
    """Says why the fast path cannot be used."""


@contextmanager
def _failing_as(cause: str) -> Iterator[None]:
    """Triton and CUDA raise errors of every kind."""
    try:
        yield
    except Exception as error:
        # Its frames hold the failed step's tensors and autograd nodes.
        traceback.clear_frames(error.__traceback__)
        detail = next(iter(str(error).strip().splitlines()), "")[:200].rstrip(".")
        raise _UnusableError(f"{cause} ({type(error).__name__}: {detail})") from None


def _replay(
    graph: Callable[[], None], held: Batch, held_rate: Tensor, batch: Batch, rate: float
) -> None:
    torch._foreach_copy_(held.tensors, batch.tensors)
    held_rate.fill_(rate)
    graph()


def _captured(plain: TrainingStep, batch: Batch, precision: str) -> _Step:
    """The step for batches of this size. It reads its batch and its rate from fixed addresses."""
    held = Batch(*(tensor.clone(memory_format=torch.contiguous_format) for tensor in batch.tensors))
    rate = batch.x.new_zeros(())
    work = partial(plain, held, rate)
    with undone(plain), using_kernels(), matmul_precision(precision), cuda_graph.side_stream():
        with _failing_as("the Triton kernels could not be compiled"):
            work()
        with _failing_as("the step could not be captured as a CUDA graph"):
            return partial(_replay, cuda_graph.Graph(work), held, rate)


class FastStep:
    """It is first compared with the plain step on `samples`, in float32. Training then uses TF32.

    Any failure leaves the state as it was, and the fit goes on with the plain step.
    """

    def __init__(self, plain: TrainingStep, samples: Sequence[Batch], peak_rate: float) -> None:
        self.path, self._plain = TrainingPath(GRAPH), plain
        self._graphs: dict[int, _Step] = {}
        samples = [batch for batch in samples if len(batch.x) == len(samples[0].x)]
        with self._or_plain():
            compare(plain, _captured(plain, samples[0], "ieee"), samples, peak_rate)
        self._prepare(samples[0])

    def __call__(self, batch: Batch, rate: float) -> None:
        self._prepare(batch)
        self._graphs.get(len(batch.x), self._plain)(batch, rate)

    def _prepare(self, batch: Batch) -> None:
        """An epoch's last batch may have a size of its own."""
        if len(batch.x) not in self._graphs and not self.path.fallback:
            with self._or_plain():
                self._graphs[len(batch.x)] = _captured(self._plain, batch, "tf32")

    @contextmanager
    def _or_plain(self) -> Iterator[None]:
        try:
            yield
        except _UnusableError as error:
            self._fall_back(str(error))
        except DifferenceError as error:
            self._fall_back(f"the fast step differed from the plain one (in the {error})")

    def _fall_back(self, cause: str) -> None:
        self.path = TrainingPath(PLAIN, cause)
        self.close()

    def close(self) -> None:
        self._graphs.clear()
