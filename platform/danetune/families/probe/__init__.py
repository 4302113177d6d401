"""Whether this machine can load the families' libraries, and whether torch can use its GPUs.

Child processes do the work, so the caller gets no CUDA context and no library, survives a crash in
one, and can do something else meanwhile.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple, Self

ALL_GPUS = sys.maxsize
# The first import of torch from a cloud machine's new disk can take minutes.
PATIENCE_SECONDS = 300.0
_CHILD = Path(__file__).with_name("child.py")
_TORCH, _GPUS = "torch", "gpus"


class Gpu(NamedTuple):
    name: str
    bytes: int


@dataclass(frozen=True)
class Findings:
    """load_errors: why a package cannot be imported, for each that cannot.
    gpus: those that were checked, if all of them work. Otherwise `gpu_error` says why not.
    rocm: whether they are AMD's.
    """

    load_errors: Mapping[str, str] = field(default_factory=dict)
    gpus: tuple[Gpu, ...] = ()
    gpu_error: str = ""
    rocm: bool = False


def has_gpu_driver() -> bool:
    """A hint that costs nothing: the device file of NVIDIA's driver, of AMD's or of WSL's."""
    return any(Path("/dev", name).exists() for name in ("nvidiactl", "kfd", "dxg"))


class _Child:
    """Runs `child.py`, which answers each question with one line of JSON."""

    def __init__(self, *questions: str, gpus: int = 0) -> None:
        self._questions, self._output = questions, TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", _CHILD, str(gpus), *questions],
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )

    def answers(self, until: float) -> dict[str, dict[str, Any]]:
        """By question. Those that it has not reached by the monotonic time `until` are absent."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(max(until - time.monotonic(), 0))
        status = self._process.poll()
        self._process.kill()
        self._output.seek(0)
        answers = [json.loads(line) for line in self._output if line.endswith(b"\n")]
        if status:
            answers.append({"error": f"it crashed Python, with status {status}"})
        return dict(zip(self._questions, answers, strict=False))

    def close(self) -> None:
        with self._output, self._process:
            self._process.kill()


class Probe:
    """Starts at once. It checks the first `gpus` of the GPUs that this process can see."""

    def __init__(self, packages: Iterable[str] = (), gpus: int = 0) -> None:
        packages, self.gpus = list(dict.fromkeys(packages)), gpus
        # Torch has its own process, as its OpenMP runtime and the boosters' can clash.
        torch = [_TORCH] * (_TORCH in packages) + [_GPUS] * bool(gpus)
        others = [package for package in packages if package != _TORCH]
        self._children = [_Child(*others)] if others else []
        self._children += [_Child(*torch, gpus=gpus)] if torch else []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for child in self._children:
            child.close()

    def findings(self, seconds: float = PATIENCE_SECONDS) -> Findings:
        """After `seconds`, a library that is still loading counts as working. A GPU does not."""
        until = time.monotonic() + seconds
        answers: dict[str, dict[str, Any]] = {}
        for child in self._children:
            answers |= child.answers(until)
        errors = {name: own["error"] for name, own in answers.items() if "error" in own}
        if not self.gpus:
            return Findings(errors)
        if _GPUS in errors or _GPUS not in answers:
            unanswered = errors.get(_TORCH, f"torch did not answer within {seconds:.0f} s")
            gpu_error = errors.pop(_GPUS, unanswered)
            return Findings(errors, gpu_error=gpu_error)
        gpus = tuple(Gpu(*gpu) for gpu in answers[_GPUS]["devices"])
        return Findings(errors, gpus, rocm=answers[_GPUS]["rocm"])


def install_advice(package: str, error: str) -> str:
    """The sentence that says how to mend a package that cannot be imported."""
    if "libomp" in error:
        return "Install OpenMP: `brew install libomp`."
    if "libgomp" in error:
        return "Install OpenMP: `apt-get install libgomp1`, or `dnf install libgomp`."
    return f"Install it afresh: `pip install --force-reinstall {package}`."
