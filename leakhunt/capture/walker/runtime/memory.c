#include "memory.h"

#include <linux/mman.h>

#include "ending.h"

#define SLAB_SIZE (64 << 10)
#define FIRST_TABLE_CAPACITY 4096

uint8_t **regions;
static char *slab;
static size_t slab_left;

static void *mapped(long result) {
    if (result < 0) end_clone(1);
    return (void *)result;
}

static void *map_pages(size_t size) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    return mapped(raw_system_call(__NR_mmap, 0, size, PROT_READ | PROT_WRITE, flags, -1, 0));
}

void *allocate(size_t size) {
    size = (size + 15) & ~15ul;
    if (size > SLAB_SIZE / 4) return map_pages(size);
    if (size > slab_left) slab = map_pages(slab_left = SLAB_SIZE);
    slab_left -= size;
    return slab + slab_left;
}

const struct mapping *mapping_of(address at) {
    static const struct mapping *last; /* the same one is often asked for several times in a row */
    if (last && at - last->start < last->end - last->start) return last;
    size_t low = 0, high = job.mapping_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (mappings[middle].end <= at) low = middle + 1;
        else high = middle;
    }
    return low < (size_t)job.mapping_count && mappings[low].start <= at ? last = &mappings[low] : NULL;
}

bool is_readable(address start, size_t size) {
    /* What straddles two adjacent mappings is readable too. */
    for (const struct mapping *mapping; (mapping = mapping_of(start)); start = mapping->end) {
        if (size <= mapping->end - start) return true;
        size -= mapping->end - start;
    }
    return false;
}

uint32_t count_met(address start, size_t size) {
    uint32_t count = 0;
    for (address at = start; at < start + size; at += 8 * 128) {
        uint64_t bits = *(uint64_t *)marks_of(at);
        bits -= bits >> 1 & 0x5555555555555555;
        bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
        count += ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
    }
    return count;
}

void vector_grow(struct vector *vector) {
    size_t size = vector->capacity * sizeof *vector->items;
    vector->items =
        size ? mapped(system_call(mremap, vector->items, size, 2 * size, MREMAP_MAYMOVE)) : map_pages(PAGE_SIZE);
    vector->capacity = size ? 2 * vector->capacity : PAGE_SIZE / sizeof *vector->items;
}

static void table_grow(struct table *table) {
    struct table old = *table;
    table->capacity = old.capacity ? 2 * old.capacity : FIRST_TABLE_CAPACITY;
    table->entries = map_pages(table->capacity * sizeof *table->entries);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].key) *table_slot(table, old.entries[i].key) = old.entries[i];
    if (old.capacity) system_call(munmap, old.entries, old.capacity * sizeof *old.entries);
}

void table_put(struct table *table, uint64_t key, uint64_t value) {
    if (4 * table->count >= 3 * table->capacity) table_grow(table);
    struct table_entry *entry = table_slot(table, key);
    table->count += entry->key == 0;
    *entry = (struct table_entry){key, value};
}
