"""A loaded model of any family, or an ensemble, can be carried to another process."""

import io
import json
import os
import pickle
import subprocess
import sys
import tarfile

import cloudpickle
import joblib
import numpy as np
import pandas as pd
import pytest

import danetune
from support.make_fixture import FIXTURES
from support.runs import FAMILIES

MODELS = [*FAMILIES, "best"]
# A server that loads its models, warms them up and forks. Prints each child's exit status.
SERVER = """
import json, os, pickle, signal, sys
import numpy as np, pandas as pd
import danetune

def in_child(check):
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    signal.alarm(30)
    os._exit(0 if check() else 3)

def agrees(model):
    alone = model.predict_proba(rows.iloc[0].to_dict())
    is_close = np.allclose(alone, wanted[0], atol=1e-6)
    return is_close and np.array_equal(model.predict_proba(rows), wanted)

def check():
    unpickled = pickle.loads(pickle.dumps(model))
    return agrees(model) and agrees(unpickled) and in_child(lambda: agrees(model)) == 0

# Enough rows for every library to use its threads.
rows, statuses = pd.concat([pd.read_csv("rows.csv")] * 200), {}
for name in sys.argv[1:]:
    model = danetune.load(f"run/models/{name}")
    wanted = model.predict_proba(rows)
    statuses[name] = in_child(check) or int(not agrees(model))
    if statuses[name] == -signal.SIGALRM:
        break
print(json.dumps(statuses))
"""


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    with tarfile.open(FIXTURES / "run1-bundle1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    assert len(json.loads((folder / "run/models/best/manifest.json").read_text())["members"]) > 1
    return folder


def through_joblib(model):
    joblib.dump(model, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_pickles_after_use(kept, name):
    model, rows = danetune.load(kept / "run/models" / name), pd.read_csv(kept / "rows.csv")
    wanted, (effects, _) = model.predict_proba(rows), model.explain(rows[:1])
    copies = [pickle.loads(dumps(model)) for dumps in (pickle.dumps, cloudpickle.dumps)]
    for copy in (*copies, through_joblib(model)):
        np.testing.assert_array_equal(copy.predict_proba(rows), wanted)
    pd.testing.assert_frame_equal(copy.explain(rows[:1])[0], effects)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_every_model_predicts_the_same_after_a_fork(kept):
    # With one thread, OpenMP starts no workers for a fork to lose.
    threads = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    command = [sys.executable, "-c", SERVER, *MODELS]
    server = subprocess.run(command, cwd=kept, env=threads, capture_output=True, text=True)
    assert server.returncode == 0, server.stderr
    assert json.loads(server.stdout) == dict.fromkeys(MODELS, 0), server.stderr
