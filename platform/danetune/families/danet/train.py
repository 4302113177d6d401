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
from danetune.families.danet.params import DANetParams
from danetune.families.danet.predictor import DANetPredictor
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
        build=lambda inputs, outputs: DANet(params.architecture(inputs, outputs)),
        export=partial(export, job),
        rates=lambda network: {network.stack.mask_logits: params.mask_rate},
        ghost_batch=params.ghost_batch,
        passes=lambda rows: passes(rows, params.ghost_batch, job.threads),
        matrices=_matrices,
        mark_learned=lambda network, learned: np.copyto(network.stack.learned_inputs, learned),
        start=lambda network, x: network.start_norms(x[: params.ghost_batch]),
        cpu_path=_cpu_path,
    )
    train(job, on_step, params, net)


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
    reduced = deduplicate_lookups(merge_lookups(encoder).pruned(compressed.reads))
    files = DANetPredictor(reduced, compressed).files()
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
    facts: dict[str, object] = {"flops": after, "compression": compression}
    banks = {role: bank.detach().cpu().numpy() for role, bank in network.stack.masks().items()}
    return Fitted(files, valid, facts, partial(column_masks, banks, encoder))
