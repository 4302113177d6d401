"""The training loop of every net. A family supplies its network and its export."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from danetune.danet import kernels
from danetune.families.best_step import MIN_BATCHES, ScoredStep, improvement
from danetune.families.contract import DivergedError, FitJob, Fitted, OnStep, Step, TrainingPath
from danetune.families.neural.batches import Batch, Batches, batch_ends
from danetune.families.neural.checkpoints import Best, load_state, save_state
from danetune.families.neural.devices import PeakGpuMemory, resource_limits, wants_graph
from danetune.families.neural.distillation import DistillationBatches
from danetune.families.neural.embeddings import Embeddings
from danetune.families.neural.gpu.fast_step import COMPARED_STEPS, FastStep
from danetune.families.neural.losses import row_losses
from danetune.families.neural.muon import Matrices
from danetune.families.neural.optimisers import Optimiser, rate_factor
from danetune.families.neural.outputs import predictions
from danetune.families.neural.params import NetParams
from danetune.families.neural.step import PLAIN, TrainingStep
from danetune.families.step_schedule import StepSchedule
from danetune.features.encoder import Encoder
from danetune.features.fold import Encoded

Network = TypeVar("Network", bound=nn.Module)
_MIN_STEPS, _MAX_STEPS = 9, 500
_VALIDATION_BATCH_ROWS = {"cpu": 1024, "cuda": 8192}
_INIT_ROWS = 2048
_SAMPLE_ROWS, _SAMPLE_CELLS = 32_768, 4_000_000


@dataclass(frozen=True)
class Net(Generic[Network]):
    """What a family supplies to the trainer.

    build: takes the numbers of inputs and outputs.
    export: takes the best network, the encoder that feeds it, and its validation predictions.
    rates: learning-rate multipliers, for the parameters that have one.
    passes: splits a batch of the given size into micro-batches for a CPU.
    matrices: the weights of hidden layers, which Muon can update.
    mark_learned: tells a network which inputs need a gradient, so that it can skip the others'.
    start: initialises a new network from a sample of training rows, [rows, inputs].
    learn: the forward pass of training. It returns outputs of [rows, outputs], or of [rows,
        outputs, heads] for heads that each have their own loss, and an optional penalty to add to
        the mean loss. On a GPU it must read no value on the host.
    cpu_path: how it is trained on a CPU.
    """

    build: Callable[[int, int], Network]
    export: Callable[[Network, Encoder, np.ndarray], Fitted]
    rates: Callable[[Network], Mapping[nn.Parameter, float]]
    ghost_batch: int
    passes: Callable[[int], list[slice]]
    matrices: Callable[[Network], Mapping[nn.Parameter, Matrices]] = lambda _: {}
    mark_learned: Callable[[Network, np.ndarray], None] = lambda _, __: None
    start: Callable[[Network, Tensor], None] | None = None
    learn: Callable[[Network, Tensor], tuple[Tensor, Tensor | None]] = lambda net, x: (net(x), None)
    cpu_path: Callable[[], TrainingPath] = lambda: TrainingPath(PLAIN)


def train(job: FitJob, on_step: OnStep, params: NetParams, net: Net[Network]) -> None:
    with resource_limits(job) as window_bytes:
        training = _Training(job, params, net, window_bytes)
        try:
            training.run(on_step)
        finally:
            # A caller may keep a step, and with it the graphs and their memory.
            training.close()
            del training


def _evenly_spaced_rows(encoded: Encoded) -> np.ndarray:
    rows, width = encoded.train.shape
    count = min(rows, _SAMPLE_ROWS, _SAMPLE_CELLS // width + 1)
    return encoded.read(np.arange(count) * rows // count)


def _batch_stream(
    job: FitJob, params: NetParams, encoded: Encoded, ghost_batch: int, window_bytes: int
) -> tuple[Callable[[int], Iterator[Batch]], int]:
    """A function that yields batches from a given index, and the number of batches per epoch."""
    rows = len(encoded.train)
    if job.teacher is None:
        ends = batch_ends(rows, params.batch_rows(rows), ghost_batch)
        return Batches(encoded, ends, job.seed, job.device, window_bytes).starting_at, len(ends)
    size = batch_ends(params.batch_size, params.batch_size, ghost_batch)[0]
    batches = DistillationBatches(
        job, job.teacher, encoded, params.model_copy(update={"batch_size": size}), window_bytes
    )
    return batches.starting_at, batches.epoch_batches


class _Training(Generic[Network]):
    def __init__(
        self, job: FitJob, params: NetParams, net: Net[Network], window_bytes: int
    ) -> None:
        self.job, self.params, self.net = job, params, net
        self.encoded = encoded = job.fold.encoded(params.encoding)
        target, link = job.fold.info.target, encoded.encoder.link
        embeddings = Embeddings(encoded.encoder, params)
        embeddings.start(_evenly_spaced_rows(encoded))
        network = net.build(embeddings.compiled().width, target.outputs)
        net.mark_learned(network, embeddings.learned())
        self.model = nn.Sequential(embeddings, network).to(job.device)
        self.parts = (embeddings, network)
        scaled_params = params.for_rows(len(encoded.train))
        self.optimiser = Optimiser(
            self.model, scaled_params, net.rates(network), net.matrices(network)
        )

        self.best, work, progress = Best(), 0, 0.0
        self.batches, self.epoch_batches = _batch_stream(
            job, params, encoded, net.ghost_batch, window_bytes
        )
        if job.checkpoint is not None:
            self.best, work, progress = load_state(job.checkpoint, self.model, self.optimiser.state)
        elif net.start is not None:
            size = params.batch_rows(len(encoded.train))
            count = min(math.ceil(_INIT_ROWS / size), self.epoch_batches)
            first = torch.cat([batch.x for batch in islice(self.batches(0), count)])
            with torch.no_grad():
                net.start(network, embeddings(first[:_INIT_ROWS]))
        self.plain = TrainingStep(
            self.model,
            self.optimiser,
            lambda x: net.learn(network, embeddings(x)),
            net.passes if job.device == "cpu" else lambda rows: [slice(rows)],
            partial(
                row_losses,
                classes=len(target.classes),
                link=link,
                objective=encoded.encoder.objective,
            ),
        )
        self.memory = PeakGpuMemory(job.device)
        # Before the schedule, whose clock should not count the compilation as training.
        self.fast = self._fast_step(self.plain)
        # Students and refits need few validations: a student's best step is nearly always its last,
        # and a refit always keeps its last.
        steps = _MIN_STEPS if job.teacher or job.keeps_last else params.epochs
        steps = min(max(steps, _MIN_STEPS), _MAX_STEPS)
        milestones = [step / steps for step in range(1, steps)]
        self.schedule = StepSchedule(
            job, job.work or params.epochs * self.epoch_batches, milestones, work, progress
        )

    def run(self, on_step: OnStep) -> None:
        schedule, batches = self.schedule, self.batches(self.schedule.work)
        while True:
            # Dropout is seeded afresh at each step, so a checkpoint needs no generator's state.
            torch.manual_seed(np.random.default_rng([self.job.seed, schedule.work]).integers(2**31))
            self.model.train()
            self._train_batch(next(batches))
            while not schedule.advance():
                self._train_batch(next(batches))
            if not on_step(self._step()) or schedule.done:
                return
            schedule.resume()

    def close(self) -> None:
        if self.fast:
            self.fast.close()

    def _fast_step(self, plain: TrainingStep) -> FastStep | None:
        if not wants_graph(self.job.device) or kernels.switched_off():
            return None
        self.model.train()
        samples = list(islice(self.batches(0), COMPARED_STEPS))
        return FastStep(plain, samples, self.params.learning_rate)

    @property
    def _path(self) -> TrainingPath:
        if self.fast:
            return self.fast.path
        if wants_graph(self.job.device):
            return TrainingPath(PLAIN, kernels.OFF)
        return self.net.cpu_path()

    def _train_batch(self, batch: Batch) -> None:
        progress, epoch = self.schedule.progress, self.schedule.work // self.epoch_batches
        rate = self.params.learning_rate * rate_factor(self.params, progress, epoch)
        (self.fast or self.plain)(batch, rate)

    @torch.no_grad()
    def _validate(self) -> np.ndarray:
        self.model.eval()
        valid, device = self.encoded.valid, torch.device(self.job.device)
        size = _VALIDATION_BATCH_ROWS[device.type]
        outputs = [
            self.model(torch.tensor(valid[start : start + size], device=device))
            for start in range(0, len(valid), size)
        ]
        if not (joined := torch.cat(outputs)).isfinite().all():
            raise DivergedError(f"The net diverged by batch {self.schedule.work}.")
        return self.encoded.add_offsets(predictions(joined.cpu().numpy(), self.encoded.encoder))

    def _step(self) -> Step:
        schedule, metric, valid = self.schedule, self.job.metric, self._validate()
        score = metric(self.encoded.labels, valid)
        if not math.isfinite(score):
            raise DivergedError(f"The net's {metric.name} is {score}.")
        new = ScoredStep(score, valid, schedule.work)
        kept, job = ScoredStep(self.best.score, self.best.valid, self.best.work), self.job
        if job.keeps_last or improvement(job, self.encoded.labels, new, kept, MIN_BATCHES) >= 0:
            weights = {name: tensor.clone() for name, tensor in self.model.state_dict().items()}
            self.best = Best(score, schedule.work, valid, weights)
        return Step(
            schedule.work,
            schedule.progress,
            score,
            self.best.score,
            schedule.shortened,
            self._export,
            lambda: save_state(
                self.model, self.optimiser.state, self.best, schedule.work, schedule.progress
            ),
            schedule.cut_at,
            self._path,
            self.memory.bytes,
        )

    def _export(self) -> Fitted:
        embeddings, network = copy.deepcopy(self.parts)
        nn.Sequential(embeddings, network).eval().load_state_dict(self.best.weights)
        fitted = self.net.export(network, embeddings.compiled(), self.best.valid)
        facts = {
            "best_work": self.best.work,
            "epochs": self.params.epochs,
            "best_epoch": math.ceil(self.best.work / self.epoch_batches),
            "training_path": self._path.name,
        } | ({"fallback": self._path.fallback} if self._path.fallback else {})
        return replace(fitted, facts={**fitted.facts, **facts})
