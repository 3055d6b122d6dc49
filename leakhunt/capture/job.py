"""Packs the job that the clone waits for. native/job.h has the structs."""

import struct

from leakhunt.capture.layouts import Layout
from leakhunt.capture.procfs import Mapping
from leakhunt.capture.recipes import ObjectArray, Recipe, builtin_recipes
from leakhunt.errors import LeakhuntError
from leakhunt.plugins import provided

FIELD, FIELD_LIMIT = struct.Struct("<qq31sx"), 8
CONDITION, CONDITION_LIMIT = struct.Struct("<4q"), 2


def pack_job(layout: Layout, mappings: list[Mapping], with_values: bool) -> bytes:
    recipes = [*builtin_recipes(layout), *provided("leakhunt.types")]
    # Reading a device's memory, or the kernel's own pages, could have effects.
    readable = [each for each in mappings if each.permissions[0] == "r" and not each.path.startswith(("[v", "/dev/"))]
    writable_elsewhere = [each for each in mappings if each.permissions[1::2] == "ws"]
    return b"".join(
        [
            struct.pack(f"<{len(layout)}q", *layout.values()),
            struct.pack("<4q", with_values, len(recipes), len(readable), len(writable_elsewhere)),
            *map(_pack_recipe, recipes),
            *(struct.pack("<QQ", each.start, each.end) for each in readable + writable_elsewhere),
        ]
    )


def _pack_recipe(recipe: Recipe) -> bytes:
    array = recipe.array or ObjectArray(0, 0, 0, ())
    if len(recipe.fields) > FIELD_LIMIT or len(array.conditions) > CONDITION_LIMIT:
        raise LeakhuntError(
            f"The recipe for {recipe.type_name} has over {FIELD_LIMIT} fields or {CONDITION_LIMIT} conditions.",
            "Repair or uninstall its plugin.",
        )
    fields = b"".join(FIELD.pack(field.offset, field.kind, field.name.encode()) for field in recipe.fields)
    conditions = b"".join(CONDITION.pack(each.pointer, each.offset, each.mask, each.value) for each in array.conditions)
    return (
        struct.pack("<63sxqq", recipe.type_name.encode(), recipe.form, recipe.has_true_sizeof)
        + fields.ljust(FIELD_LIMIT * FIELD.size, b"\0")
        + struct.pack("<3q", array.data, array.rank, array.shape)
        + conditions.ljust(CONDITION_LIMIT * CONDITION.size, b"\0")
    )
