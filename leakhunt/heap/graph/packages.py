"""Whose an object is: the top-level package of its module, its code or its class."""

from leakhunt.heap.graph.paths import Paths

# The types of these have no say in what is put in them, so they own nothing.
PLAIN = {
    *("builtins", "collections", "_collections", "weakref", "_weakrefset", "types", "array"),
    *("functools", "_io", "_thread"),
}


def package_of(paths: Paths, obj: int) -> str | None:
    """None for a built-in object, a plain container, and code that a library has generated."""
    snapshot, modules = paths.snapshot, paths.modules
    if code := snapshot.code(obj):
        package = modules.package_of_file(code.filename)
    else:
        name = dotted_name(paths, obj)
        package = name.partition(".")[0] if "." in name or obj in modules.names else None
    return None if package in PLAIN else package


def dotted_name(paths: Paths, obj: int) -> str:
    """The name of a module or a class, and for any other object that of its type."""
    return paths.modules.names.get(obj) or paths.snapshot.class_names.get(obj) or paths.snapshot.type_name(obj)
