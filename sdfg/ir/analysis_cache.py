"""Caches for the analyses of nodes and expressions."""

from collections.abc import Callable
from functools import lru_cache
from typing import cast

_clear_functions: list[Callable[[], None]] = []


def cache_analysis[F: Callable[..., object]](analysis: F) -> F:
    """Memoize `analysis` in an LRU cache, whose bound keeps the memory of a large link constant."""
    wrapper = lru_cache(maxsize=1 << 15)(analysis)
    _clear_functions.append(wrapper.cache_clear)
    return cast(F, wrapper)


def clear_analysis_caches() -> None:
    """Clear all analysis caches. Equal memlets may differ in `source_text`, so a stale entry would
    make a report depend on earlier regions.
    """
    for clear in _clear_functions:
        clear()
