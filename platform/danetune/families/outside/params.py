"""The parameters of a `--teacher`: how it is fed. Its own settings are its constructor's."""

from pydantic import PositiveFloat, PositiveInt

from danetune.families.dense_params import DenseParams


class TeacherParams(DenseParams):
    """estimator: MODULE:CLASS, which `--teacher` sets.

    max_rows: it is fitted on a sample of at most so many rows.
    timeout: the seconds that one call to it may take.
    """

    estimator: str = ""
    max_rows: PositiveInt = 100_000
    timeout: PositiveFloat = 1800.0
