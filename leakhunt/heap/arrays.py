"""What numpy does too, but too slowly for a whole heap."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Comparing a column with each of so many values takes no longer than looking all of it up in a mask.
FEW_VALUES = 6


def among(column: NDArray[Any], values: Sequence[int] | NDArray[Any], limit: int) -> NDArray[Any]:
    """`isin`, for numbers from 0 to below `limit`."""
    if len(values) > FEW_VALUES:
        is_wanted = np.zeros(limit, bool)
        is_wanted[values] = True
        return np.asarray(is_wanted[column])
    mask = np.zeros(np.shape(column), bool)
    for value in values:
        mask |= column == int(value)
    return mask


def distinct(*arrays: ArrayLike) -> NDArray[Any]:
    """The values in any of the arrays, in order. From numpy 2.3, `unique` hashes them, which is far slower."""
    values = np.concatenate(arrays, axis=None)
    values.sort()
    is_first = np.ones(len(values), bool)
    is_first[1:] = values[1:] != values[:-1]
    return values[is_first]
