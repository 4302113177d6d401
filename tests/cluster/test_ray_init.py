import pytest
import ray

from danetune.cluster.ray_init import connect
from danetune.errors import InputError


def test_a_caller_on_ray_client_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(ray.util.client.ray, "is_connected", lambda: True)
    monkeypatch.setattr(ray, "init", pytest.fail)
    with pytest.raises(InputError, match="Ray Client"), connect(None, tmp_path):
        pass
