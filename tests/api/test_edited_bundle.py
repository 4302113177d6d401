import json

import pytest

import danetune
from support.runs import make_run, mixed_frame


def edit(path, change):
    keys = json.loads(path.read_text())
    change(keys)
    path.write_text(json.dumps(keys))


def test_a_run_does_not_bypass_an_edit_of_its_bundle(tmp_path):
    run = make_run(tmp_path / "run", mixed_frame(), families="danet")
    manifest = run / "models/best/manifest.json"
    for status in ("finished", "running"):
        edit(run / "run.json", lambda keys, status=status: keys.update(status=status))
        for threshold, message in ((0.9, "were edited"), ("high", "output.threshold")):
            edit(manifest, lambda keys, value=threshold: keys["output"].update(threshold=value))
            for path in (run, manifest.parent):
                with pytest.raises(danetune.InputError, match=message):
                    danetune.load(path)
