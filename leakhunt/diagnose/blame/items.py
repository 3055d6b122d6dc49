"""Recognises a statement by what it hands over, where the holder that it goes to does not settle the matter."""

from dataclasses import replace

from leakhunt.diagnose.blame.bytecode import Expression
from leakhunt.diagnose.blame.loaded_code import LoadedCode, Site
from leakhunt.diagnose.situation import Situation
from leakhunt.heap.graph.spelling import short_name
from leakhunt.heap.labels import Kind

ADDING_METHODS = (
    *("append", "appendleft", "extend", "extendleft", "insert", "add", "update", "setdefault"),
    *("put", "put_nowait", "write", "writelines", "frombytes", "fromlist"),
)


class Items:
    """The first of the user's functions, methods or instances below the holder stands for all that piles up."""

    def __init__(self, loaded: LoadedCode, situation: Situation) -> None:
        self._loaded = loaded
        self._name = next(filter(None, (self._users_name(hop.obj) for hop in situation.below)), None)
        self._is_direct = bool(situation.below and situation.holder_swells and self._users_name(situation.below[0].obj))

    def are_passed_at(self, site: Site) -> bool:
        return bool(self._name) and any(self._is_item(site, value) for value in site.statement.values)

    def additions(self) -> list[Site]:
        """Where one is added to a container that the code has only through a variable."""
        if not (self._name and self._is_direct):
            return []
        loaded = self._loaded
        return [
            replace(site, is_loose=True)
            for site in loaded.sites(loaded.codes_using(self._name))
            if site.statement.called in ADDING_METHODS
            and site.statement.target.scope == "local"
            and site.statement.target.name != "self"
            and loaded.is_users(site.code)
            and self.are_passed_at(site)
        ]

    def _is_item(self, site: Site, value: Expression) -> bool:
        """As in `add(upload.abort)`, `add(Redactor())`, or `add(x)` after `x = Redactor()`."""
        statements = (each.statement for each in self._loaded.sites_in(site.code_object))
        sources = [value, *(each.values[0] for each in statements if each.action == "assign" and each.target == value)]
        return any((each.receiver if each.hops[-1:] == ("()",) else each).last_name == self._name for each in sources)

    def _users_name(self, obj: int) -> str | None:
        loaded, snapshot = self._loaded, self._loaded.snapshot
        if code := snapshot.code(snapshot.referent(obj, Kind.ATTRIBUTE, "__func__") or obj):
            return code.name if loaded.is_users(code) else None
        module, modules = snapshot.type_name(obj).rpartition(".")[0], loaded.heap.paths.modules
        return short_name(snapshot.type_name(obj)) if module in map(modules.names.get, modules.of_user) else None
