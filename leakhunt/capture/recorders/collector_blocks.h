/* The blocks that are allocated now, by address: a hash table with linear probing. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

struct block {
    void *address;
    uint32_t size;
    uint32_t birth; /* its event, if it is a collectable object */
};

enum { FIRST_SLOTS = 1 << 16, MOST_SLOTS = 1 << 24 };

static struct block *slots;
static size_t slot_mask, block_count;

static bool blocks_create(void) {
    slot_mask = FIRST_SLOTS - 1;
    return (slots = calloc(FIRST_SLOTS, sizeof *slots));
}

static void blocks_destroy(void) { free(slots); }

/* Blocks of the same 256 bytes stay neighbours, which saves the timed collections most cache misses. */
static size_t home_of(const void *address) {
    uintptr_t bits = (uintptr_t)address;
    return (((bits >> 8) * 0x9E3779B97F4A7C15 >> 32) + (bits >> 4 & 15)) & slot_mask;
}

static struct block *slot_for(const void *address) {
    size_t at = home_of(address);
    while (slots[at].address && slots[at].address != address) at = (at + 1) & slot_mask;
    return &slots[at];
}

static struct block *blocks_find(const void *address) {
    struct block *slot = slot_for(address);
    return slot->address ? slot : NULL;
}

static bool grow(void) {
    size_t old_count = slot_mask + 1;
    struct block *old = slots, *larger = old_count < MOST_SLOTS ? calloc(2 * old_count, sizeof *slots) : NULL;
    if (!larger) return false;
    slots = larger;
    slot_mask = 2 * old_count - 1;
    for (size_t at = 0; at < old_count; at++)
        if (old[at].address) *slot_for(old[at].address) = old[at];
    free(old);
    return true;
}

static bool blocks_add(struct block block) {
    if (2 * block_count > slot_mask && !grow()) return false;
    *slot_for(block.address) = block;
    block_count++;
    return true;
}

/* Later entries move up into the gap, so that no search stops short of them. */
static void blocks_remove(struct block *block) {
    size_t gap = block - slots;
    for (size_t at = (gap + 1) & slot_mask; slots[at].address; at = (at + 1) & slot_mask) {
        if (((at - home_of(slots[at].address)) & slot_mask) < ((at - gap) & slot_mask)) continue;
        slots[gap] = slots[at];
        gap = at;
    }
    slots[gap].address = NULL;
    block_count--;
}
