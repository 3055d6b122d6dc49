/* The walk mostly waits for memory, one cache miss after another. Misses that are asked for together overlap. */
#pragma once
#include "runtime/memory.h"

/* Enough to keep the memory busy, and few enough that what they lead to stays in the first cache. */
#define BATCH_SIZE 16
#define CACHE_LINE 64

/* Any word will do: this cannot fault. Without the empty statement, gcc drops a function that only prefetches. */
static inline void prefetch(address word) {
    __builtin_prefetch((const void *)word);
    __asm__ volatile("");
}

/* Its first words, which may lie in two cache lines, and the mark that says whether it has been met. */
static inline void prefetch_object(address object) {
    prefetch(object);
    prefetch(object + CACHE_LINE / 2);
    if (*region_of(object)) prefetch((address)marks_of(object));
}

/* Brings in what the walk of these objects will read. It changes nothing, and survives a damaged object. */
void prefetch_referents(const address objects[BATCH_SIZE]);
