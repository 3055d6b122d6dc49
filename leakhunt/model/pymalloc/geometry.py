"""How arenas divide into pools, and pools into blocks. Nothing else differs between releases."""

from dataclasses import dataclass

from leakhunt.errors import LeakhuntError

KIB = 1024


@dataclass(frozen=True)
class Geometry:
    """`size_class`, `block_size`, `blocks_per_pool` and `pool_of` are plain arithmetic, so they also take arrays."""

    pool_size: int
    arena_size: int
    header_size: int = 48  # at the start of each pool
    alignment: int = 16  # the step from one size class to the next
    largest_request: int = 512

    @property
    def classes(self) -> int:
        return self.largest_request // self.alignment

    def is_small(self, size: int) -> bool:
        """Whether pymalloc serves a request itself. It passes the others on to the system's `malloc`."""
        return 0 < size <= self.largest_request

    def size_class(self, size: int) -> int:
        return (size - 1) // self.alignment

    def block_size(self, size_class: int) -> int:
        return (size_class + 1) * self.alignment

    def blocks_per_pool(self, size_class: int) -> int:
        return (self.pool_size - self.header_size) // self.block_size(size_class)

    def pool_of(self, address: int) -> int:
        """Pools are aligned to their size, so a block needs no header to find its own."""
        return address - address % self.pool_size

    def blocks_in(self, pool: int, size_class: int) -> range:
        size = self.block_size(size_class)
        return range(pool + self.header_size, pool + self.pool_size - size + 1, size)

    def pools_in(self, arena: int) -> range:
        """An arena whose base is not aligned to the pool size holds one pool fewer."""
        first = self.pool_of(arena + self.pool_size - 1)
        return range(first, self.pool_of(arena + self.arena_size), self.pool_size)


# Each geometry, by the first release that has it.
GEOMETRIES: dict[tuple[int, ...], Geometry] = {
    (3, 9): Geometry(pool_size=4 * KIB, arena_size=256 * KIB),
    (3, 10): Geometry(pool_size=16 * KIB, arena_size=1024 * KIB),
}
OLDEST, NEWEST = min(GEOMETRIES), (3, 15)


def geometry_for(version: tuple[int, ...]) -> Geometry:
    """The geometry of the default 64-bit build of a release such as (3, 12, 1)."""
    if not OLDEST <= version[:2] <= NEWEST:
        raise LeakhuntError(
            f"leakhunt has no model of the allocator of CPython {'.'.join(map(str, version))}.",
            "Use CPython {}.{} to {}.{}.".format(*OLDEST, *NEWEST),
        )
    return GEOMETRIES[max(release for release in GEOMETRIES if release <= version)]
