/* Reference counts. A free-threaded build splits each in two, and keeps part of some elsewhere or not at all. */
#pragma once
#include "objects/cpython.h"

/* Classes, code and globals are counted by each thread in a table of its own. */
void add_counts_of_thread(address thread);

/* A stack does not count its references to an object whose count is deferred, but they keep it alive all the same.
 * If the object is one of those, this counts a reference to it and returns true. Call it before the object is sent.
 */
bool count_if_deferred(address object);

uint32_t merged_refcount(address object);
static inline uint32_t refcount_of(address object) {
    return L.is_free_threaded ? merged_refcount(object) : FIELD(uint32_t, object, 0);
}

/* False for what is on a free list. Only for a free-threaded build. */
bool has_references(address object);
