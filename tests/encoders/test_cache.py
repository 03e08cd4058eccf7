import os

import numpy as np
import pytest

from placekind import PlacekindError
from placekind.encoders.cache import Cache, content_key

KEYS = [content_key(str(number)) for number in range(20)]
KILOBYTE = np.zeros(1000, np.uint8)


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PLACEKIND_CACHE", str(tmp_path))


def test_past_the_limit_the_longest_unused_entries_go(monkeypatch):
    monkeypatch.setenv("PLACEKIND_CACHE_GB", "0.00001")
    cache = Cache()
    for time, key in enumerate(KEYS):
        cache.put(key, KILOBYTE)
        os.utime(cache.path(key), (time, time))
        assert cache.get(KEYS[0]) is not None
        assert cache.size() <= 10_000
    assert cache.get(KEYS[1]) is None
    assert np.array_equal(cache.get(KEYS[-1]), KILOBYTE)


def test_many_runs_keep_to_the_limit_and_seldom_list_the_files(monkeypatch):
    monkeypatch.setenv("PLACEKIND_CACHE_GB", "0.00002")
    listings, entries = [], Cache._entries
    monkeypatch.setattr(Cache, "_entries", lambda cache: listings.append(1) or entries(cache))
    for key in KEYS:
        Cache().put(key, KILOBYTE)
    assert len(listings) == 2  # At the start, and once it is full.
    assert Cache().size() <= 20_000


def test_a_damaged_entry_is_a_miss():
    cache = Cache()
    cache.put(KEYS[0], KILOBYTE)
    cache.path(KEYS[0]).write_bytes(cache.path(KEYS[0]).read_bytes()[:500])
    assert cache.get(KEYS[0]) is None


def test_it_is_private_and_clearing_it_spares_other_files(placekind, tmp_path):
    (tmp_path / "mine.txt").touch()
    Cache().put(KEYS[0], KILOBYTE)
    assert Cache().folder.stat().st_mode & 0o077 == 0
    assert str(Cache().folder) in placekind("cache", "info").out
    assert placekind("cache", "clear").code == 0
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_an_unwritable_cache_does_not_stop_the_run(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PLACEKIND_CACHE", str(tmp_path / "file"))
    Cache().put(KEYS[0], KILOBYTE)
    assert Cache().get(KEYS[0]) is None


def test_a_bad_limit_is_explained(monkeypatch):
    monkeypatch.setenv("PLACEKIND_CACHE_GB", "lots")
    with pytest.raises(PlacekindError, match="must be a number"):
        Cache()
