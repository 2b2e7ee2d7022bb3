"""Selects the back ends for a set of options, from the built-in table or from a plugin."""

from sdfg.linkstage.support.options import Options
from sdfg.linkstage.targets.backend import Backend
from sdfg.linkstage.targets.registry import BACKENDS, HOST_TARGET, is_builtin_target
lazy from sdfg.linkstage.api.plugin_backend import PluginBackend


def load_backend(options: Options) -> Backend:
    """Return the back end for `options.target`. Raise a `UsageError` if it cannot be loaded."""
    if not is_builtin_target(options.target):
        return PluginBackend(options.target)
    return BACKENDS[HOST_TARGET if options.is_disabled else options.target](options)


def load_backend_chain(options: Options) -> tuple[Backend, ...]:
    """Return the back ends whose regions a hook tries, in order. The last one runs on the host."""
    backend = load_backend(options)
    if backend.info.has_device_memory:
        return backend, BACKENDS[HOST_TARGET](options)
    return (backend,)


def can_cache_plans(options: Options) -> bool:
    """Return whether plans for `options` may be cached. A plugin's code can change undetected."""
    return options.is_cacheable and is_builtin_target(options.target)
