"""What numpy does too, but too slowly for a whole heap."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Comparing a column with each of so many values takes no longer than looking all of it up in a mask.
FEW_VALUES = 6
# In rows. Work on so many at a time needs a few megabytes, and is worth handing to a thread.
PIECE = 1 << 20


def pieces(count: int, size: int | None = None) -> list[slice]:
    """Divides so many rows into slices of `size`, or else of PIECE."""
    size = size or PIECE
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def among(values: Sequence[int] | NDArray[Any], limit: int) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """Returns `isin` for these values, to be given columns of numbers from 0 to below `limit`."""

    def compare(column: NDArray[Any]) -> NDArray[Any]:
        mask = np.zeros(np.shape(column), bool)
        for value in values:
            mask |= column == int(value)
        return mask

    if len(values) <= FEW_VALUES:
        return compare
    is_wanted = np.zeros(limit, bool)
    is_wanted[values] = True
    return lambda column: np.asarray(is_wanted[column])


def distinct(*arrays: ArrayLike) -> NDArray[Any]:
    """The values in any of the arrays, in order. From numpy 2.3, `unique` hashes them, which is far slower."""
    values = np.concatenate(arrays, axis=None)
    values.sort()
    is_first = np.ones(len(values), bool)
    is_first[1:] = values[1:] != values[:-1]
    return values[is_first]
