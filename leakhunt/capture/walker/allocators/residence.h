/* Where the resident memory is. Only pages that are in memory count, and no other page is ever read. */
#pragma once
#include "runtime/job.h"

/* The same as in heap/snapshot.py. The last three are not parts of RSS: they are what mallinfo2 can be compared with.
 * In a free-threaded build, mimalloc takes pymalloc's place.
 */
enum use {
    USE_OBJECTS, USE_PYMALLOC_FREE, USE_NATIVE, USE_MALLOC_FREE, USE_OTHER, USE_STACKS,
    MALLOC_BINNED, MALLOC_CACHED, MALLOC_MAPPED, USE_COUNT
};
extern int64_t footprint[USE_COUNT];

int64_t resident_bytes(address start, address end);
void for_each_resident_span(address start, address end, void (*act)(address start, address end));
void forget_residence(void);
