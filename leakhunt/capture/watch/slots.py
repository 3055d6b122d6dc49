"""Finds the word in which a variable or an attribute keeps its value. A snapshot has only the value."""

from leakhunt.capture.cpython.dicts import key_words
from leakhunt.capture.cpython.interpreter import Interpreter
from leakhunt.capture.cpython.layouts import ABSENT
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import Array, Place, Snapshot

# A pseudo-object has its struct's address, with this bit set.
PSEUDO_BIT = 1 << 62
# Each name takes a read. No module or class has as many as this.
NAME_LIMIT = 20_000
MEMBER = "<Q8xq16x"  # of a PyMemberDef, its name and its offset


def slot_of(interpreter: Interpreter, snapshot: Snapshot, edge: Array) -> int | None:
    """None for an item of a container, and for what C code keeps with no name."""
    owner, (kind, _, name) = int(snapshot.holder_of(edge)), snapshot.label(int(edge))
    address, slots = int(snapshot.address[owner]) & ~PSEUDO_BIT, _Slots(interpreter)
    if kind == Kind.CONTENTS:
        return address + interpreter.layout["sizeof_object"]
    if not name:
        return None
    if kind == Kind.VALUE:
        return slots.in_dict(address, name)
    if kind == Kind.LOCAL and (code := snapshot.code(owner)) and name in code.variables:
        is_generator = snapshot.place[owner] != Place.PSEUDO and snapshot.type_name(owner) != "frame"
        frame = address + interpreter.layout["generator_frame"] if is_generator else address
        return frame + int(interpreter.layout["frame_variables"]) + 8 * code.variables.index(name)
    if kind == Kind.ATTRIBUTE:
        cls = snapshot.class_of(owner)
        member = slots.among_members(address, snapshot.address[snapshot.bases(cls)].tolist(), name)
        return member or slots.among_values(address, int(snapshot.address[cls]), name)
    return None


class _Slots:
    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter, self._layout, self._memory = interpreter, interpreter.layout, interpreter.memory

    def in_dict(self, address: int, name: str) -> int | None:
        layout, word = self._layout, self._memory.word
        return self._under_key(word(address + layout["dict_keys"]), word(address + layout["dict_values"]), name)

    def among_members(self, instance: int, classes: list[int], name: str) -> int | None:
        """The `__slots__` of Python classes, and the fields that C types declare."""
        for cls in classes:
            member = self._memory.word(cls + self._layout["type_members"])
            while member and (fields := self._memory.unpack(MEMBER, member))[0]:
                if self._begins(fields[0], name.encode() + b"\0"):
                    return instance + fields[1]
                member += 40
        return None

    def among_values(self, instance: int, cls: int, name: str) -> int | None:
        """From 3.11 an instance keeps its attributes with no dict, under keys that its class has."""
        layout, word = self._layout, self._memory.word
        if not word(cls + layout["type_flags"]) & layout["flag_managed_dict"]:
            return None
        if layout["minor"] >= 13:
            values = instance + word(cls + layout["type_basicsize"])
        elif layout["managed_values"] != ABSENT:
            values = word(instance + layout["managed_values"])
        else:  # 3.12 has the address of the byte before them
            values = word(instance + layout["managed_dict"]) + 1
        return self._under_key(word(cls + layout["heap_type_keys"]), values, name)

    def _under_key(self, keys: int, values: int, name: str) -> int | None:
        """`values` is 0 where each value follows its key."""
        for index, at in enumerate(key_words(self._interpreter, keys)[:NAME_LIMIT]):
            if (key := self._memory.word(at)) and self._is_str(key, name):
                return values + self._layout["values_items"] + 8 * index if values else at + 8
        return None

    def _is_str(self, obj: int, text: str) -> bool:
        """A str has its characters after its header, in the fewest bytes that the widest of them needs."""
        header, widest = self._layout["sizeof_ascii" if text.isascii() else "sizeof_compact"], ord(max(text))
        encoding = "latin-1" if widest < 1 << 8 else "utf-16-le" if widest < 1 << 16 else "utf-32-le"
        return self._begins(obj + header, f"{text}\0".encode(encoding))

    def _begins(self, address: int, wanted: bytes) -> bool:
        return self._memory.read_up_to(address, len(wanted)) == wanted
