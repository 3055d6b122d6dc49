"""Fills a bounded cache and a table that soon has all its keys. Each line of input is a round of work.

With the argument `leaky`, it also keeps each request.
"""

import functools
import itertools
import sys

TEMPLATES, SEEN = {}, []
numbers = itertools.count()


@functools.lru_cache(maxsize=5000)
def render(number):
    return bytes(2000)


def work():
    for number in itertools.islice(numbers, 200):
        render(number)
        TEMPLATES[number % 400] = bytes(3000)
        if "leaky" in sys.argv:
            SEEN.append(bytes(4000))


print("ready", flush=True)
for _ in sys.stdin:
    work()
    print("ready", flush=True)
