"""A table whose label rises and falls with every column, and a search for broken constraints."""

import warnings

import numpy as np
import pandas as pd

from danetune.bundles import onnx_file

DIRECTIONS = {"up": "+", "down": "-", "stamp": "+", "day": "-", "flag": "+"}
# Predictions are rounded in float64, and calibrated ones to 10 decimals of their log odds.
ROUNDING = 1e-9
_FAR = np.array([10, 1e3, 1e9, 1e20, 3e38, 1e39, 1e300, np.inf])
_FAR_DAYS = np.array(["0001", "0999", "1900", "2100", "8999", "9999-12-31"], "datetime64[s]")


def wavy(rows=1000, seed=0):
    """`stamp` is too large for float32, `up` has blanks, and `shop` turns the effect of `down`."""
    rng = np.random.default_rng(seed)
    up, down, stamp, free, noise = rng.normal(size=(5, rows))
    days, shop, flag = rng.integers(700, size=rows), rng.integers(12, size=rows), noise > 0.3
    y = 2 * up + 2 * np.sin(4 * up) + down * (shop % 3 - 1.5) + np.sin(3 * stamp) + free
    y += np.sin(days / 58) - days / 350 + flag * free + rng.normal(0, 0.3, rows)
    return pd.DataFrame(
        {
            "shop": np.char.add("s", shop.astype(str)),
            "up": np.where(rng.random(rows) < 0.1, np.nan, up),
            "free": free,
            "down": down,
            "stamp": 1.7e12 + (1e4 * stamp).round(),
            "day": np.datetime64("2020-01-01", "s") + days * 86_400,
            "flag": flag,
            "y": y,
        }
    )


def ordered_values(column):
    """Values among the column's, between them and far beyond them."""
    if column.dtype == bool:
        return np.array([False, True])
    values = np.sort(column.dropna().to_numpy())
    values = values[:: len(values) // 25]
    far = _FAR_DAYS if values.dtype.kind == "M" else np.concatenate([_FAR, -_FAR, [0]])
    return np.unique(np.concatenate([values, values[:-1] + np.diff(values) / 2, far]))


def worst_break(predict, frame, directions=DIRECTIONS, rows=24):
    """The largest move against a direction, in some rows as each column in turn rises."""
    worst = 0.0
    for name, sign in directions.items():
        values = ordered_values(frame[name])
        swept = frame.iloc[np.arange(rows).repeat(len(values))]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* taken as missing")
            predicted = predict(swept.assign(**{name: np.tile(values, rows)}))
        assert np.isfinite(predicted).all()
        steps = np.diff(predicted.reshape(rows, len(values), -1), axis=1)
        worst = max(worst, (-steps if sign == "+" else steps).max())
    return worst


def in_python(model, positive=None):
    """The positive class's probability, or the prediction and any quantiles."""
    if positive is not None:
        return lambda rows: model.predict_proba(rows)[:, list(model.classes_).index(positive)]
    if len(model.quantiles_):
        return lambda rows: np.column_stack([model.predict(rows), model.predict_quantiles(rows)])
    return model.predict


def in_onnx(bundle, positive_index=None):
    """The same, from the bundle's graph. Every column but `y` must be one of its inputs."""
    graph = (bundle / "model.onnx").read_bytes()

    def as_input(column):
        cells = column.to_numpy()
        cells = cells.astype("datetime64[s]").astype(int) if cells.dtype.kind == "M" else cells
        return (cells if cells.dtype == object else cells.astype(float))[:, None]

    def predict(rows):
        outputs = onnx_file.run(graph, {name: as_input(rows[name]) for name in rows if name != "y"})
        return np.column_stack(outputs) if positive_index is None else outputs[1][:, positive_index]

    return predict
