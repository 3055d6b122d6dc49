/* The bytes that an object asked its allocator for, with the buffers that are its alone. */
#pragma once
#include "types.h"

int64_t size_of(address object, const struct plan *plan);

/* Lets __sizeof__ make its answer without the real allocator, which would write to the heap or call malloc. */
void replace_allocator(void);
