"""A path as a user has typed or pasted it, in a form that can be compared with spelled hops."""

import ast
import re
from contextlib import suppress

import numpy as np

from leakhunt.heap.snapshot import Array, Snapshot

QUOTED = r"""b?'(?:[^'\\]|\\.)*'|b?"(?:[^"\\]|\\.)*\""""
KEY = re.compile(rf"\[({QUOTED}|[^\]*]+)\]")
# What stands for many hops: `.next x 2,000`, and the middle that a long path leaves out.
REPEATS, GAPS = re.compile(r"\sx\s+(?:[\d,]+|N)(?!\w)"), re.compile(r"\.\.\. [\d,]+ more hops \.\.\.|\.\.\.|…")
REPEAT, GAP = "\0", "\1"  # in their place
TYPOGRAPHIC_QUOTES = dict.fromkeys(map(ord, "\u2018\u2019\u201c\u201d"), "'")


def squeezed(spelled: str) -> str:
    """Without what a shell or a wrapped line may add or take away. Control characters are spelled out, as printed."""
    return _without_quotes(KEY.sub(_exact_key, spelled))


class TypedPath:
    def __init__(self, path: str) -> None:
        self._path = path.translate(TYPOGRAPHIC_QUOTES)
        self._letters = _without_quotes(" ".join(self._path.split()))
        runs = REPEATS.split(" ".join(KEY.sub(_exact_key, self._path).split()))
        self.text = REPEAT.join(GAP.join(map(_without_quotes, GAPS.split(run))) for run in runs)

    def may_have(self, name: str) -> bool:
        """An ending may start within a name such as `shop.app`, so only its last word must be there."""
        return _without_quotes(re.split(r"\W", name)[-1]) in self._letters

    def keys_in(self, snapshot: Snapshot) -> Array:
        """The objects whose recorded value is one of its keys."""
        numbers = snapshot.values["text"]
        lengths = np.diff(snapshot.text_ends, prepend=0)[numbers]
        found = [np.empty(0, np.int64)]
        for key in map(_value_of, KEY.findall(self._path)):
            text = key.decode("latin-1") if isinstance(key, bytes) else str(key)
            wanted = np.frombuffer(text.encode(errors="replace"), np.uint8)
            rows = np.flatnonzero(lengths == len(wanted))
            letters = snapshot.text_bytes[snapshot.text_ends[numbers[rows], None] - np.arange(len(wanted), 0, -1)]
            found.append(snapshot.values["object"][rows[(letters == wanted).all(axis=1)]])
        return np.concatenate(found)


def _without_quotes(text: str) -> str:
    return re.sub(r"[\s'\"`\\]", "", text.encode("unicode_escape").decode())


def _exact_key(key: re.Match[str]) -> str:
    """In hexadecimal, so that its own spaces, quotes and dots stay as they are."""
    return f"[{ascii(_value_of(key[1])).encode().hex()}]"


def _value_of(key: str) -> object:
    """A shell may have taken the quotes of a str."""
    with suppress(ValueError, SyntaxError):
        if re.fullmatch(rf"{QUOTED}|-?\d+", key):
            return ast.literal_eval(key)
    return key
