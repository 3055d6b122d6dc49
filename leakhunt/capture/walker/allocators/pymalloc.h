/* pymalloc's arenas and pools, found without symbols. */
#pragma once
#include "runtime/job.h"

void find_arenas(void);
bool has_arenas(void);
address end_of_arena_at(address start); /* 0 if none starts there */

enum { NOT_IN_A_POOL = -1 };
int64_t offset_in_small_block(address at);

/* Calls `act` for each block in use, in the pools where the walk has not met them all. */
void for_each_unmet_small_block(void (*act)(address block, int64_t size));

/* Sends the arenas, their pools and the chains of free blocks. Counts every block in use as an object's. */
void send_arenas(void);
