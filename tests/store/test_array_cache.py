import os
import shutil
from types import SimpleNamespace

import numpy as np

from evalcore.system import array_cache
from evalcore.system.array_cache import cached_arrays


def reader(folder, computed):
    def read(key, size=1000):
        def compute():
            computed.append(key)
            return {"states": np.full(size, key, np.uint8)}

        assert cached_arrays(folder, key, compute)["states"].tolist() == [key] * size

    return read


def test_the_least_recently_used_arrays_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr(array_cache, "CACHE_BYTES", 3000)
    computed = []
    read = reader(tmp_path, computed)
    for key in (1, 2, 1, 3, 1, 2):
        read(key)
        for file in tmp_path.iterdir():  # The clock of files is too coarse to order them.
            os.utime(file, (0, file.stat().st_mtime - 10))
    assert computed == [1, 2, 3, 2]
    read(4, size=4000)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_damaged_file_is_computed_again(tmp_path):
    computed = []
    read = reader(tmp_path, computed)
    read(7)
    (file,) = tmp_path.iterdir()
    whole = file.read_bytes()
    for damaged in (whole[:500] + b"\0" + whole[501:], whole[:500], b""):
        file.write_bytes(damaged)
        read(7)
    read(7)
    assert computed == [7] * 4


def test_nothing_is_kept_on_a_disk_that_is_nearly_full(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=array_cache.CACHE_BYTES))
    reader(tmp_path, [])(1)
    assert not list(tmp_path.iterdir())
