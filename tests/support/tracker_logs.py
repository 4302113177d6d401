"""Read back what was sent to TensorBoard and to MLflow."""

import os
import struct
from collections import defaultdict
from urllib.parse import quote

import pytest
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.plugin_hparams_pb2 import HParamsPluginData

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
IGNORE_MLFLOW_WARNING = pytest.mark.filterwarnings("ignore::sqlalchemy.exc.SADeprecationWarning")


def _events(content):
    """Parse a TFRecord file, where each event is framed by its length and two checksums."""
    start = 0
    while start < len(content):
        (size,) = struct.unpack_from("<Q", content, start)
        yield Event.FromString(content[start + 12 : start + 12 + size])
        start += size + 16


def in_tensorboard(folder):
    """One fit's parameters, and the (step, value) pairs of each scalar."""
    params, scalars = {}, defaultdict(list)
    for event in (e for path in sorted(folder.iterdir()) for e in _events(path.read_bytes())):
        for value in event.summary.value:
            if value.HasField("simple_value"):
                scalars[value.tag.removeprefix("ray/tune/")].append(
                    (event.step, value.simple_value)
                )
            data = HParamsPluginData.FromString(value.metadata.plugin_data.content)
            for name, parameter in data.session_start_info.hparams.items():
                params[name] = getattr(parameter, parameter.WhichOneof("kind"))
    return params, dict(scalars)


def in_mlflow(database, experiment="danetune"):
    """A client, and the experiment's runs by name."""
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{quote(str(database))}")
    runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    return client, {run.info.run_name: run for run in runs}
