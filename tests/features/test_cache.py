"""The node's cache: filled once, bounded, and never left with half an entry."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from danetune.features.cache import Cache


def use(cache, key, content=b"x" * 100):
    with cache.entry(key, lambda folder: (folder / "file").write_bytes(content)) as folder:
        return {file.name: file.read_bytes() for file in folder.iterdir()}


def cached_keys(cache):
    return sorted(path.name for path in cache.folder.iterdir() if path.is_dir())


def test_concurrent_callers_share_one_fill(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        got = pool.map(lambda asker: use(Cache(tmp_path), "a", bytes([asker])), range(8))
        assert len({files["file"] for files in got}) == 1


def test_the_least_recently_used_entry_is_evicted(tmp_path):
    cache = Cache(tmp_path, max_bytes=250)
    for moment, key in enumerate("ab"):
        use(cache, key)
        os.utime(tmp_path / key, (moment, moment))
    use(cache, "a")
    use(cache, "c")
    assert cached_keys(cache) == ["a", "c"]


def test_an_entry_in_use_or_just_filled_is_not_evicted(tmp_path):
    cache = Cache(tmp_path, max_bytes=1)
    with cache.entry("a", lambda folder: (folder / "file").write_text("large")):
        use(cache, "b")
        assert cached_keys(cache) == ["a", "b"]
    use(cache, "c")
    assert cached_keys(cache) == ["c"]


def test_a_filler_that_fails_leaves_nothing(tmp_path):
    def fill(folder):
        (folder / "half").touch()
        raise InterruptedError

    with pytest.raises(InterruptedError), Cache(tmp_path).entry("a", fill):
        pass
    assert cached_keys(Cache(tmp_path)) == []


def test_a_filler_that_dies_is_replaced(tmp_path):
    script = """if True:
        import os, pathlib
        from danetune.features.cache import Cache
        def fill(folder):
            (folder / "half").touch()
            os._exit(9)
        Cache(pathlib.Path()).entry("a", fill).__enter__()"""
    assert subprocess.call([sys.executable, "-c", script], cwd=tmp_path) == 9
    assert use(Cache(tmp_path), "a", b"whole") == {"file": b"whole"}
    assert cached_keys(Cache(tmp_path)) == ["a"]
