"""Lazy loading of modules that a third-party library imports but seldom uses."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def defer_imports(*module_names: str) -> Iterator[None]:
    """Make every import of `module_names` lazy inside the `with` block."""
    saved_mode, saved_filter = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(lambda importer, name, members: name in module_names)
    sys.set_lazy_imports("all")
    try:
        yield
    finally:
        sys.set_lazy_imports(saved_mode)
        sys.set_lazy_imports_filter(saved_filter)
