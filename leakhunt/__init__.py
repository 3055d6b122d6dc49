"""Memory-leak diagnostics for running CPython processes."""

__version__ = "0.1.0"
