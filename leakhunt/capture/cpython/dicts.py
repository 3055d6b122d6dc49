"""Finds a dict's entries from outside, as walker/objects/dicts.c does from within."""

from leakhunt.capture.cpython.interpreter import Interpreter


def key_words(interpreter: Interpreter, keys: int) -> range:
    """For a table of keys, the address of each entry's key. Its value follows that, unless the table is shared."""
    layout, memory = interpreter.layout, interpreter.memory
    if layout["minor"] >= 11:  # a table of strings has no hashes before its keys
        index_bytes = 1 << memory.read(keys + layout["keys_log2_index_bytes"], 1)[0]
        stride = 16 if memory.read(keys + layout["keys_kind"], 1)[0] else 24
    else:
        size = memory.word(keys + layout["keys_size"])
        index_bytes, stride = size * (1 if size <= 0xFF else 2 if size <= 0xFFFF else 4), 24
    first = keys + layout["keys_indices"] + index_bytes + stride - 16
    return range(first, first + stride * memory.word(keys + layout["keys_count"]), stride)


def newest_entry(interpreter: Interpreter, dictionary: int) -> tuple[int, ...]:
    """Its key and value, while it is being added. The table may not have counted it yet."""
    layout, memory = interpreter.layout, interpreter.memory
    keys = memory.word(dictionary + layout["dict_keys"])
    words = key_words(interpreter, keys)
    if memory.word(keys + layout["keys_usable"]) and any(uncounted := memory.unpack("<QQ", words.stop)):
        return uncounted
    return memory.unpack("<QQ", words.stop - words.step)
