/* The kernels: passes over every object or edge. kernels.py calls them, on arrays that validate.py has validated.
 *
 * None recurses, so the depth of the heap does not matter. Those that need memory return false when there is none.
 */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "protocol.h"

#define NONE UINT32_MAX
#define LEAST(a, b) ((a) < (b) ? (a) : (b))

#define FOR_EACH_EDGE(edge, graph, object) \
    for (uint32_t edge = (graph)->edge_start[object], edge##_end = (graph)->edge_start[(object) + 1]; \
         edge < edge##_end; edge++)

/* Most of these passes wait for memory. One that knows what it will read this many steps on asks for it now. */
#define LOOKAHEAD 32
#define PREFETCH(place) prefetch(&(place))

/* Without the empty statement, gcc drops a loop that only prefetches. */
static inline void prefetch(const void *place) {
    __builtin_prefetch(place);
    __asm__ volatile("");
}

static inline void free_pointer(void *variable) { free(*(void **)variable); }
#define FREED_ON_RETURN __attribute__((cleanup(free_pointer)))

/* calloc, in huge pages where it can: faulting in small ones would take longer than most of these kernels. */
void *allocate_zeroed(size_t count, size_t size);
