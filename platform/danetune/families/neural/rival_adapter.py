"""Adapt a `Rival` network to the shared trainer."""

from typing import Any

import numpy as np

from danetune.families.contract import FitJob, Fitted, OnStep
from danetune.families.neural.embeddings import Embeddings
from danetune.families.neural.predictor import save
from danetune.families.neural.rival import Rival
from danetune.families.neural.sizes import RivalParams, Shape
from danetune.families.neural.trainer import Net, train
from danetune.features.encoder import Encoder


def fit(network_class: type[Rival[Any]], params: RivalParams, job: FitJob, on_step: OnStep) -> None:
    network: Rival[Any]

    def build(_: int, outputs: int) -> Rival[Any]:
        nonlocal network
        encoder = Embeddings(job.fold.encoded(params.encoding).encoder, params).compiled()
        return (network := network_class(params, Shape.of(encoder, outputs)))

    net = Net(
        build=build,
        export=_export,
        rates=network_class.rates,
        ghost_batch=params.norm_batch_size,
        passes=lambda rows: network.passes(rows),
        start=network_class.start,
        learn=network_class.learn,
    )
    train(job, on_step, params, net)


def _export(network: Rival[Any], encoder: Encoder, valid: np.ndarray) -> Fitted:
    flops = network.size.operations - 2 * network.zero_weights()
    return Fitted(save(network, encoder), valid, {"flops": flops})
