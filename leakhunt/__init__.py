"""Memory-leak diagnostics for running CPython processes. docs/api.md has the functions."""

from importlib import import_module

# Importing typing would lengthen the time in which Ctrl-C gives the command a traceback.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from leakhunt.api import LeakError, assert_no_leaks, no_cycles, no_leaks, repeats, snapshot, watch, why
    from leakhunt.errors import LeakhuntError
    from leakhunt.listener import listen

__version__ = "0.1.0"
__all__ = [
    "LeakError",
    "LeakhuntError",
    "assert_no_leaks",
    "listen",
    "no_cycles",
    "no_leaks",
    "repeats",
    "snapshot",
    "watch",
    "why",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """The API loads numpy, so it is imported when it is first used."""
        if name not in __all__:
            raise AttributeError(f"module 'leakhunt' has no attribute {name!r}")
        module = {"LeakhuntError": "errors", "listen": "listener"}.get(name, "api")
        return getattr(import_module(f"leakhunt.{module}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
