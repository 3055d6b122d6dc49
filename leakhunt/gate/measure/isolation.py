"""The analysis shares a process with the checked code, and must not depend on that code's settings."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def isolated() -> Iterator[None]:
    """Sets aside the warning filters and numpy's error state. The checked code must never run inside this."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # A run with no suspect imports this module, and never needs numpy.
        import numpy as np

        with np.errstate(all="ignore"):
            yield
