/* A free-threaded build's mimalloc, which has every object and most of their buffers. Other builds have none. */
#pragma once
#include "runtime/job.h"

/* Finds the segments of the running threads, and those that ended threads have abandoned. */
void find_segments(address interpreter);

/* Whether an object at this address would be in a block in use, and where an object's block puts it. */
bool is_object_slot(address at);

/* Calls `act` for each block in use in the heaps of the types that the collector supports. It may be on a free list. */
void for_each_collectable_slot(void (*act)(address object));

/* Calls `act` for each block in use, in the pages where the walk has not met them all. */
void for_each_unmet_mimalloc_block(void (*act)(address block, int64_t size));

/* Returns the end of the segment that starts here, or 0 if none does. Counts every block in use as an object's. */
address note_segment(address start);
