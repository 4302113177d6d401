"""Build the `Family` of a torch network that predicts in the form it was trained in."""

from functools import partial
from pkgutil import resolve_name

from danetune.families.contract import (
    Family,
    Files,
    FitJob,
    OnStep,
    Params,
    Predictor,
    any_objective,
)
from danetune.families.neural.sizes import RivalParams, Shape
from danetune.tables.dataset import TableInfo
from danetune.tables.target import Target

# Training holds a weight, its gradient, two moments and its best value. An export makes three more
# copies, and a checkpoint holds four of them twice.
_WEIGHT_COPIES = 16
# The backward pass holds a gradient for each saved activation.
_ACTIVATION_COPIES = 2


def rival_family(name: str, params: type[RivalParams], network: str) -> Family:
    """`network` names a `Rival` as "module:class" within `families`, to be imported on use."""
    path = f"danetune.families.{network}"
    fit, load = partial(_fit, params, path), partial(_load, params, path)
    memory = partial(_memory, params)
    return Family(
        name,
        params,
        fit,
        load,
        memory,
        gpu_cells=0,
        package="torch",
        extra="nets",
        net=True,
        trains_on=any_objective,
    )


def _fit(params: type[RivalParams], network: str, job: FitJob, on_step: OnStep) -> None:
    from danetune.families.neural.rival_adapter import fit

    fit(resolve_name(network), params.model_validate(job.params), job, on_step)


def _load(
    params: type[RivalParams], network: str, files: Files, target: Target, threads: int
) -> Predictor:
    from danetune.families.neural.predictor import load

    return load(resolve_name(network), params, files, target.outputs, threads)


def _memory(model: type[RivalParams], config: Params, info: TableInfo) -> int:
    """For a whole batch at once, as on a GPU. A CPU may need less."""
    params = model.model_validate(config)
    inputs = params.inputs(info)
    numbers = 0 if params.features_per_number else params.numbers(info)
    size = params.size(Shape(inputs, info.target.outputs, tuple(range(numbers))))
    activations = params.batch_rows(info.train_rows) * (
        size.activations + 16 * inputs * bool(params.features_per_number)
    )
    return 4 * (_WEIGHT_COPIES * size.weights + _ACTIVATION_COPIES * activations)
