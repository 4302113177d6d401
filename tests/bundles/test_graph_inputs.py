"""A graph reads times in UTC, and percentages, as Python does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import danetune
from danetune.bundles import onnx_file


def test_a_graph_takes_times_in_utc_and_percentages_as_fractions(tmp_path):
    rng = np.random.default_rng(0)
    seconds, rates = rng.integers(1.6e9, 1.7e9, 200), rng.uniform(5, 25, 200).round(2)
    stamps = pd.to_datetime(seconds, unit="s", utc=True).tz_convert("America/Los_Angeles")
    X = pd.DataFrame({"at": stamps, "rate": [f"{rate}%" for rate in rates]})
    model = danetune.DANetRegressor(depth=2, epochs=3, random_state=0)
    model.fit(X, stamps.hour + rates).save(tmp_path)
    expected, graph = model.predict(X), (tmp_path / "model.onnx").read_bytes()
    # The second are far above the training rows, where a hundredth of them would fit.
    for given in (rates, 100 * rates):
        inputs = {"at": seconds[:, None].astype(float), "rate": given[:, None] / 100}
        in_python = model.predict(X.assign(rate=[f"{rate}%" for rate in given]))
        assert_allclose(onnx_file.run(graph, inputs)[0], in_python, rtol=1e-4)
    with pytest.warns(UserWarning, match="rescaled .* 200 in 'rate'"):
        local = danetune.load(tmp_path).predict(X.assign(at=stamps.tz_localize(None), rate=rates))
    assert_allclose(local, expected, rtol=1e-6)
