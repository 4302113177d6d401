"""An estimator's parameters, validated at fit, and the DANet hyperparameters they imply."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from pydantic import Field, field_validator
from sklearn.utils import check_random_state

from danetune.errors import InputError
from danetune.families import find_family
from danetune.families.contract import Params
from danetune.frozen import Frozen
from danetune.search.spaces import load_space
from danetune.settings import Preset, validated
from danetune.tables.dataset import TableInfo

FAMILY = find_family("danet")
_NAMED = ("depth", "width", "epochs", "batch_size")


class Options(Frozen):
    """`params` holds all that the user fixed, and is validated by the family."""

    preset: Preset
    params: dict[str, Any]
    validation_fraction: float = Field(ge=0, lt=1)
    keep_outliers: bool
    n_jobs: int | None
    device: str
    random_state: int = Field(ge=0, lt=2**32)

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        values = {name: arguments[name] for name in cls.model_fields}
        if isinstance(state := values["random_state"], np.random.RandomState | None):
            values["random_state"] = check_random_state(state).randint(2**31)
        if isinstance(params := values["params"] or {}, Mapping):
            named = {name: arguments[name] for name in _NAMED if arguments[name] is not None}
            if twice := sorted(named.keys() & params.keys()):
                raise InputError(f"{twice[0]} is given both by itself and in params. Give it once.")
            values["params"] = plain_values({**params, **named})
        return validated(cls, plain_values(values))

    @field_validator("n_jobs")
    @classmethod
    def _check_n_jobs(cls, n_jobs: int | None) -> int | None:
        if n_jobs == 0:
            raise ValueError("give a number of threads, or -1 for all")
        return n_jobs

    @field_validator("device")
    @classmethod
    def _check_device(cls, device: str) -> str:
        kind, _, number = device.partition(":")
        if device not in ("cpu", "cuda") and not (kind == "cuda" and number.isdecimal()):
            raise ValueError("give cpu, cuda or cuda:N")
        return "cuda:0" if device == "cuda" else device

    @property
    def threads(self) -> int:
        return int(effective_n_jobs(self.n_jobs))


def choose_params(options: Options, table: TableInfo) -> Params:
    """The preset's recipe for these columns, overridden by what the user fixed."""
    space = load_space(FAMILY, table, options.preset)
    return space.complete({**space.recipe, **options.params})


def plain_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """NumPy scalars, as a scikit-learn search samples them, to Python numbers."""
    return {name: v.item() if isinstance(v, np.generic) else v for name, v in values.items()}
