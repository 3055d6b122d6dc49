"""Reads the length and the new entries of a live container, without running any of the checked code."""

import gc
from collections import deque
from collections.abc import Iterable
from contextvars import Context
from functools import _lru_cache_wrapper as LruCache
from itertools import chain, islice
from typing import Any

ORDERED = (list, dict, deque)
CONTAINERS = (*ORDERED, set, bytearray, Context, LruCache)
CONTEXT = "_contextvars.Context"  # as a snapshot names the type


class Container:
    """A live container. It is read by its built-in type's own methods, so that no code of a subclass runs."""

    def __init__(self, obj: Any) -> None:
        self.obj = obj
        self._base: Any = next(each for each in CONTAINERS if issubclass(type(obj), each))

    @staticmethod
    def can_be(obj: object) -> bool:
        return issubclass(type(obj), CONTAINERS)

    def length(self) -> int:
        return int(self.obj.cache_info().currsize if self._base is LruCache else self._base.__len__(self.obj))

    @property
    def limit(self) -> int | None:
        """The most entries that the interpreter lets it have."""
        if self._base is LruCache:
            return self.obj.cache_info().maxsize  # type: ignore[no-any-return]
        return self.obj.maxlen if self._base is deque else None

    def newest(self, count: int) -> list[int]:
        """The addresses of its last items or keys. A set has no order, and so none."""
        return list(map(id, islice(self._base.__reversed__(self.obj), count))) if self._base in ORDERED else []

    def mark(self) -> set[int]:
        """What `entries_since` needs to know of the present. A list or a dict has its new entries at the end."""
        return set() if self._base in (list, dict) else set(map(id, self._parts()))

    def entries_since(self, mark: set[int], gained: int) -> Iterable[object]:
        if self._base is list:
            return islice(list.__reversed__(self.obj), gained)
        if self._base is dict:
            return chain.from_iterable(islice(reversed(dict.items(self.obj)), gained))
        return (each for each in self._parts() if id(each) not in mark)

    def _parts(self) -> Iterable[object]:
        """The collector is shown only the root of the tree in which a context has its variables."""
        return chain.from_iterable(self.obj.items()) if self._base is Context else gc.get_referents(self.obj)


class _TableOfLinks(Container):
    """An lru_cache has its keys in a dict too. Each value is a link, which its list of links also refers to."""

    def entries_since(self, mark: set[int], gained: int) -> Iterable[object]:
        return chain(super().entries_since(mark, gained), islice(reversed(self.obj.values()), gained))


def with_its_table(obj: object) -> list[Container]:
    if type(obj) is not LruCache:
        return [Container(obj)]
    *_, table = (each for each in gc.get_referents(obj) if type(each) is dict and each is not vars(obj))
    return [Container(obj), _TableOfLinks(table)]
