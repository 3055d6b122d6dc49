/* tracemalloc's tables. They have the address of every block that was traced, and own none of those blocks. */
#pragma once
#include "runtime/memory.h"

/* Finds the tables, and if tracemalloc is on, sends the root's edge to them. */
void refer_to_tracemalloc(void);
void send_tracemalloc(void);

/* Whether a block of malloc's is a part of the tables. */
bool is_of_tracemalloc(address block);
