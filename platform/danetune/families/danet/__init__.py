"""DANet as a family: trained in torch, and saved and served in its compressed form."""

from functools import partial

from danetune.danet.cost import operations
from danetune.danet.ghost import FOLDED_PASS_ROWS
from danetune.families.contract import Family, FitJob, OnStep, Params, any_objective
from danetune.families.danet.monotone_head import EXTRA_OUTPUTS
from danetune.families.danet.params import DANetParams
from danetune.families.danet.predictor import DANetPredictor, graph
from danetune.tables.dataset import TableInfo

# Tensors that the folded form keeps for the backward pass, for each unit of each abstract layer.
_SAVED_ACTIVATIONS = 5


def _fit(job: FitJob, on_step: OnStep) -> None:
    from danetune.families.danet.train import fit

    fit(job, on_step)


def _cost(config: Params, info: TableInfo) -> float:
    params = DANetParams.model_validate(config)
    row = operations(params.architecture(params.inputs(info), 1), compressed=True)
    return float(row * params.epochs * info.train_rows)


def _weight_bytes(config: Params, info: TableInfo) -> int:
    """Before pruning, which usually removes most of the abstract layers' weights."""
    params = DANetParams.model_validate(config)
    outputs = info.target.outputs + EXTRA_OUTPUTS * bool(info.features.constrained)
    net = params.architecture(params.inputs(info), outputs)
    layers = sum(bank.layers * bank.outputs * bank.inputs for bank in net.banks.values())
    return 4 * (2 * params.width * layers + sum(inputs * outputs for inputs, outputs in net.head))


def _memory(config: Params, info: TableInfo, *, gpu: bool = True) -> int:
    params = DANetParams.model_validate(config)
    inputs, rows = params.inputs(info), params.batch_rows(info.train_rows)
    banks = params.architecture(inputs, 1).banks.values()
    outputs = sum(bank.layers * bank.outputs for bank in banks)
    weights = sum(2 * params.width * bank.layers * bank.outputs * bank.inputs for bank in banks)
    folded = _SAVED_ACTIVATIONS * 2 * params.width * outputs + (params.depth + 16) * inputs
    fused = outputs + 2 * sum(params.head_sizes) + 16 * inputs
    activations = rows * folded if gpu else max(rows * fused, min(rows, FOLDED_PASS_ROWS) * folded)
    # A weight has a gradient, two moments, a folded form and a best value beside it.
    return 4 * (8 * weights + activations)


FAMILY = Family(
    "danet",
    DANetParams,
    _fit,
    DANetPredictor.load,
    _memory,
    gpu_cells=0,
    package="torch",
    default=True,
    primary=True,
    time_weight=2.0,
    cost=_cost,
    graph=graph,
    cpu_memory=partial(_memory, gpu=False),
    scale_budget=DANetParams.scale_budget,
    scale_size=DANetParams.scale_size,
    scale_encoder=DANetParams.scale_encoder,
    weight_bytes=_weight_bytes,
    refits=True,
    net=True,
    trains_on=any_objective,
    monotone_on=("cpu", "gpu"),
)
