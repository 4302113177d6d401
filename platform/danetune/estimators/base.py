"""What all the estimators share."""

from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.utils import Tags


class TableEstimator(BaseEstimator):  # type: ignore[misc]
    """It takes text and blanks. `_mapping` names the parameter that holds further ones."""

    _mapping: ClassVar[str]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def set_params(self, **params: Any) -> Self:
        """`MAPPING__NAME` sets one entry of a dict, so that a search can vary each by itself."""
        prefix = f"{self._mapping}__"
        nested = [key for key in params if key.startswith(prefix)]
        entries = {key.removeprefix(prefix): params.pop(key) for key in nested}
        super().set_params(**params)
        if entries:
            setattr(self, self._mapping, {**(getattr(self, self._mapping) or {}), **entries})
        return self
