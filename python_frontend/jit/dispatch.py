"""Selection of a kernel's specialization for a call, from the cache or by compilation."""

import os
import threading
from itertools import takewhile
from types import FunctionType
from typing import Any

from sdfg.ir.serialize import serialize_value
from sdfg.linkstage.support.cache import compute_digest
from sdfg.python_frontend.errors import UnsupportedError
from sdfg.python_frontend.input_guards import classify_input, hash_code_object, resolve_inputs
from sdfg.python_frontend.jit.extension import get_process_state
from sdfg.python_frontend.jit.specializations import DispatchEntry, Specialization
lazy from sdfg.python_frontend.jit.compile_kernel import compile_specialization

MAX_SPECULATIONS = 8  # Per argument signature. The next specialization accepts any sizes.
MAX_SPECIALIZATIONS = 64  # Per kernel in memory, and per argument signature in the cache.

type Roots = tuple[FunctionType, tuple[Any, ...], dict[str, Any]]

_compile_lock = threading.RLock()  # Protects the tables of loaded specializations and libraries.
os.register_at_fork(
    before=_compile_lock.acquire,
    after_in_parent=_compile_lock.release,
    after_in_child=_compile_lock._at_fork_reinit,  # type: ignore[attr-defined]
)


class Dispatcher:
    def __init__(self, function: FunctionType, target: str) -> None:
        self._function, self._target = function, target
        self._loaded: dict[Specialization, DispatchEntry] = {}
        self.dispatch_table: tuple[DispatchEntry, ...] = ()
        self.run: Any = lambda *_: NotImplemented
        if os.environ.get("SDFG_DISABLE", "0") not in ("", "0") or _is_excluded(function):
            self.run = lambda _, function, args, keywords: function(*args, **keywords)

    def prepare_and_run(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        roots = (self._function, args, keywords)
        for step in (self._load_cached, self._compile_specialization, self._compile_for_any_sizes):
            with _compile_lock:
                step(roots)
            if (result := self.run(self.dispatch_table, *roots)) is not NotImplemented:
                return result
        raise RuntimeError(
            f"no specialization of {self._function.__name__} passes its input guards, because an "
            "attribute or global that it reads changes on every access"
        )

    def _list_cache_keys(self, roots: Roots) -> list[str]:
        function, args, keywords = roots
        signature = [classify_input(argument, True) for argument in (*args, *keywords.values())]
        key = compute_digest(
            get_process_state().identity,
            hash_code_object(function.__code__),
            signature,
            list(keywords),
            self._target,
        )
        return [f"{key}.{index}" for index in range(MAX_SPECIALIZATIONS)]

    def _read_cache(self, roots: Roots) -> list[Specialization]:
        specializations = (
            get_process_state().cache.load_value(key, Specialization)
            for key in self._list_cache_keys(roots)
        )
        return list(takewhile(bool, specializations))  # type: ignore[arg-type]

    def _load_cached(self, roots: Roots) -> None:
        options = get_process_state().options
        for specialization in (
            () if options.save_temps or options.report else self._read_cache(roots)
        ):
            self._add_specialization(specialization, roots)

    def _add_specialization(self, specialization: Specialization, roots: Roots) -> None:
        code = self._function.__code__
        if (objects := resolve_inputs(specialization.frame.inputs, roots)) is None:
            return
        name = f"{code.co_filename}:{code.co_firstlineno}"
        if (
            region_index := get_process_state().load_region(
                specialization.library, specialization.symbol, name
            )
        ) is None:
            return
        self._loaded.pop(specialization, None)
        self._loaded[specialization] = specialization.frame.create_dispatch_entry(
            region_index, objects
        )
        self._loaded = dict(list(self._loaded.items())[-MAX_SPECIALIZATIONS:])
        by_priority = sorted(self._loaded, key=lambda candidate: not candidate.speculates)
        self.dispatch_table = tuple(map(self._loaded.__getitem__, by_priority))
        self.run = get_process_state().extension.run_kernel

    def _compile_specialization(self, roots: Roots, speculates: bool = True) -> None:
        get_process_state().start_extension_build()
        matching_count = sum(
            resolve_inputs(candidate.frame.inputs, roots) is not None for candidate in self._loaded
        )
        try:
            specialization = compile_specialization(
                roots, speculates and matching_count < MAX_SPECULATIONS, self._target
            )
        except UnsupportedError:
            if not speculates or matching_count < MAX_SPECULATIONS:
                raise
            # Translation requires size guards.
            specialization = compile_specialization(roots, True, self._target)
        keys, cached_specializations = self._list_cache_keys(roots), self._read_cache(roots)
        if specialization not in cached_specializations:
            get_process_state().cache.write_entry(
                keys[min(len(cached_specializations), len(keys) - 1)],
                serialize_value(specialization),
            )
        self._add_specialization(specialization, roots)
        get_process_state().cache.evict_entries()

    def _compile_for_any_sizes(self, roots: Roots) -> None:
        self._compile_specialization(roots, speculates=False)


def _is_excluded(function: FunctionType) -> bool:
    options = get_process_state().options
    return options.is_disabled or options.is_excluded(
        function.__name__, function.__code__.co_filename
    )
