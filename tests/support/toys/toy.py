"""A family that learns at once and misbehaves on request, for tests of all that is around a fit."""

import ctypes
import json
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from danetune.families.contract import Family, Fitted, Step
from danetune.families.step_schedule import StepSchedule
from danetune.features.encoder import Encoder
from danetune.features.encoding import Encoding
from danetune.frozen import Frozen


class ToyParams(Frozen):
    """It predicts its first column times `quality` and its progress, for a regression.

    It sleeps for each unit of work, until a file named as its diary with `.enough` appears.
    """

    quality: float = 0.5
    units: int = 9
    sleep: float = 0.0
    fault: str = "none"
    padding: int = 0
    diary: str = ""


@dataclass(frozen=True)
class ToyPredictor:
    encoder: Encoder
    slope: float

    def __call__(self, rows):
        return self.slope * self.encoder(rows)[:, 0].astype(float)


def note(params, job, event, **more):
    if params.diary:
        entry = {"event": event, "seed": job.seed, "pid": os.getpid(), "at": time.time(), **more}
        with Path(params.diary).open("a") as file:
            file.write(json.dumps(entry) + "\n")


def misbehave(fault, job):
    if fault == "raise":
        raise ValueError("the toy broke")
    if fault == "memory" or (fault == "memory_if_small" and job.gpu_share < 0.5):
        raise RuntimeError("CUDA out of memory. Tried to allocate 2 GiB")
    if fault == "crash" or (fault == "crash_if_small" and job.gpu_share < 0.5):
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "stuck":
        # PyDLL keeps the interpreter's lock, as a learner that is stuck in native code may.
        ctypes.PyDLL(None).sleep(600)


def fit(job, on_step):
    params = ToyParams(**job.params)
    encoded = job.fold.encoded(Encoding())
    work, progress = json.loads(job.checkpoint["place"]) if job.checkpoint else (0, 0)
    told = {name: os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS")}
    copied = job.fold.shards[0]().column(0).chunk(0).buffers()[1].is_mutable
    note(params, job, "start", work=work, threads=job.threads, copied=copied, **told)
    schedule = StepSchedule(job, params.units, np.arange(1, 9) / 9, work, progress)
    while True:
        time.sleep(0 if Path(f"{params.diary}.enough").exists() else params.sleep)
        if not schedule.advance():
            continue
        if schedule.progress > 0.5:
            misbehave(params.fault, job)
        slope = np.nan if params.fault == "nan" else params.quality * schedule.progress
        valid = slope * encoded.valid[:, 0].astype(float)
        files = {
            "slope": repr(float(slope)).encode() + b" " * params.padding,
            "encoder": encoded.encoder.to_bytes(),
        }
        score, fitted = job.metric(encoded.labels, valid), Fitted(files, valid)
        saved = {"place": json.dumps([schedule.work, schedule.progress]).encode()}
        step = Step(
            schedule.work,
            schedule.progress,
            score,
            score,
            schedule.shortened,
            lambda f=fitted: f,
            saved.copy,
        )
        if not on_step(step) or schedule.done:
            note(params, job, "end")
            return
        schedule.resume()


def load(files, target, threads):
    return ToyPredictor(Encoder.from_bytes(files["encoder"]), float(files["slope"]))


def memory(params, table):
    return params["padding"]


FAMILY = Family("toy", ToyParams, fit, load, memory, gpu_cells=0, tasks=("regression",))
