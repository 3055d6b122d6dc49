"""Packs the job that the walker waits for. protocol.py has the structs."""

from array import array
from collections.abc import Callable
from dataclasses import asdict, dataclass

from leakhunt.capture.cpython.layouts import Layout
from leakhunt.capture.recipes import Recipe, builtin_recipes, fitted
from leakhunt.capture.walker import protocol
from leakhunt.capture.walker.protocol import FIELD_LIMIT, FIELD_NAME_SIZE, TYPE_NAME_SIZE, Role, c_string
from leakhunt.capture.walker.regions import Region, Survey
from leakhunt.errors import LeakhuntError
from leakhunt.heap.snapshot import Process
from leakhunt.model.pymalloc import geometry_for
from leakhunt.plugins import provided

# Once the instant is taken, the walk waits while this returns True, which it must do slowly. It may also raise.
Hold = Callable[[Process], bool]


@dataclass(frozen=True)
class Task:
    """The fields of protocol.Job that neither the layout nor the survey gives, and what to do before and after it."""

    with_values: bool
    with_buffers: bool
    stays_for_experiments: bool
    tolerates_damage: bool = False
    has_gaps: bool = False
    requires_running: bool = False
    thread_state: int = 0
    thread_pointer: int = 0
    thread_stack: int = 0
    hold: Hold | None = None
    meanwhile: Callable[[], object] = lambda: None


def recipes_for(layout: Layout) -> list[Recipe]:
    """The first call loads the plugins."""
    return [*builtin_recipes(layout), *(fitted(recipe, layout) for recipe in provided("leakhunt.types"))]


def pack_job(layout: Layout, survey: Survey, task: Task) -> bytes:
    recipes = recipes_for(layout)
    geometry = geometry_for((3, layout["minor"]))
    # Reading a device's memory, or the kernel's own pages, could have effects.
    readable = [
        each
        for each in survey.regions
        if each.mapping.permissions[0] == "r" and not each.mapping.path.startswith(("[v", "/dev/"))
    ]
    shared = [each for each in survey.regions if each.mapping.permissions[1] == "w" and "s" in each.mapping.permissions]
    heaps = [
        each.mapping
        for each in readable
        if each.role in (Role.ANONYMOUS, Role.STACK) and each.mapping.path != "[stack]"
    ]
    job = protocol.Job(
        **{name: value for name, value in vars(task).items() if name not in ("hold", "meanwhile")},
        pool_size=geometry.pool_size,
        arena_size=geometry.arena_size,
        has_glibc_malloc=survey.malloc == "glibc",
        heap_start=survey.heap.start,
        heap_end=survey.heap.stop,
        lowest_heap=heaps[0].start,
        highest_heap=heaps[-1].end,
        recipe_count=len(recipes),
        mapping_count=len(readable),
        shared_count=len(shared),
        register_count=len(survey.registers),
    )
    return b"".join(
        [
            array("q", layout.values()),
            job,
            *map(_pack_recipe, recipes),
            *map(_pack_region, readable + shared),
            array("Q", survey.registers),
        ]
    )


def _pack_region(region: Region) -> protocol.Mapping:
    mapping = region.mapping
    return protocol.Mapping(start=mapping.start, end=mapping.end, role=region.role, live_from=region.live_from)


def _pack_recipe(recipe: Recipe) -> protocol.Recipe:
    if len(recipe.fields) > FIELD_LIMIT:
        raise LeakhuntError(
            f"The recipe for {recipe.type_name} has over {FIELD_LIMIT} fields.", "Repair or uninstall its plugin."
        )
    packed = protocol.Recipe(
        type_name=c_string(recipe.type_name, TYPE_NAME_SIZE),
        form=recipe.form,
        has_true_sizeof=recipe.has_true_sizeof,
        fields=tuple(
            protocol.RecipeField(offset=field.offset, kind=field.kind, name=c_string(field.name, FIELD_NAME_SIZE))
            for field in recipe.fields
        ),
    )
    if items := recipe.array:
        packed.array = protocol.RecipeArray(
            data=items.data,
            rank=items.rank,
            shape=items.shape,
            is_owned=protocol.RecipeCondition(**asdict(items.is_owned)),
            holds_objects=protocol.RecipeCondition(**asdict(items.holds_objects)),
        )
        if items.records:
            packed.array.strides = items.records.strides
            packed.array.holds_records = protocol.RecipeCondition(**asdict(items.records.when))
    return packed
