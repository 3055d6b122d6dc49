"""Which objects the user means: by their type, an address, a path, or an ending of a path."""

import difflib
import re
from dataclasses import dataclass, replace

import numpy as np

from leakhunt.errors import LeakhuntError
from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.endings import meanings_of
from leakhunt.heap.graph.hops import Frontier, joined, objects_of
from leakhunt.heap.graph.lookup import Lookup
from leakhunt.heap.graph.spelling import short_name, spell_path
from leakhunt.heap.graph.typed_path import KEY, squeezed
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import Array, Place, Snapshot

ADDRESS = re.compile(r"(?i)0x[0-9a-f]{1,16}|[0-9]{1,19}")
# In characters. No printed path is a tenth as long.
LONGEST_PATH = 20_000
MEANINGS_SHOWN = 5


class NotFound(LeakhuntError):
    pass


class NotUnique(NotFound):
    def __init__(self, ending: str, starts: list[str]) -> None:
        listed = "; ".join(starts[:MEANINGS_SHOWN]) + (", and others" if len(starts) > MEANINGS_SHOWN else "")
        super().__init__(f"Several paths end with {ending}, by way of: {listed}.", "Give more of the one you mean.")


@dataclass(frozen=True)
class Selection:
    path: str  # which leads to them, and to what they hold if a hop is added
    frontier: Frontier
    start: str | None = None  # if only an ending was given, the path through its first hop

    @property
    def objects(self) -> Array:
        return objects_of(self.frontier)


def select(heap: Heap, what: str, *, prefers_path: bool = False) -> Selection:
    """`shop.Order` is both a type and the path of that class, and `prefers_path` decides between them."""
    snapshot, what = heap.snapshot, what.strip()
    if len(what) > LONGEST_PATH:
        raise LeakhuntError(f"The path has over {LONGEST_PATH:,} characters.", "Give only its ending.")
    if ADDRESS.fullmatch(what):
        found = _at_address(snapshot, int(what, 16 if what[:2].lower() == "0x" else 10))
        return Selection(spell_path(heap.paths, int(found[0]), keys=True), {Kind.ROOT: found})
    types = _types_called(snapshot, what.removeprefix("builtins.").removesuffix("()"))
    lookup = Lookup(heap, what)
    if (prefers_path or not types) and (whole := lookup.whole()):
        return _at_path(heap, what, whole)
    if types:
        return Selection(
            what.removesuffix("()") + "()",
            {Kind.ROOT: np.flatnonzero(snapshot.of_types(*types) & (snapshot.place != Place.PSEUDO))},
        )
    meanings = meanings_of(lookup)
    if len(starts := list(dict.fromkeys(each.start for each in meanings))) > 1:
        raise NotUnique(what, starts)
    if frontier := joined(*(each.frontier for each in meanings)) or lookup.from_type():
        return replace(_at_path(heap, what, frontier), start=next(iter(starts), None))
    raise NotFound(f"The process has no type or path called {what}.", _hint(snapshot, what))


def _at_address(snapshot: Snapshot, address: int) -> Array:
    if not len(found := np.flatnonzero((snapshot.address == np.uint64(address)) & (snapshot.place != Place.PSEUDO))):
        raise NotFound(f"There is no object at {address:#x}.", "It may have been freed. Try the name of its type.")
    return found


def _types_called(snapshot: Snapshot, name: str) -> set[str]:
    known = set(snapshot.type_names)
    return {name} & known or {each for each in known if each.endswith((f".{name}", f":{name}"))}


def _at_path(heap: Heap, typed: str, frontier: Frontier) -> Selection:
    """An ending is shown whole, where the objects' own path has it."""
    obj = int(objects_of(frontier)[0])
    spellings = (spell_path(heap.paths, obj, keys=keys) for keys in (False, True))
    return Selection(next((each for each in spellings if squeezed(each).endswith(squeezed(typed))), typed), frontier)


def _hint(snapshot: Snapshot, what: str) -> str:
    if KEY.search(what) and not len(snapshot.values):
        return "A key is known only in a snapshot that is taken with --values. Without that, write [*] for it."
    if not re.fullmatch(r"[\w.]+", what):
        return "It may have been freed, or a shell may have changed the path. Put it in double quotes."
    texts = distinct(snapshot.labels["text"][snapshot.labels["kind"] == Kind.VALUE]).tolist()
    variables = {name: name for name in filter(None, map(snapshot.text, texts))}
    names = variables | {short_name(name): name for name in sorted(snapshot.type_names)}
    word = short_name(what)
    alike = difflib.get_close_matches(word, names, cutoff=0.75)
    close = [names[name] for name in [name for name in names if name.lower() == word.lower()] or alike]
    if close and word not in close:
        return f"Did you mean {' or '.join(close)}?"
    return "`leakhunt top` lists the types and holders. A variable that no loaded code names is `.*` there."
