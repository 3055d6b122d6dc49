"""Tells growth from the turnover of records that differ in shape.

A series follows the paths of the latest snapshot. So as a full cache's records are replaced, it has ever more of them.
"""

import numpy as np

from leakhunt.heap.snapshot import Array

# Growth is turnover if paths that went in the same intervals offset this share of it. The largest offset is left out,
# since one drop is no turnover. So with two intervals the share is a half at most, and less if records differ in size.
OFFSET_SHARE = 1 / 3


def net_of_turnover(on_latest_paths: Array, with_gone: Array) -> Array:
    """For each column, the sizes with the paths that are gone if those went as the others came, and else without.

    What was dropped once, or is in flight now and then, would only hide a leak beside it.
    """
    gains = np.diff(on_latest_paths, axis=0).clip(min=0)
    offsets = np.minimum(gains, np.diff(on_latest_paths - with_gone, axis=0).clip(min=0))
    is_turnover = offsets.sum(axis=0) - offsets.max(axis=0, initial=0) >= OFFSET_SHARE * gains.sum(axis=0)
    return np.where(is_turnover, with_gone, on_latest_paths)
