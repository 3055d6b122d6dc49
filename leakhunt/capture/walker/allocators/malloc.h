/* glibc's malloc: the main heap, the heaps of its other arenas, and chunks with a mapping of their own. */
#pragma once
#include "runtime/job.h"

/* Each notes what it finds at `start` and returns its end, or returns 0 if it is something else. */
address note_main_heap(address start, address end);
address note_heap_or_mapped_chunk(address start);

/* To be called once all heaps are noted. Chunks in tcaches and fastbins look as if they were in use. */
void find_cached_chunks(void);

/* Whether this word is one of malloc's own. It may point to where a free chunk once was, inside a block now in use. */
bool is_link_of_arena(address at);

void for_each_chunk_in_use(void (*act)(address block, int64_t size));

/* Counts every chunk in use as an object's. */
void account_for_malloc(void);
