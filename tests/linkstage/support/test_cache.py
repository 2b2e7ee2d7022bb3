"""Eviction from the link cache."""

import os
import time

from sdfg.linkstage.support.cache import Cache


def test_trim_evicts_least_recently_used_and_keeps_foreign_files(working_directory, monkeypatch):
    monkeypatch.setenv("SDFG_CACHE_DIR", str(working_directory))
    cache, names = Cache(working_directory), [digit * 32 + ".o" for digit in "012"]
    for age_days, name in enumerate([*names, "notes.txt"], 1):
        os.utime(cache.write_entry(name, bytes(100)), (0, time.time() - age_days * 86400))
    cache.find_entry(names[2])
    cache.evict_entries(max_bytes=250)
    assert {path.name for path in working_directory.glob("*.*")} == {
        names[0],
        names[2],
        "notes.txt",
    }
