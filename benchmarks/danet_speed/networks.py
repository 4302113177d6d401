"""The DANets. Each side's environment has only its own, so imports wait until it is known."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

CLASSES, WIDTH, GHOST_BATCH, DROPOUT = 7, 5, 256, 0.1


@dataclass(frozen=True)
class Case:
    """`task` is train or predict. `trained` gives our side trained masks, else they are fresh."""

    task: str = "train"
    depth: int = 20
    features: int = 54
    batch: int = 8192
    threads: int = 1
    device: str = "cpu"
    trained: bool = False


class Peer:
    """Another library's DANet. Their trainers take a batch whole."""

    def __init__(self, network: nn.Module, case: Case) -> None:
        self.network, self.passes = network, [slice(case.batch)]

    def predictor(self) -> Callable[[np.ndarray], object]:
        return torch.inference_mode()(lambda x: self.network(torch.from_numpy(x)))

    def facts(self) -> dict[str, float]:
        return {}


def _pytorch_tabular(case: Case) -> nn.Module:
    """Its blocks, under the paper's head."""
    from pytorch_tabular.models.danet.danet import DANetBackbone

    blocks = DANetBackbone(
        n_continuous_features=case.features,
        cat_embedding_dims=[],
        n_layers=case.depth // 2,
        abstlay_dim_1=32,
        abstlay_dim_2=64,
        k=WIDTH,
        dropout_rate=DROPOUT,
        block_activation=nn.LeakyReLU(),
        virtual_batch_size=GHOST_BATCH,
        embedding_dropout=0.0,
        batch_norm_continuous_input=False,
    )
    head = nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 512), nn.ReLU()
    return nn.Sequential(blocks, nn.Dropout(DROPOUT), *head, nn.Linear(512, CLASSES))


def _masamlp(case: Case) -> nn.Module:
    """Its whole network, which has the paper's head."""
    from masamlp.models.base import FeatureEmbedding
    from masamlp.models.danet import DANet

    class NumbersOnly(DANet):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return super().forward(x, x.new_empty(len(x), 0, dtype=torch.long))

    embedding = FeatureEmbedding(case.features, [])
    return NumbersOnly(embedding, CLASSES, case.depth, WIDTH, 64, GHOST_BATCH, DROPOUT)


PEERS = {"masamlp": _masamlp, "pytorch-tabular": _pytorch_tabular}


class Ours:
    def __init__(self, case: Case, logits: Path | None = None) -> None:
        from danetune.danet.architecture import Architecture
        from danetune.danet.ghost import passes
        from danetune.danet.network import DANet

        sizes = {"inputs": case.features, "outputs": CLASSES, "depth": case.depth, "width": WIDTH}
        rates = {"shortcut_dropout": DROPOUT, "head_dropout": DROPOUT}
        self.network = DANet(Architecture(**sizes, **rates, ghost_batch=GHOST_BATCH))
        if case.trained:
            self.network.stack.mask_logits.data.copy_(torch.from_numpy(np.load(logits)))
        self.passes = [slice(case.batch)]
        if case.task == "train":
            self.passes = passes(case.batch, GHOST_BATCH, case.threads)
            # As the trainer does.
            torch.set_flush_denormal(True)

    def logits_like(self, bundle: Path) -> np.ndarray:
        """Speed depends only on which inputs are alive, so that is all that is copied."""
        from danetune.danet.blocks import RAW, wiring
        from danetune.families.danet.predictor import DANetPredictor

        files = {path.name: path.read_bytes() for path in bundle.iterdir()}
        trained, stack = DANetPredictor.load(files, None, 1).network, self.network.stack
        logits = stack.banks(stack.mask_logits.data.fill_(-10), "mask")
        for wire, layer in zip(wiring(stack.architecture).layers, trained.layers, strict=True):
            for group, (live, _, _) in enumerate(layer.groups()):
                inputs = trained.reads[live] if RAW in wire.sources else live
                logits[wire.role][wire.index, group, inputs.tolist()] = 0
        return stack.mask_logits.detach().numpy()

    def predictor(self) -> Callable[[np.ndarray], object]:
        from danetune.danet.compression import compress
        from danetune.danet.inference import Runner

        compressed = compress(self.network)
        run = Runner(compressed)
        return lambda x: run(x[:, compressed.reads])

    def facts(self) -> dict[str, float]:
        """The share of mask entries alive, and the live operations that train on one row.

        A multiply-add is two. A layer makes three products, or two if it reads the raw features.
        """
        architecture, masks = self.network.architecture, self.network.masks()
        live = {role: int(mask.count_nonzero()) for role, mask in masks.items()}
        operations = sum(6 * inputs * outputs for inputs, outputs in architecture.head)
        for role, bank in architecture.banks.items():
            products = 2 if role in ("entry", "shortcut") else 3
            operations += 2 * products * live[role] * 2 * bank.outputs
        entries = sum(mask.numel() for mask in masks.values())
        return {"alive": sum(live.values()) / entries, "operations": operations}
