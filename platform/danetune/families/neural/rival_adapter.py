"""Give a rival net to the trainer."""

from typing import Any

import numpy as np

from danetune.families.contract import FitJob, Fitted, OnStep
from danetune.families.neural.embeddings import Embeddings
from danetune.families.neural.predictor import save
from danetune.families.neural.rival import Rival
from danetune.families.neural.sizes import RivalParams, Shape
from danetune.families.neural.trainer import Net, train
from danetune.features.encoder import Encoder


def fit(kind: type[Rival[Any]], params: RivalParams, job: FitJob, on_step: OnStep) -> None:
    network: Rival[Any]

    def build(_: int, outputs: int) -> Rival[Any]:
        nonlocal network
        encoder = Embeddings(job.fold.encoded(params.encoding).encoder, params).compiled()
        return (network := kind(params, Shape.of(encoder, outputs)))

    net = Net(
        build=build,
        export=_export,
        rates=kind.rates,
        ghost_batch=params.normed_rows,
        passes=lambda rows: network.passes(rows),
        start=kind.start,
        learn=kind.learn,
    )
    train(job, on_step, params, net)


def _export(network: Rival[Any], encoder: Encoder, valid: np.ndarray) -> Fitted:
    flops = network.size.operations - 2 * network.zero_weights()
    return Fitted(save(network, encoder), valid, {"flops": flops})
