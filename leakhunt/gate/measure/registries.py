"""Names the lists of callbacks that the interpreter keeps in its own structs, where a snapshot has no name for them."""

import codecs
import gc
import os
from collections.abc import Callable
from functools import partial

REGISTRIES: dict[str, Callable[[Callable[..., None]], None]] = {
    "codecs.register()": codecs.register,
    "os.register_at_fork(before)": lambda callback: os.register_at_fork(before=callback),
    "os.register_at_fork(after_in_parent)": lambda callback: os.register_at_fork(after_in_parent=callback),
    "os.register_at_fork(after_in_child)": lambda callback: os.register_at_fork(after_in_child=callback),
}


def name_of_registry(address: int) -> str | None:
    """Registers a callback that does nothing in each, sees which list has it, and takes it out again.

    The heap must not be frozen, since the collector then finds no referrers.
    """
    markers = {name: partial(_do_nothing) for name in REGISTRIES}
    for name, marker in markers.items():
        REGISTRIES[name](marker)
    names = {}
    for holder in gc.get_referrers(*markers.values()):
        for name, marker in markers.items():
            if type(holder) is list and holder and holder[-1] is marker:
                holder.pop()
                names[id(holder)] = f"callbacks of {name}"
    return names.get(address)


def _do_nothing(*_: object) -> None:
    pass
