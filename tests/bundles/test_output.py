"""The ONNX form of the output step, against the NumPy form on the same probabilities."""

import numpy as np
import pytest

from danetune.bundles import onnx_file
from danetune.bundles.output import Output
from danetune.features.graph import Graph
from danetune.tables.target import Target

EPSILON = np.finfo(np.float64).eps


def run_in_onnx(output, probabilities):
    """The predicted classes and the calibrated probabilities."""
    classes = probabilities.shape[1]
    task, positive = ("binary", 1) if classes == 2 else ("multiclass", None)
    target = Target(name="label", task=task, classes=tuple(range(classes)), positive=positive)
    graph = Graph()
    columns = [graph.input(str(k), np.float64) for k in range(classes)]
    predicted, calibrated = output.onnx(columns[0].op("Concat", *columns[1:], axis=1), target)
    outputs = {"prediction": (predicted, []), "probabilities": (calibrated, [classes])}
    inputs = {str(k): probabilities[:, [k]] for k in range(classes)}
    return onnx_file.run(onnx_file.serialise(graph, outputs), inputs)


@pytest.mark.parametrize("classes", [2, 3])
def test_rows_that_differ_only_by_rounding_error_are_tied_in_both_forms(classes):
    small = 2e-16 * (1 + np.arange(201) * EPSILON)
    raw = np.stack([1 - (classes - 1) * small, *[small] * (classes - 1)], axis=1)
    output = Output(scale=0.03, shift=-0.001)
    assert len(np.unique(raw, axis=0)) > 100
    assert len(np.unique(output(raw), axis=0)) == 1
    assert len(np.unique(run_in_onnx(output, raw)[1], axis=0)) == 1


@pytest.mark.parametrize("classes", [3, 5])
def test_equal_rows_stay_equal_at_any_position_in_a_batch(classes):
    output = Output(scale=0.6, shift=0.1)
    for row in np.random.default_rng(0).dirichlet(np.ones(classes), 50):
        assert len(np.unique(run_in_onnx(output, np.tile(row, (7, 1)))[1], axis=0)) == 1


def test_classes_that_differ_only_by_rounding_error_are_tied_in_both_forms():
    offsets = np.arange(-50, 51) * EPSILON
    raw, output = np.stack([0.5 - offsets, 0.5 + offsets], axis=1), Output(scale=1.7)
    predicted, calibrated = run_in_onnx(output, raw)
    assert (output(raw) == 0.5).all()
    assert (calibrated == 0.5).all()
    assert not predicted.any()


@pytest.mark.parametrize(("non_negative", "wanted"), [(True, [0, 0, 2]), (False, [-3, 0, 2])])
def test_both_forms_floor_a_regression_alike(non_negative, wanted):
    output, graph, raw = Output(non_negative=non_negative), Graph(), np.array([[-3.0], [0], [2]])
    values = output.onnx_values(graph.input("raw", np.float64) * 1.0)
    (served,) = onnx_file.run(onnx_file.serialise(graph, {"out": (values, [1])}), {"raw": raw})
    assert served[:, 0].tolist() == output(raw[:, 0]).tolist() == wanted


@pytest.mark.parametrize("classes", [2, 5])
def test_both_forms_round_alike(classes):
    raw = np.random.default_rng(0).dirichlet(np.full(classes, 0.3), 100)
    raw[0] = np.eye(classes)[0]
    output = Output(scale=0.6, shift=-0.4)
    # Rounding to 10 decimals moves a probability by up to 5e-11 of itself.
    np.testing.assert_allclose(run_in_onnx(output, raw)[1], output(raw), rtol=1e-13)
