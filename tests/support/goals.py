"""Seeded regressions whose mean, median and quantiles are known, and differ."""

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.stats import norm

from danetune.api.family_choice import choose_families
from danetune.api.prepare import prepare_table
from danetune.features.cache import Cache
from danetune.features.fold import Fold
from danetune.settings import make_settings

SIGMA = 0.8


def median_price(rows):
    return 50 * np.exp(0.8 * np.asarray(rows["x"]))


def prices(rows=2500, seed=0):
    """Log-normal. The mean is 1.38 times the median, and the best relative guess 0.53 times."""
    x, other, noise = np.random.default_rng(seed).normal(size=(3, rows))
    frame = pd.DataFrame({"x": x, "other": other})
    return frame.assign(y=median_price(frame) * np.exp(SIGMA * noise))


def claim_rate(rows):
    return 0.5 * np.exp(0.7 * np.asarray(rows["x"]))


def claims(rows=2500, seed=0):
    """Poisson counts. Exposures rise with `other`, which does not change the rate."""
    rng = np.random.default_rng(seed)
    x, other = rng.normal(size=(2, rows))
    frame = pd.DataFrame({"x": x, "other": other, "years": np.exp(other).round(3)})
    return frame.assign(y=rng.poisson(claim_rate(frame) * frame.years))


def true_quantiles(rows, levels):
    spread = np.where(np.asarray(rows["shop"]) == "wild", 3.0, 0.5)
    return 4 * np.asarray(rows["x"])[:, None] + spread[:, None] * norm.ppf(levels)


def uneven(rows=2500, seed=0):
    """One shop's noise is six times the other's."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "shop": rng.choice(["calm", "wild"], rows)})
    spread = np.where(frame.shop == "wild", 3.0, 0.5)
    return frame.assign(y=4 * frame.x + spread * rng.normal(size=rows))


def prepared(frame, **keys):
    settings = make_settings({"table": frame, "target": "y", "holdout": 0} | keys)
    return prepare_table(settings.tables[0], settings, choose_families(settings))


def fold_of(folder, frame, **keys):
    dataset = prepared(frame, **keys).dataset
    return Fold(dataset.info, dataset.shards, Cache(folder / "cache"))


def through_onnx(bundle, frame):
    """The graph's outputs, by name."""
    import onnxruntime

    session = onnxruntime.InferenceSession(str(bundle / "model.onnx"))
    table = pa.table(frame)
    inputs = {i.name: table[i.name].to_numpy()[:, None] for i in session.get_inputs()}
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))
