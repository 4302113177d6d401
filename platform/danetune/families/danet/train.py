"""Train a DANet, and export it compressed and checked."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pyarrow as pa
from torch import Tensor, nn

from danetune.danet import kernels
from danetune.danet.compression import compress
from danetune.danet.cost import operations, other_operations, pruned_operations
from danetune.danet.ghost import passes
from danetune.danet.network import DANet
from danetune.families.contract import FitJob, Fitted, OnStep, TrainingPath
from danetune.families.danet.masks import column_masks
from danetune.families.danet.monotone import HEAD_RATE, MonotoneDANet
from danetune.families.danet.monotone_head import EXTRA_OUTPUTS
from danetune.families.danet.params import DANetParams
from danetune.families.danet.predictor import DANetPredictor
from danetune.families.neural.embeddings import constrained_inputs
from danetune.families.neural.muon import Matrices, one_matrix
from danetune.families.neural.step import PLAIN
from danetune.families.neural.trainer import Net, train
from danetune.features.encoder import Encoder
from danetune.features.lookups import deduplicate_lookups, merge_lookups

_CHECKED_ROWS = 2048
# In probability, or in deviations of the target. Rounding alone gives about a thousandth of it.
_TOLERANCE = 1e-3


def fit(job: FitJob, on_step: OnStep) -> None:
    params = DANetParams.model_validate(job.params)
    net = Net(
        build=partial(_build, job, params),
        export=partial(export, job),
        rates=partial(_rates, params),
        ghost_batch=params.ghost_batch,
        passes=lambda rows: passes(rows, params.ghost_batch, job.threads),
        matrices=_matrices,
        mark_learned=_mark_learned,
        start=lambda network, x: network.start_norms(x[: params.ghost_batch]),
        cpu_path=_cpu_path,
    )
    train(job, on_step, params, net)


def _build(job: FitJob, params: DANetParams, inputs: int, outputs: int) -> DANet:
    info, constrained = job.fold.info, 0
    if info.features.constrained:
        constrained = constrained_inputs(job.fold.encoded(params.encoding).encoder)
    if not constrained:
        return DANet(params.architecture(inputs, outputs))
    architecture = params.architecture(inputs - constrained, outputs + EXTRA_OUTPUTS)
    return MonotoneDANet(architecture, constrained, logits=bool(info.target.classes))


def _rates(params: DANetParams, network: DANet) -> dict[nn.Parameter, float]:
    head = network.monotone.parameters() if isinstance(network, MonotoneDANet) else ()
    return {network.stack.mask_logits: params.mask_rate} | dict.fromkeys(head, HEAD_RATE)


def _mark_learned(network: DANet, learned: np.ndarray) -> None:
    """Any constrained inputs come first, and do not reach the stack."""
    np.copyto(network.stack.learned_inputs, learned[-network.architecture.inputs :])


def _cpu_path() -> TrainingPath:
    obstacle = kernels.obstacle()
    return TrainingPath(PLAIN, obstacle) if obstacle else TrainingPath("CPU kernels")


def _matrices(network: DANet) -> dict[nn.Parameter, Matrices]:
    """Muon's matrices: the head's hidden layers, and each group's value and gate weights as one."""

    def groups(weight: Tensor) -> list[Tensor]:
        banks = network.stack.banks(weight, "weight").values()
        return [bank.flatten(0, 1).flatten(2) for bank in banks]

    *hidden, _ = list(network.head.parameters())[::2]
    return {network.stack.weight: groups, **dict.fromkeys(hidden, one_matrix)}


def _first_rows(pieces: Iterable[pa.Table]) -> pa.Table:
    taken = []
    for piece in pieces:
        taken.append(piece)
        if sum(map(len, taken)) >= _CHECKED_ROWS:
            break
    return pa.concat_tables(taken).slice(0, _CHECKED_ROWS)


def export(job: FitJob, network: DANet, encoder: Encoder, valid: np.ndarray) -> Fitted:
    """The check starts from the saved bytes and typed rows, so it covers the encoder too."""
    compressed = compress(network)
    head = network.monotone.compiled() if isinstance(network, MonotoneDANet) else None
    constrained = head.inputs if head else 0
    reads = np.concatenate([np.arange(constrained), constrained + compressed.reads])
    reduced = deduplicate_lookups(merge_lookups(encoder).pruned(reads))
    files = DANetPredictor(reduced, compressed, head).files()
    rows = _first_rows(job.fold.valid_rows())
    served = DANetPredictor.load(files, job.fold.info.target, job.threads)(rows)
    trained = valid[: len(rows)]
    difference = float(np.abs(served - trained).max())
    # An early step may predict far outside the target's range, and rounding grows with that.
    magnitude = max(encoder.target_spread, np.abs(trained - encoder.target_centre).max())
    if not difference <= _TOLERANCE * magnitude:
        raise ArithmeticError(f"The compressed DANet differs from the trained by {difference:.3g}.")
    after = pruned_operations(compressed)
    compression = {
        "checked_rows": len(rows),
        "largest_difference": difference,
        "operations_before": operations(network.architecture, compressed=False),
        "operations_folded": operations(network.architecture, compressed=True),
        "operations_after": after,
        "operations_outside_layers": other_operations(network.architecture),
        "inputs_before": network.architecture.inputs,
        "inputs_after": len(compressed.reads),
        "bytes_before": sum(tensor.nbytes for tensor in network.state_dict().values()),
        "bytes_after": sum(tensor.nbytes for tensor in compressed.tensors().values()),
    }
    flops = after + (head.operations if head else 0)
    facts: dict[str, object] = {"flops": flops, "compression": compression}
    if job.fold.info.features.names() == job.fold.info.features.constrained:
        return Fitted(files, valid, facts)
    banks = {role: bank.detach().cpu().numpy() for role, bank in network.stack.masks().items()}
    return Fitted(files, valid, facts, partial(column_masks, banks, encoder))
