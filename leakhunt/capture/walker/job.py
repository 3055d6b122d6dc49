"""Packs the job that the clone waits for. runtime/job.h has the structs."""

import struct

from leakhunt.capture.cpython.layouts import Layout
from leakhunt.capture.recipes import ArrayData, Condition, Recipe, builtin_recipes, fitted
from leakhunt.capture.walker.regions import Role, Survey
from leakhunt.errors import LeakhuntError
from leakhunt.model.pymalloc import geometry_for
from leakhunt.plugins import provided

FIELD, FIELD_LIMIT = struct.Struct("<qq31sx"), 8
NO_ARRAY = ArrayData(0, 0, 0, Condition(0, 0), Condition(0, 0))


def pack_job(layout: Layout, survey: Survey, *, with_values: bool, with_buffers: bool, stay: bool) -> bytes:
    recipes = [*builtin_recipes(layout), *(fitted(recipe, layout) for recipe in provided("leakhunt.types"))]
    geometry = geometry_for((3, layout["minor"]))
    # Reading a device's memory, or the kernel's own pages, could have effects.
    readable = [
        each
        for each in survey.regions
        if each.mapping.permissions[0] == "r" and not each.mapping.path.startswith(("[v", "/dev/"))
    ]
    shared = [each for each in survey.regions if each.mapping.permissions[1::2] == "ws"]
    heaps = [
        each.mapping
        for each in readable
        if each.role in (Role.ANONYMOUS, Role.STACK) and each.mapping.path != "[stack]"
    ]
    words = [
        *layout.values(),
        *(with_values, with_buffers, stay, geometry.pool_size, geometry.arena_size, survey.malloc == "glibc"),
        *(survey.heap.start, survey.heap.stop, heaps[0].start, heaps[-1].end),
        *(len(recipes), len(readable), len(shared), len(survey.registers)),
    ]
    return b"".join(
        [
            struct.pack(f"<{len(words)}q", *words),
            *map(_pack_recipe, recipes),
            *(
                struct.pack("<4Q", each.mapping.start, each.mapping.end, each.role, each.live_from)
                for each in readable + shared
            ),
            struct.pack(f"<{len(survey.registers)}Q", *survey.registers),
        ]
    )


def _pack_recipe(recipe: Recipe) -> bytes:
    if len(recipe.fields) > FIELD_LIMIT:
        raise LeakhuntError(
            f"The recipe for {recipe.type_name} has over {FIELD_LIMIT} fields.", "Repair or uninstall its plugin."
        )
    array = recipe.array or NO_ARRAY
    fields = b"".join(FIELD.pack(field.offset, field.kind, field.name.encode()) for field in recipe.fields)
    conditions = [(each.pointer, each.offset, each.mask, each.value) for each in (array.is_owned, array.holds_objects)]
    return (
        struct.pack("<63sxqq", recipe.type_name.encode(), recipe.form, recipe.has_true_sizeof)
        + fields.ljust(FIELD_LIMIT * FIELD.size, b"\0")
        + struct.pack("<11q", array.data, array.rank, array.shape, *conditions[0], *conditions[1])
    )
