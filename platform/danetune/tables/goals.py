"""What a regression is trained for, and the labels and settings that would make no sense of it."""

import numpy as np

from danetune.errors import InputError
from danetune.objective import Objective
from danetune.settings import TableSettings
from danetune.tables.dataset import EXPOSURE, FOLD, LABEL, TRAIN, WEIGHT
from danetune.tables.input_file import InputFile
from danetune.tables.splits import UNUSED, VALID
from danetune.tables.target import Costs, Target
from danetune.tables.wording import counted

# A skewed target has a long right tail, and a deviation of at least this share of its mean. One
# that stays near its mean has a logarithm that is nearly linear.
_MIN_SKEWNESS, _MIN_VARIATION = 0.75, 0.5


def is_skewed(labels: np.ndarray) -> bool:
    """Whether a logarithm suits these labels, which are never negative and have a mean of 1."""
    deviation, third_moment = labels.std(), np.mean((labels - 1) ** 3)
    return bool(deviation > _MIN_VARIATION and third_moment > _MIN_SKEWNESS * deviation**3)


def check_goals(settings: TableSettings, target: Target) -> None:
    metric = settings.asked_metric or ""
    for flag in ("quantiles", "exposure"):
        if getattr(settings, flag) and target.classes:
            raise InputError(f"--{flag} is for a regression, and {target.name!r} is {target.task}.")
        if getattr(settings, flag) and metric.startswith("ndcg"):
            raise InputError(f"--{flag} is for amounts, and {metric} scores only their order.")
    check_metric_inputs(metric, settings.quantiles, target.costs)
    if metric == "rmsle" and settings.exposure:
        raise InputError(
            "The best prediction under rmsle is not proportional to an exposure. Leave out "
            "--exposure, or choose poisson_deviance, gamma_deviance or tweedie_deviance@1.5."
        )


def check_metric_inputs(metric: str, quantiles: tuple[float, ...], costs: Costs | None) -> None:
    if metric == "pinball" and not quantiles:
        raise InputError("pinball scores quantiles. Tune with them, as in --quantiles 0.1,0.5,0.9.")
    if metric == "cost" and not costs:
        raise InputError("cost needs the cost of each kind of error, as in --costs fn=5,fp=1.")


def with_objective(target: Target, files: dict[int, InputFile], settings: TableSettings) -> Target:
    """The files are split. Test rows must be ones that the metric can score, and decide no more."""
    objective, parts = Objective.of_metric(settings.asked_metric, settings.quantiles), []
    for file in files.values():
        _check_labels(file, objective, target.name, settings)
        roles = file.roles
        trained = (roles[FOLD] >= TRAIN) & (roles.get(WEIGHT, 1) > 0)
        parts.append(roles[LABEL][trained] / (roles[EXPOSURE][trained] if settings.exposure else 1))
    valid = files.get(VALID, files[TRAIN]).roles
    if settings.asked_metric == "wape" and not valid[LABEL][valid[FOLD] == VALID].any():
        raise InputError(
            f"wape divides by the total of {target.name!r}, which is 0 in every validation row. "
            "Choose --metric mae, which trains the same models."
        )
    labels = np.concatenate(parts)
    non_negative = bool(labels.min() >= 0)
    skewed = non_negative and labels.any() and is_skewed(labels / labels.mean())
    return target.model_copy(
        update={"objective": objective, "non_negative": non_negative, "skewed": bool(skewed)}
    )


def _check_labels(
    file: InputFile, objective: Objective, name: str, settings: TableSettings
) -> None:
    labels, used = file.roles[LABEL], file.roles[FOLD] != UNUSED
    if objective.loss == "relative":
        bad, fault, instead = labels == 0, "0", "wape"
    elif objective.loss not in ("logarithmic", "tweedie"):
        return
    elif objective.power == 2 and not (used & (labels < 0)).any():
        bad, fault, instead = labels == 0, "0", "tweedie_deviance@1.5"
    else:
        bad, fault, instead = labels < 0, "negative", "rmse or mae"
    if len(rows := np.flatnonzero(bad & used)):
        raise InputError(
            f"{settings.asked_metric} cannot score a target that is {fault}, as {name!r} is in "
            f"{counted(len(rows), 'row')} of {file.rows.source.name}, the first in row "
            f"{rows[0] + 1:,} of the data. Choose --metric {instead}."
        )
