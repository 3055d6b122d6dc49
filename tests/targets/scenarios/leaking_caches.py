"""Caches with no limit, or with one that does not help."""

import functools

from cache_classes import Cache, Slotted
from workload import payload, serial, serve


class Store:
    def __init__(self):
        self.items = []

    @functools.lru_cache(maxsize=None)  # noqa: B019, UP033
    def look_up(self, key):
        return key


cache = {}


def unbounded_cache():
    cache[next(serial)] = payload()  # unbounded_cache


@functools.cache
def render(key):
    return payload()


def cached_function():
    render(next(serial))  # cached_function


def cached_method():
    instance = Store()
    instance.items.append(payload())
    instance.look_up(1)  # cached_method


@functools.lru_cache(maxsize=100_000)
def large(key):
    return payload()


def large_bound():
    large(next(serial))  # large_bound


roomy = Cache(1000)
tiny = Cache(10)
huge = Cache(100_000)
no_cache = Slotted()
no_cache._capacity = 1000
no_cache.data = {}


def large_limit():
    huge.put(next(serial), payload())


def half_evicted():
    tiny.put(next(serial), None)
    tiny.ages[next(serial)] = payload()  # half_evicted


def high_water_mark():
    roomy.ages[next(serial)] = payload()  # high_water_mark
    roomy.max_size = len(roomy.ages) + 1


def limit_of_no_cache():
    no_cache.data[next(serial)] = payload()  # limit_of_no_cache


def unseen_limit():
    cache[next(serial)] = payload()
    if len(cache) // 1000:
        cache.popitem()  # unseen_limit


def beside_a_full_cache():
    while len(roomy.entries) < roomy.max_size:
        roomy.put(next(serial), None)
    roomy.ages[next(serial)] = payload()  # beside_a_full_cache


serve(globals())
