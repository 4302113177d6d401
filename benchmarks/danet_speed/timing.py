"""Time one case of one side, in a process of its own: timing.py ours|PEER FOLDER CASE_JSON."""

import json
import re
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from instructions import follow_torch
from networks import PEERS, Case, Ours, Peer
from qhoptim.pyt import QHAdam

_SECONDS, _FEWEST = 4.0, 3


def seconds_of(call: Callable[[], object], seconds: float = _SECONDS) -> list[float]:
    """Each call's time, after one that is not timed."""
    call()
    times: list[float] = []
    while len(times) < _FEWEST or sum(times) < seconds:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return times


def product_peak() -> float:
    """Operations a second in the quickest float32 matrix product, of torch's and NumPy's."""
    square = torch.randn(1024, 1024)
    calls = [lambda: square @ square, lambda: square.numpy() @ square.numpy()]
    return 2 * len(square) ** 3 / min(min(seconds_of(call, 0.5)) for call in calls)


def peak_memory() -> float:
    """In GB, on Linux. `getrusage` would count the process that started this one."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9


def training_step(side: Ours | Peer, case: Case, x: np.ndarray, y: np.ndarray) -> Callable:
    warnings.filterwarnings("ignore", "This overload of")  # qhoptim's old way to call add_.
    network = side.network.to(case.device)
    parameters = list(network.parameters())
    # With no rate the step does all of its work, and the masks stay as the case has them.
    optimizer = QHAdam(parameters, lr=0.0, nus=(0.8, 1.0), weight_decay=1e-5)
    tensors = [torch.from_numpy(a).to(case.device).split(case.batch) for a in (x, y)]
    batches = cycle(zip(*tensors, strict=True))

    def step() -> None:
        rows, labels = next(batches)
        optimizer.zero_grad()
        for part in side.passes:
            outputs = network(rows[part])
            loss = torch.nn.functional.cross_entropy(outputs, labels[part], reduction="sum")
            (loss / case.batch).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 2.0)
        optimizer.step()
        if case.device != "cpu":
            torch.cuda.synchronize()

    return step


def saved_rows(folder: str, case: Case) -> tuple[np.ndarray, np.ndarray]:
    with np.load(Path(folder, "rows.npz")) as saved:
        x, y = saved["x"][: 2 * case.batch], saved["y"][: 2 * case.batch]
    return np.ascontiguousarray(x[:, np.arange(case.features) % x.shape[1]]), y


def main(name: str, folder: str, given: str) -> None:
    case = Case(**json.loads(given))
    torch.set_num_threads(case.threads)
    torch.manual_seed(0)
    if name == "ours":
        follow_torch()
        side = Ours(case, Path(folder, "masks.npy"))
    else:
        side = Peer(PEERS[name](case), case)
    x, y = saved_rows(folder, case)
    if case.task == "train":
        times = seconds_of(training_step(side, case, x, y))
    else:
        side.network.eval()
        predict = side.predictor()
        times = seconds_of(lambda: predict(x[: case.batch]), _SECONDS / 3)
    result = {"rate": case.batch / statistics.median(times), "gb": peak_memory()} | side.facts()
    if "operations" in result and case.task == "train":
        result["limit"] = product_peak() / result["operations"]
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
