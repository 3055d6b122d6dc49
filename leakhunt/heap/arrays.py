"""What numpy does too, but too slowly for a whole heap."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def distinct(*arrays: ArrayLike) -> NDArray[Any]:
    """The values in any of the arrays, in order. From numpy 2.3, `unique` hashes them, which is far slower."""
    values = np.concatenate(arrays, axis=None)
    values.sort()
    is_first = np.ones(len(values), bool)
    is_first[1:] = values[1:] != values[:-1]
    return values[is_first]
