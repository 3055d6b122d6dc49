"""Runs in the interpreter that is being verified: makes objects, and prints what objgraph and pympler say of them."""

import collections
import json
import sys

import objgraph
from pympler.asizeof import asizeof


class Plain:
    def __init__(self, number: int) -> None:
        self.number = number


class Slotted:
    __slots__ = ("number",)


class Mapping(collections.OrderedDict):  # type: ignore[type-arg]
    pass


class Failure(Exception):
    pass


instances = [
    [Plain(number) for number in range(1100)],
    [Slotted() for _ in range(1200)],
    [Mapping(number=number) for number in range(1300)],
    [Failure(number) for number in range(1400)],
]
# pympler adds up sys.getsizeof, which is too low for instances, small ints and some bytearrays. These have none.
numbers = range(10**12, 10**12 + 500)
structures = [
    [f"text {number}" * (number % 7 + 1) for number in numbers],
    [chr(number % 50_000 + 1000) * 3 for number in numbers],
    {number: number / 7 for number in numbers},
    {bytes(number % 1000 + 2) for number in numbers},
    [(number << 70, [number + 1]) for number in numbers],
]
counts = {
    f"__main__.{cls.__name__}": objgraph.count(f"__main__.{cls.__name__}") for cls in (Plain, Slotted, Mapping, Failure)
}
print(json.dumps([counts, [(id(each), asizeof(each, align=1)) for each in structures]]), flush=True)
sys.stdin.read()
