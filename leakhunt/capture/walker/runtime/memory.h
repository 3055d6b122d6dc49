/* The walk's own memory. It comes from mmap, because a thread that was not cloned may hold malloc's locks. */
#pragma once
#include "job.h"

void *allocate(size_t size); /* zeroed, and never freed */

const struct mapping *mapping_of(address at); /* NULL unless it is readable */
bool is_readable(address start, size_t size);

/* Whether a word points to where an allocator may have put something. Most words fail the first test. */
static inline bool is_heap(address word) {
    if (word - job.lowest_heap >= job.highest_heap - job.lowest_heap) return false;
    const struct mapping *mapping = mapping_of(word);
    return mapping && (mapping->role == ROLE_ANONYMOUS || mapping->role == ROLE_STACK);
}

/* A list of words that grows. */
struct vector {
    uint64_t *items;
    size_t count, capacity;
};
void vector_grow(struct vector *vector);

static inline void vector_push(struct vector *vector, uint64_t item) {
    if (vector->count == vector->capacity) vector_grow(vector);
    vector->items[vector->count++] = item;
}

/* A map between non-zero words. */
struct table {
    struct table_entry { uint64_t key, value; } *entries;
    size_t count, capacity;
};
void table_put(struct table *table, uint64_t key, uint64_t value);

static inline struct table_entry *table_slot(const struct table *table, uint64_t key) {
    size_t index = key * 0x9e3779b97f4a7c15 >> 32;
    for (;; index++) {
        struct table_entry *entry = &table->entries[index & (table->capacity - 1)];
        if (entry->key == key || entry->key == 0) return entry;
    }
}

static inline uint64_t table_get(const struct table *table, uint64_t key) {
    return table->capacity ? table_slot(table, key)->value : 0;
}

/* The objects met so far, and their buffers: a bit for every 16 bytes, as no block is smaller. */
#define REGION_BITS 28
extern uint8_t **regions;

static inline uint8_t **region_of(address at) {
    return &regions[at >> REGION_BITS & ((1 << (ADDRESS_BITS - REGION_BITS)) - 1)];
}

static inline uint8_t *marks_of(address at) {
    uint8_t **region = region_of(at);
    if (!*region) *region = allocate(1 << (REGION_BITS - 7));
    return *region + (at >> 7 & ((1 << (REGION_BITS - 7)) - 1));
}

static inline bool has_met(address at) { return *marks_of(at) >> (at >> 4 & 7) & 1; }

/* Returns true the first time only. */
static inline bool meet(address at) {
    uint8_t *marks = marks_of(at), bit = 1 << (at >> 4 & 7);
    if (*marks & bit) return false;
    *marks |= bit;
    return true;
}

uint32_t count_met(address start, size_t size); /* both multiples of 1024 */
