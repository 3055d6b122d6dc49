#include "pymalloc.h"

#include "residence.h"
#include "runtime/output.h"

/* Private to obmalloc.c before 3.12, and the same in every release. */
struct pool {
    uint32_t used, padding;
    address first_free, next, previous;
    uint32_t arena_number, size_class, next_offset, last_offset;
};
struct arena {
    address base, next_pool;
    uint32_t free_pools, total_pools;
    address first_empty;
    const struct arena *next, *previous;
};
enum { ALIGNMENT = 16, SIZE_CLASSES = 32, SMALLEST_TABLE = 16, LONGEST_GAP = 1 << 16 };

static struct table arenas; /* by base */
static const struct arena *arena_table;

static address first_pool(const struct arena *arena) { return (arena->base + job.pool_size - 1) & -job.pool_size; }

static bool has_shape_of_arena(const struct arena *arena) {
    return arena->base && arena->base % PAGE_SIZE == 0 &&
           arena->next_pool - arena->base - 1 < (address)job.arena_size &&
           arena->total_pools == (arena->base + job.arena_size - first_pool(arena)) / job.pool_size;
}

/* An arena's first pool knows its number, which no other data would by chance. */
static bool is_arena(const struct arena *table, size_t number) {
    const struct arena *arena = &table[number];
    return has_shape_of_arena(arena) && is_readable(arena->base, job.arena_size) &&
           ((const struct pool *)first_pool(arena))->arena_number == number;
}

/* The first arena holds what the interpreter made as it started, so it is never unmapped. A core may have lost it. */
static bool has_first_arena(const struct arena *table) {
    return job.has_gaps ? has_shape_of_arena(table) : is_arena(table, 0);
}

static void search_for_table(address start, address end) {
    for (address at = start; at < end && !arenas.count; at += 8) {
        const struct arena *table = (const struct arena *)WORD(at, 0);
        if ((address)table % 8 || !is_heap((address)table) ||
            !is_readable((address)table, SMALLEST_TABLE * sizeof *table) || !has_first_arena(table))
            continue;
        arena_table = table;
        for (size_t number = 0, last = 0;
             number < last + LONGEST_GAP && is_readable((address)&table[number], sizeof *table); number++)
            if (is_arena(table, number)) table_put(&arenas, table[last = number].base, (address)&table[number]);
    }
}

void find_arenas(void) {
    for (const struct mapping *each = mappings; each < mappings + job.mapping_count; each++)
        if (each->role == ROLE_INTERPRETER_DATA) for_each_resident_span(each->start, each->end, search_for_table);
}

bool has_arenas(void) { return arena_table; }

address end_of_arena_at(address start) { return table_get(&arenas, start) ? start + job.arena_size : 0; }

#define FOR_EACH_ARENA(arena) \
    for (size_t slot = 0; slot < arenas.capacity; slot++) \
        for (const struct arena *arena = (const struct arena *)arenas.entries[slot].value; arena; arena = NULL)
#define FOR_EACH_POOL(pool, arena) \
    for (const struct pool *pool = (void *)first_pool(arena); (address)pool < arena->next_pool; \
         pool = (void *)((address)pool + job.pool_size))
#define FOR_EACH_FREE_BLOCK(block, pool) \
    for (address block = pool->first_free, left = job.pool_size / ALIGNMENT; \
         block - (address)pool < (address)job.pool_size && left--; block = WORD(block, 0))

static int64_t block_size(const struct pool *pool) { return (pool->size_class % SIZE_CLASSES + 1) * ALIGNMENT; }

int64_t offset_in_small_block(address at) {
    const struct pool *pool = (const struct pool *)(at & -job.pool_size);
    if (!has_arenas() || !is_readable((address)pool, sizeof *pool)) return NOT_IN_A_POOL;
    const struct arena *arena = &arena_table[pool->arena_number];
    if (!is_readable((address)arena, sizeof *arena) || table_get(&arenas, arena->base) != (address)arena ||
        at - first_pool(arena) >= arena->next_pool - first_pool(arena))
        return NOT_IN_A_POOL;
    return (at - (address)(pool + 1)) % block_size(pool);
}

static void for_each_block_of(const struct pool *pool, void (*act)(address block, int64_t size)) {
    bool is_free[job.pool_size / ALIGNMENT];
    memset(is_free, 0, sizeof is_free);
    FOR_EACH_FREE_BLOCK(block, pool) is_free[(block - (address)pool) / ALIGNMENT] = true;
    int64_t size = block_size(pool);
    for (int64_t offset = sizeof *pool; offset < pool->next_offset && offset + size <= job.pool_size; offset += size)
        if (!is_free[offset / ALIGNMENT]) act((address)pool + offset, size);
}

void for_each_unmet_small_block(void (*act)(address block, int64_t size)) {
    FOR_EACH_ARENA(arena) FOR_EACH_POOL(pool, arena)
        if (pool->used && count_met((address)pool, job.pool_size) != pool->used) for_each_block_of(pool, act);
}

void send_arenas(void) {
    FOR_EACH_ARENA(arena) {
        int64_t used = 0;
        FOR_EACH_POOL(pool, arena) {
            int64_t chain = 0;
            FOR_EACH_FREE_BLOCK(block, pool) {
                PUT(COLUMN_FREE_BLOCKS, block - (address)pool);
                chain++;
            }
            PUT(COLUMN_POOLS, (address)pool, arena->base, pool->size_class % SIZE_CLASSES, pool->next_offset, chain,
                pool->next);
            used += pool->used * block_size(pool);
        }
        PUT(COLUMN_ARENAS, arena->base, arena->first_empty, arena->free_pools && arena->next ? arena->next->base : 0);
        footprint[USE_OBJECTS] += used;
        footprint[USE_PYMALLOC_FREE] += resident_bytes(arena->base, arena->base + job.arena_size) - used;
    }
}
