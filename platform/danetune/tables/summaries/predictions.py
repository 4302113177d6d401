"""Add a model's own part to its table's summaries: importances, and held-out predictions."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from danetune.objective import points
from danetune.tables.cells.text import Floats
from danetune.tables.dataset import GROUP, LABEL
from danetune.tables.summaries import PredictionSummary, Summaries
from danetune.tables.summaries.bins import make_histogram
from danetune.tables.summaries.dependence import Binned, Clusters, Structure, measure_dependence
from danetune.tables.target import Target

_BINS = 20
# Held-out rows were predicted by one fold's models. The delivered bag is less spread than those,
# and a refit is another model. This share of the labels' mean absolute deviation allows for both.
_TOLERANCE = 0.15


def with_model(
    summaries: Summaries, importances: Mapping[str, float], predictions: PredictionSummary | None
) -> Summaries:
    """`importances` may be of any scale. One below 0 is noise, and counts as 0."""
    total = sum(max(value, 0) for value in importances.values())
    shares = {name: round(value / total, 4) for name, value in importances.items() if value > 0}
    return summaries.model_copy(update={"importances": shares, "predictions": predictions})


def tracked_values(predicted: np.ndarray, target: Target) -> Floats:
    """The predicted number, or the positive class's probability."""
    return points(predicted) if target.positive is None else predicted[:, target.positive]


def summarise_predictions(
    predicted: np.ndarray, roles: pa.Table, target: Target
) -> PredictionSummary | None:
    """`roles` has the labels and any groups of the predicted rows. None if there are too few."""
    if not np.isfinite(predicted := predicted.astype(float)).all():
        return None
    histogram, shares, tolerance = None, [], 0.0
    if target.task == "multiclass":
        shares = [float(f"{share:.4g}") for share in predicted.mean(axis=0)]
        binned = Binned(1 + predicted.argmax(axis=1), ordered=False)
    elif histogram := make_histogram(values := tracked_values(predicted, target), _BINS):
        binned = Binned(1 + histogram.bins(values), ordered=True)
    else:
        return None
    if not target.classes:
        labels = roles[LABEL].to_numpy()
        tolerance = float(f"{_TOLERANCE * np.abs(labels - labels.mean()).mean():.2g}")
    groups = Clusters.of(roles[GROUP].to_numpy()) if GROUP in roles.column_names else None
    return PredictionSummary(
        rows=len(predicted),
        histogram=histogram,
        tolerance=tolerance,
        shares=shares,
        dependence=measure_dependence([binned], Structure(groups)),
    )
