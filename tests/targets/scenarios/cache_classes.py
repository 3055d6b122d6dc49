"""Hand-written caches, which some scenarios use well and others badly."""

import collections


class Cache:
    def __init__(self, max_size):
        self.max_size = max_size
        self.entries, self.ages = collections.OrderedDict(), {}

    def put(self, key, value):
        self.entries[key] = value  # large_limit
        if len(self.entries) > self.max_size:
            self.entries.popitem(last=False)


class Slotted:
    __slots__ = ("_capacity", "data")
