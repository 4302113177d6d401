"""Time whole training steps of our DANet and of pytorch-tabular's, each on one core.

    python benchmarks/danet_speed.py PEER_PYTHON

PEER_PYTHON is the interpreter of an environment made from danet_peer_requirements.txt. Each side
is this file again, in a process of its own, so imports wait until the side is known.
"""

from __future__ import annotations

import argparse
import json
import platform
import resource
import statistics
import subprocess
import sys
import time
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import nn

FEATURES, CLASSES, WIDTH, GHOST_BATCH, DROPOUT = 54, 7, 5, 256, 0.1
TARGET_DEPTH, TARGET_BATCH, TARGET_RATIO, TARGET_GB = 20, 8192, 2.0, 0.6


@dataclass(frozen=True)
class Result:
    rows_per_second: float
    peak_gb: float
    parameters: int
    torch_version: str


def our_network(depth: int, batch: int) -> tuple[nn.Module, list[slice]]:
    from danetune.danet.architecture import Architecture
    from danetune.danet.ghost import passes
    from danetune.danet.network import DANet

    architecture = Architecture(
        inputs=FEATURES,
        outputs=CLASSES,
        depth=depth,
        width=WIDTH,
        shortcut_dropout=DROPOUT,
        head_dropout=DROPOUT,
        ghost_batch=GHOST_BATCH,
    )
    return DANet(architecture), passes(batch, GHOST_BATCH)


def peer_network(depth: int, batch: int) -> tuple[nn.Module, list[slice]]:
    """Its blocks under the paper's head, taking the batch whole as its own trainer does."""
    from pytorch_tabular.models.danet.danet import DANetBackbone  # type: ignore[import-not-found]
    from torch import nn

    blocks = DANetBackbone(
        n_continuous_features=FEATURES,
        cat_embedding_dims=[],
        n_layers=depth // 2,
        abstlay_dim_1=32,
        abstlay_dim_2=64,
        k=WIDTH,
        dropout_rate=DROPOUT,
        block_activation=nn.LeakyReLU(),
        virtual_batch_size=GHOST_BATCH,
        embedding_dropout=0.0,
        batch_norm_continuous_input=False,
    )
    head = [nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, CLASSES)]
    return nn.Sequential(blocks, nn.Dropout(DROPOUT), *head), [slice(0, batch)]


SIDES = {"danetune": our_network, "pytorch-tabular": peer_network}


def measure(side: str, depth: int, batch: int, steps: int) -> Result:
    """The median of `steps` steps, after one that is not timed."""
    import torch
    from qhoptim.pyt import QHAdam

    warnings.filterwarnings("ignore", "This overload of")  # qhoptim's old way to call add_.
    torch.set_num_threads(1)
    torch.manual_seed(0)
    network, cuts = SIDES[side](depth, batch)
    parameters = list(network.parameters())
    optimizer = QHAdam(parameters, lr=0.008, nus=(0.8, 1.0), weight_decay=1e-5)
    seconds = []
    for _ in range(1 + steps):
        x, y = torch.randn(batch, FEATURES), torch.randint(CLASSES, (batch,))
        start = time.perf_counter()
        optimizer.zero_grad()
        for cut in cuts:
            loss = torch.nn.functional.cross_entropy(network(x[cut]), y[cut], reduction="sum")
            torch.autograd.backward(loss / batch)
        torch.nn.utils.clip_grad_norm_(parameters, 2.0, error_if_nonfinite=True)
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    rss_unit = 1 if sys.platform == "darwin" else 1024
    return Result(
        rows_per_second=batch / statistics.median(seconds[1:]),
        peak_gb=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * rss_unit / 1e9,
        parameters=sum(parameter.numel() for parameter in parameters),
        torch_version=torch.__version__,
    )


def measure_apart(python: str, side: str) -> Result:
    command = [python, __file__, *sys.argv[1:], "--side", side]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return Result(**json.loads(output.splitlines()[-1]))


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peer_python", help="the interpreter that has pytorch-tabular")
    parser.add_argument("--depth", type=int, default=TARGET_DEPTH)
    parser.add_argument("--batch", type=int, default=TARGET_BATCH)
    parser.add_argument("--steps", type=int, default=3, help="how many steps are timed")
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        print(json.dumps(asdict(measure(args.side, args.depth, args.batch, args.steps))))
        return 0

    print(f"{cpu_name()}, one core: DANet-{args.depth}, {FEATURES} features, batch {args.batch:,}")
    ours = measure_apart(sys.executable, "danetune")
    peer = measure_apart(args.peer_python, "pytorch-tabular")
    for side, result in zip(SIDES, (ours, peer), strict=True):
        print(
            f"{side:16}{result.rows_per_second:7,.0f} rows/s  {result.peak_gb:.2f} GB peak RSS  "
            f"{result.parameters:,} parameters  torch {result.torch_version}"
        )
    ratio = ours.rows_per_second / peer.rows_per_second
    print(f"{ratio:.2f}x the peer's rate")
    if (args.depth, args.batch) != (TARGET_DEPTH, TARGET_BATCH):
        return 0
    met = ratio >= TARGET_RATIO and ours.peak_gb < TARGET_GB
    print(f"Target of {TARGET_RATIO:g}x in under {TARGET_GB} GB: {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
